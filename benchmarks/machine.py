"""The hardware and the versions behind a figure."""

import platform
import re
import sys
from importlib import metadata
from pathlib import Path

from ..edge.engines.base import usable_cores
from .sensors import nvml_values

_PACKAGES = frozenset(
    {"pestwatch", "numpy", "av", "opencv-python-headless", "openvino", "onnxruntime", "onnxruntime-gpu"}
    | {"tensorrt", "cuda-bindings", "torch", "ultralytics", "sahi"}
)


def describe_machine() -> dict[str, str]:
    name = re.search(r"model name\s*: (.*)", _read("/proc/cpuinfo"))
    machine = {
        "cpu": f"{name[1] if name else platform.processor() or platform.machine()}, {usable_cores()} cores",
        "gpu": ", driver ".join(nvml_values("name", "driver_version")),
        "board": _read("/proc/device-tree/model").strip("\0"),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
    }
    versions = {
        package.name: package.version for package in metadata.distributions() if package.name in _PACKAGES
    }
    return {key: value for key, value in (machine | dict(sorted(versions.items()))).items() if value}


def peak_megabytes() -> float | None:
    """This process's largest resident size."""
    # Linux's getrusage would give a child its parent's peak.
    if found := re.search(r"VmHWM:\s*(\d+)", _read("/proc/self/status")):
        return int(found[1]) * 1024 / 1e6
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return None


def _read(path: str) -> str:
    return Path(path).read_text() if Path(path).exists() else ""
