"""The board's temperature, and systemd's watchdog."""

import os
import socket
from contextlib import suppress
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


def tell_systemd_alive() -> None:
    """For a unit's WatchdogSec; see sd_notify(3)."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
            link.sendto(
                b"WATCHDOG=1", socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address
            )
