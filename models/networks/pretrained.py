"""MobileNet's published ImageNet weights: fetched, and put in a form that INT8 does not harm.

As published, one map's channels differ in scale by hundreds of times, and INT8 has one scale for them all.
So each channel is rescaled, and centred where it is linear, and the layers that read it undo the change.
"""

import logging
import re
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...edge.core.errors import PestwatchError, first_line
from .mobilenet import InvertedBottleneck, Layer, MobileNet

PUBLISHED_BACKBONE = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
WEIGHTS_FILE = "model.safetensors"
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
DEVIATIONS_TO_CLIP = 9  # ReLU6 cuts a channel off this far above its mean; more leaves INT8 fewer levels

_log = logging.getLogger(__name__)


class Rescaling(NamedTuple):
    """For each channel of a map: the published network's value is `unit` times ours, plus `offset`."""

    unit: Tensor
    offset: Tensor


def find_weights(name: str) -> Path:
    """A file, a folder that holds `WEIGHTS_FILE`, or a name on the hub, which is asked only once."""
    if Path(name).exists():
        return Path(name, WEIGHTS_FILE) if Path(name).is_dir() else Path(name)
    if not is_hub_name(name):
        raise PestwatchError(f"the backbone {name} does not exist; check the path")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        if isinstance(cached := try_to_load_from_cache(name, WEIGHTS_FILE), str):
            return Path(cached)
        _log.info("Fetching the backbone %s from Hugging Face, once.", name)
        return Path(hf_hub_download(name, WEIGHTS_FILE))
    except Exception as error:  # the hub's client passes on those of whichever HTTP library it uses
        raise PestwatchError(
            f"the backbone {name} is no local path, and cannot be fetched ({first_line(error)}); copy its "
            f"{WEIGHTS_FILE} here and give --backbone FILE, or train from scratch with --backbone none"
        ) from error


def is_hub_name(name: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name)) and not name.endswith(".safetensors")


def load_published(backbone: MobileNet, name: str) -> list[Rescaling]:
    """Load weights in timm's layout. Returns how each stage's output relates to the published one."""
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    file = find_weights(name)
    try:
        weights = load_file(file)
        backbone.load_state_dict({key: weights[_timm_key(key)] for key in backbone.state_dict()})
    except (OSError, SafetensorError, KeyError, RuntimeError) as error:
        raise PestwatchError(
            f"{file} holds no weights of timm's mobilenetv4_conv_small ({first_line(error)}); "
            f"give the {WEIGHTS_FILE} of {PUBLISHED_BACKBONE}"
        ) from error
    return _even_out_channels(backbone)


def _timm_key(key: str) -> str:
    key = key.replace("stem.conv.", "conv_stem.").replace("stem.bn.", "bn1.")
    return re.sub(r"(\d)\.bn\.", r"\1.bn1.", key)


@torch.no_grad()
def _even_out_channels(backbone: MobileNet) -> list[Rescaling]:
    mean, deviation = torch.tensor(IMAGENET_MEAN), torch.tensor(IMAGENET_DEVIATION)
    current = _rescale(backbone.stem, Rescaling(1 / deviation, -mean / deviation))
    outputs = []
    for stage in backbone.blocks:
        # A stage's bottlenecks all add to one map, so they share its unit.
        gains: list[Tensor] = [
            _norm(block.pw_proj).weight for block in stage.children() if isinstance(block, InvertedBottleneck)
        ]
        shared_unit = torch.stack(gains).norm(dim=0) if gains else None
        for block in stage.children():
            if isinstance(block, Layer):
                current = _rescale(block, current)
                continue
            earlier_offset = current.offset if block.residual else 0
            for layer in block.children():
                assert isinstance(layer, Layer)
                current = _rescale(layer, current, shared_unit if layer is block.pw_proj else None)
            current = current._replace(offset=current.offset + earlier_offset)
        outputs.append(current)
    return outputs


def _rescale(layer: Layer, given: Rescaling, unit: Tensor | None = None) -> Rescaling:
    """Make the layer read a rescaled map, and give one."""
    kernel, norm = layer.conv.weight, _norm(layer)
    assert norm.running_mean is not None and norm.running_var is not None
    assert norm.num_batches_tracked is not None
    by_input = (-1, 1, 1, 1) if layer.conv.groups > 1 else (1, -1, 1, 1)
    norm.running_mean -= (kernel * given.offset.view(by_input)).sum((1, 2, 3))
    adapted = kernel * given.unit.view(by_input)
    # Each filter keeps its length, which sets how fast it learns.
    stretch = (kernel.flatten(1).norm(dim=1) + 1e-12) / (adapted.flatten(1).norm(dim=1) + 1e-12)
    kernel.copy_(adapted * stretch.view(-1, 1, 1, 1))

    if unit is None:
        deviation = norm.weight.abs()
        unit = deviation if layer.linear else (norm.bias.relu() + DEVIATIONS_TO_CLIP * deviation) / 6
    unit, offset = unit.clamp(min=1e-3), norm.bias * layer.linear
    variance = norm.running_var * stretch**2
    norm.weight.mul_(((variance + norm.eps) / (norm.running_var + norm.eps)).sqrt() / (stretch * unit))
    norm.bias.sub_(offset).div_(unit)
    norm.running_mean *= stretch
    norm.running_var.copy_(variance)
    norm.num_batches_tracked.zero_()  # so that training soon replaces ImageNet's statistics
    return Rescaling(unit, offset)


def _norm(layer: Layer) -> nn.BatchNorm2d:
    assert isinstance(layer.bn, nn.BatchNorm2d)
    return layer.bn
