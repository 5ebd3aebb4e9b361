"""From a path to a model that an engine can run."""

import os
from pathlib import Path

from ..core.errors import PestwatchError
from ..model.description import BUNDLED_MODEL, Model, describe_onnx_file, is_checkpoint, is_engine_file


def load_model(file: str | os.PathLike[str] | None = None) -> Model:
    """Describe an ONNX file or a TensorRT engine; by default, the bundled sticky-card model."""
    path = BUNDLED_MODEL if file is None else Path(file)
    if not path.is_file():
        raise PestwatchError(f"{path}: no such model file; give the path of an ONNX file")
    if is_checkpoint(path):
        raise PestwatchError(f"{path} is a checkpoint; convert it: pestwatch export {path} --out model.onnx")
    if is_engine_file(path):
        from .gpu.tensorrt import describe_engine_file

        return describe_engine_file(path)
    return describe_onnx_file(path)
