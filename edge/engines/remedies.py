"""How to get an engine's library on this machine."""

import platform
import sys

from ..core.errors import PestwatchError
from ..core.install import install_command
from ..core.machine import is_jetson

DRIVER_FOR_CUDA = {12: 525, 13: 580}
"""The oldest NVIDIA driver that runs each major version of CUDA."""


class NotInstalledError(PestwatchError):
    """An engine's library or driver is absent, which is no fault where another engine serves."""


def install_remedy(engine: str) -> str:
    if engine == "tensorrt" and is_jetson():
        return (
            "it comes with JetPack: run `apt install python3-libnvinfer`, and make the environment with "
            "--system-site-packages (a container needs --runtime nvidia)"
        )
    if engine == "cuda" and platform.machine() == "aarch64" and sys.version_info < (3, 11):
        return "it has no build for Arm on Python 3.10, so use --engine tensorrt"
    if engine == "onnxruntime" and is_jetson():
        return "on a Jetson's CPU, use --engine openvino"
    return f"install it with: {install_command(engine)}"


def bindings_remedy() -> str:
    """For cuda-bindings and NVRTC."""
    if is_jetson():
        return f"install JetPack's CUDA, and run: {install_command('jetson')}"
    return 'run: pip install "cuda-bindings[all]"'


def driver_remedy(cuda_major: int) -> str:
    """For libraries that are built for a newer CUDA than the driver runs."""
    if is_jetson():
        return f"install those for this JetPack: {install_command('jetson')}"
    return f"update the NVIDIA driver to {DRIVER_FOR_CUDA.get(cuda_major, 'the newest')} or later"
