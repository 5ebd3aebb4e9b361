"""This machine's hardware and versions."""

import ctypes
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

_PACKAGES = frozenset(
    {"pestwatch", "numpy", "av", "opencv-python-headless", "openvino", "onnxruntime", "onnxruntime-gpu"}
    | {
        "tensorrt",
        "tensorrt_cu12",
        "tensorrt_cu13",
        "cuda-bindings",
        "pycuda",
        "torch",
        "ultralytics",
        "sahi",
    }
)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def has_cores_switched_off() -> bool:
    """As in most of a Jetson's power modes."""
    return read_if_there("/sys/devices/system/cpu/online") != read_if_there("/sys/devices/system/cpu/present")


def is_jetson() -> bool:
    """By its kernel, which a container shares."""
    return "tegra" in platform.release()


def has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def has_nvidia_gpu(devices: Path = Path("/sys/bus/pci/devices")) -> bool:
    """Also one that has no driver, or that a container was not given."""
    nvidia_display = re.compile(r"v000010DE.*bc03")  # its vendor and its base class
    return (
        is_jetson()
        or has_nvidia_driver()
        or any(nvidia_display.search(read_if_there(alias)) for alias in devices.glob("*/modalias"))
    )


def describe_machine() -> dict[str, str]:
    from importlib import metadata  # which would cost every command 20 ms

    name = re.search(r"model name\s*: (.*)", read_if_there("/proc/cpuinfo"))
    release = re.match(r"# R(\d+) .*?REVISION: ([\d.]+)", read_if_there("/etc/nv_tegra_release"))
    machine = {
        "cpu": f"{name[1] if name else platform.processor() or platform.machine()}, {usable_cores()} cores",
        "gpu": ", driver ".join(nvml_values("name", "driver_version")),
        "board": read_if_there("/proc/device-tree/model").strip("\0"),
        "jetson linux": ".".join(release.groups()) if release else "",
        "power mode": _power_mode(),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
    }
    versions = {
        package.name: package.version for package in metadata.distributions() if package.name in _PACKAGES
    }
    return {key: value for key, value in (machine | dict(sorted(versions.items()))).items() if value}


def nvml_values(*fields: str) -> list[str]:
    """Of the first GPU, through nvidia-smi. Empty where there is none."""
    said = _output_of(
        "nvidia-smi", "--id=0", f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"
    )
    return [value.strip() for value in said.split(",")] if said else []


def _power_mode() -> str:
    """A Jetson's, by name, since the numbers differ between boards."""
    found = re.search(r"Power Mode: *(.+)", _output_of("nvpmodel", "-q"))
    return found[1].strip() if found else ""


def _output_of(*command: str) -> str:
    """Empty if the program is absent or fails."""
    if not shutil.which(command[0]):
        return ""
    done = subprocess.run(command, capture_output=True, text=True)
    return "" if done.returncode else done.stdout


def read_if_there(path: str | Path) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""
