"""The board's temperature."""

from pathlib import Path


def temperature(sensors: Path = Path("/sys/class/thermal")) -> float | None:
    """The hottest sensor's, in degrees Celsius."""
    readings = []
    for zone in sensors.glob("thermal_zone*"):
        try:
            if "PMIC" not in (zone / "type").read_text():  # a Jetson's always says 100 or 50
                readings.append(int((zone / "temp").read_bytes()) / 1000)
        except (OSError, TypeError, ValueError):  # a sensor that is powered down
            continue
    return max(readings, default=None)
