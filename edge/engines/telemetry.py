"""Importing ONNX Runtime and OpenVINO with their usage reporting off. Import them only through here."""

import os
import platform
import sys
from contextlib import suppress
from importlib import import_module, metadata
from typing import Any

from ..core.machine import has_cores_switched_off
from .remedies import NotInstalledError

_FIRST_SAFE_ON_ARM = (1, 24)


def import_onnxruntime() -> Any:
    if platform.machine() == "aarch64" and has_cores_switched_off():
        _refuse_a_version_that_aborts()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, when the library loads
    onnxruntime = import_module("onnxruntime")
    onnxruntime.disable_telemetry_events()
    return onnxruntime


def _refuse_a_version_that_aborts() -> None:
    for package in ("onnxruntime", "onnxruntime-gpu"):
        with suppress(metadata.PackageNotFoundError):
            version = metadata.version(package)
            if tuple(map(int, version.split(".")[:2])) < _FIRST_SAFE_ON_ARM:
                raise NotInstalledError(
                    f"{package} {version} would abort the process, since some cores are switched off; "
                    "use --engine openvino"
                )


def import_openvino() -> Any:
    # The package imports its model converter if it can, and the converter reports that import.
    converter = "openvino.tools.ovc"
    if "openvino" in sys.modules:
        return import_module("openvino")
    sys.modules[converter] = None  # type: ignore[assignment]
    try:
        return import_module("openvino")
    finally:
        del sys.modules[converter]
