"""The `torch` engine, and a detector for any model file."""

import logging
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..edge.core.arrays import Floats, Image
from ..edge.core.errors import PestwatchError
from ..edge.detect.detector import Detector
from ..edge.engines import Engine, HostEngine
from ..edge.model.description import Model, is_checkpoint
from .architectures import deployed
from .checkpoint import load_checkpoint
from .cuda_engine import TorchCudaEngine


def as_network_input(images: Tensor) -> Tensor:
    """BGR bytes (batch, height, width, 3) -> RGB in 0-1 (batch, 3, height, width), stored channels last."""
    return images.flip(3).permute(0, 3, 1, 2) / 255


class TorchEngine(HostEngine):
    """Runs a network in float32, on the device where it lies."""

    name = "torch"
    lanes = 0  # a second thread would start a second OpenMP team, and the two slow each other by half

    def __init__(self, model: Model, network: nn.Module) -> None:
        super().__init__(model)
        self._network = deployed(network)
        self._device = next(network.parameters()).device

    @torch.inference_mode()
    def infer(self, tile: Image, overlapped: bool) -> Floats:
        output: Tensor = self._network(as_network_input(torch.from_numpy(tile)[None].to(self._device)))
        return output[0].cpu().numpy()


def open_torch_engine(model: Model, network: nn.Module) -> Engine:
    """On the GPU, in FP16, where PyTorch has one; else on the CPU."""
    if torch.cuda.is_available():
        try:
            return TorchCudaEngine(model, network)
        except PestwatchError as error:
            logging.getLogger(__name__).warning("The GPU is not used: %s", error)
    return TorchEngine(model, network)


def open_detector(file: str | Path | None, engine: str = "auto", **settings: Any) -> Detector:
    """A detector for a checkpoint, an Ultralytics `.pt` or an ONNX file. `settings` are `Detector`'s."""
    if file is None or not is_checkpoint(Path(file)):
        return Detector(file, engine, **settings)
    if engine not in ("auto", "torch"):
        raise PestwatchError(f"{engine} runs ONNX files; convert: pestwatch export {file} --out model.onnx")
    if settings.get("threads"):
        torch.set_num_threads(settings["threads"])  # PyTorch has one limit for the whole process
    checkpoint = load_checkpoint(file)
    model = Model(Path(file), checkpoint.manifest)
    return Detector(model, open_torch_engine(model, checkpoint.network), **settings)
