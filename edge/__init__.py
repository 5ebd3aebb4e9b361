"""The device runtime: capture, letterbox or tiles, engine, NMS, counting. It never imports torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import PestwatchError

if TYPE_CHECKING:
    from .detections import Detections
    from .detector import Detector

__all__ = ["Detections", "Detector", "PestwatchError"]


def __getattr__(name: str) -> Any:
    # On first use, so that `pestwatch --help` and reports do not wait for OpenCV.
    if name in ("Detections", "Detector"):
        return getattr(import_module(f".{name.lower()}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
