"""Power and memory while something runs, where the hardware reports them."""

import re
import sys
import threading
from pathlib import Path
from statistics import fmean

from ..edge.core.machine import nvml_values, read_if_there

_SECONDS_BETWEEN_READINGS = 0.1
# AGX Orin has no rail for the whole board.
_WHOLE_BOARD_RAILS = (("VDD_IN",), ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"))


def jetson_watts(devices: Path = Path("/sys/bus/i2c/devices")) -> float | None:
    """The whole board's draw, from its INA3221 monitors."""
    rails = {}
    for label in devices.glob("*/hwmon/hwmon*/in*_label"):
        channel = label.name.removeprefix("in").removesuffix("_label")
        volts, amperes = label.with_name(f"in{channel}_input"), label.with_name(f"curr{channel}_input")
        if volts.exists() and amperes.exists():
            rails[label.read_text().strip()] = int(volts.read_text()) * int(amperes.read_text()) / 1e6
    names = next((names for names in _WHOLE_BOARD_RAILS if rails.keys() >= set(names)), None)
    return sum(rails[name] for name in names) if names else None


def peak_megabytes() -> float | None:
    """This process's largest resident size."""
    # Linux's getrusage would give a child its parent's peak.
    if found := re.search(r"VmHWM:\s*(\d+)", read_if_there("/proc/self/status")):
        return int(found[1]) * 1024 / 1e6
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return None


class Sensors:
    """Reads the sensors on a thread of its own, for as long as it is entered."""

    def __init__(self) -> None:
        self._idle_megabytes = self._read()[1]
        self._readings: list[tuple[float | None, float | None]] = []
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._keep_reading, daemon=True)

    @property
    def watts(self) -> float | None:
        """The mean draw of the card, or of the whole Jetson."""
        values = [watts for watts, _ in self._readings if watts is not None]
        return fmean(values) if values else None

    @property
    def gpu_megabytes(self) -> float | None:
        """The peak, less what was in use when this object was made."""
        values = [megabytes for _, megabytes in self._readings if megabytes is not None]
        return max(values) - (self._idle_megabytes or 0) if values else None

    def __enter__(self) -> "Sensors":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def _keep_reading(self) -> None:
        while not self._stop.wait(_SECONDS_BETWEEN_READINGS):
            self._readings.append(self._read())

    @staticmethod
    def _read() -> tuple[float | None, float | None]:
        if (watts := jetson_watts()) is not None:
            return watts, None  # its GPU shares the host's memory
        values = [float(v) if v[:1].isdigit() else None for v in nvml_values("power.draw", "memory.used")]
        return (values[0], values[1] and values[1] * 2**20 / 1e6) if values else (None, None)
