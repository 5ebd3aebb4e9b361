"""The files that a benchmark runs, made from a checkpoint or from no more than an architecture's name."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import nn

from ..edge.core.arrays import Image
from ..edge.detect.detector import Detector
from ..edge.detect.framing import Framing
from ..edge.model.description import Model
from ..edge.model.layout import inputs
from ..edge.model.manifest import Manifest
from ..export.convert import Precision, convert
from ..export.int8 import Target
from ..export.original import load_original
from ..models.architectures import Design
from ..models.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from ..models.cost import PUBLISHED
from ..models.networks.head import Detect, head_of
from ..models.torch_engine import TorchEngine, as_network_input

_CELLS_AN_INSECT = 8  # about as many as a trained network puts above the threshold
_BATCH_NORM_GAIN = 0.5  # at full gain, an untrained network is chaotic, and INT8 would change its load


def untrained(architecture: str, frame: Image, insects: int, size: int) -> Checkpoint:
    """A checkpoint with random weights, which gives NMS as much work on this frame as `insects` would."""
    torch.manual_seed(0)
    design = Design(architecture, PUBLISHED[architecture].classes if architecture in PUBLISHED else 1)
    manifest = Manifest(tuple(f"class{n}" for n in range(design.classes)), size, architecture=architecture)
    (tile,) = _inputs(frame, Model(Path(), manifest))
    batch, network = as_network_input(torch.from_numpy(np.stack([tile, tile[::-1]]))), design.build()
    with torch.no_grad():
        for module in network.modules():
            if isinstance(module, nn.BatchNorm2d):  # with its default statistics, every cell scores the same
                module.momentum = 1
                if module.affine:
                    module.weight.mul_(_BATCH_NORM_GAIN)
        if isinstance(head := head_of(network), Detect):  # boxes of a few cells, and not of the whole frame
            for tower in head.cv2:
                tower[-1].bias.copy_(-torch.arange(Detect.BINS).repeat(4) / 2)  # type: ignore[index]
        network.train()(batch)
        scores = network.eval()(batch[:1])[0, 4:].amax(0).sort(descending=True).values
    threshold = float(scores[min(insects * _CELLS_AN_INSECT, len(scores) - 1)])
    return Checkpoint(network, replace(manifest, thresholds=(threshold,) * design.classes), design)


def saved(checkpoint: Checkpoint, name: str, folder: Path) -> Path:
    save_checkpoint(path := folder / f"{name}.safetensors", checkpoint)
    return path


def converted(checkpoint: Path, precision: Precision, target: Target, frame: Image, folder: Path) -> Path:
    """For timing only: INT8 is calibrated on the one frame, and nothing is proved."""
    path = folder / f"{checkpoint.stem}-{precision}-{target if precision == 'int8' else 'any'}.onnx"
    if not path.exists():
        original = load_original(checkpoint, None, None, None)
        onnx.save_model(
            convert(original.proto, original.model, precision, target, _inputs(frame, original.model)), path
        )
    return path


def resized(file: Path, size: int) -> Checkpoint:
    loaded = load_checkpoint(file)
    return replace(loaded, manifest=replace(loaded.manifest, size=size))


def eager_detector(file: Path, **settings: Any) -> Detector:
    checkpoint = load_checkpoint(file)
    model = Model(file, checkpoint.manifest)
    network = checkpoint.network.to("cuda" if torch.cuda.is_available() else "cpu")
    return Detector(model, TorchEngine(model, network), **settings)


def _inputs(frame: Image, model: Model) -> list[Image]:
    return inputs(frame, Framing.choose(model).layout((frame.shape[1], frame.shape[0])))
