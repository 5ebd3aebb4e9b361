"""The device runtime: capture, letterbox or tiles, engine, NMS, counting. It never imports torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .core.errors import PestwatchError

if TYPE_CHECKING:
    from .app.drawing import draw
    from .capture.frame import Gap
    from .core.detections import Detections
    from .detect.detector import Detector

__all__ = ["Detections", "Detector", "Gap", "PestwatchError", "draw"]

_HOMES = {
    "Detections": ".core.detections",
    "Detector": ".detect.detector",
    "Gap": ".capture.frame",
    "draw": ".app.drawing",
}


def __getattr__(name: str) -> Any:
    # On first use, so that `pestwatch --help` and reports do not wait for OpenCV.
    if name in _HOMES:
        return getattr(import_module(_HOMES[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
