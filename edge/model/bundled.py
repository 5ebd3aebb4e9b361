"""The bundled model is two networks: one that looks closely at photos, and one that keeps up with video."""

from .description import BUNDLED_MODEL

BUNDLED_VIDEO_MODEL = BUNDLED_MODEL.with_name("live-insects.onnx")
