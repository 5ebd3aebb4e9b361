"""Reads Ultralytics' `.pt` checkpoints without Ultralytics, and without running anything that they name."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..edge.core.errors import PestwatchError
from .architectures import ARCHITECTURES, Design
from .networks.blocks import Conv, batch_norm
from .networks.layer_list import LayerList

REMEDY = "export it to ONNX with Ultralytics (`yolo export format=onnx`) and use that file"
_UNREADABLE = pickle.PickleError, RuntimeError, ValueError, EOFError, AttributeError, LookupError, TypeError


class Inert:
    """Stands in for each class or function that a pickle names. It keeps state and does nothing."""

    def __init__(self, *_arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        if isinstance(state, dict):
            vars(self).update(state)


@dataclass(frozen=True)
class Imported:
    design: Design
    network: nn.Module
    classes: list[str]
    size: int


def import_checkpoint(path: Path) -> Imported:
    try:
        saved = _unpickle(path)
        model = saved.get("ema") or saved["model"]
        modules = {name.replace(".ffn", ".mlp"): module for name, module in _walk(model)}
        classes = [str(model.names[number]) for number in range(len(model.names))]
        size = (saved.get("train_args") or {}).get("imgsz", 640)
        weights = _weights(modules)
    except _UNREADABLE as error:
        raise PestwatchError(f"{path} is damaged or is no Ultralytics checkpoint; {REMEDY}") from error
    for design in _candidates(modules, len(classes)):
        with torch.device("meta"):
            network = design.build()
        if _same_network(network, modules, weights):
            network.load_state_dict(weights, assign=True)
            return Imported(design, network, classes, max(size) if isinstance(size, list | tuple) else size)
    raise PestwatchError(f"{path} is not a YOLOv8, 11 or 12 detector of size n, s or m; {REMEDY}")


def _unpickle(path: Path) -> Any:
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    stand_ins: list[Any] = [(type(name.rpartition(".")[2], (Inert,), {}), name) for name in names]
    with torch.serialization.safe_globals(stand_ins):
        return torch.load(path, map_location="cpu", weights_only=True)


def _walk(module: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, child in module._modules.items():
        if child is not None:
            yield prefix + name, child
            yield from _walk(child, f"{prefix}{name}.")


def _weights(modules: dict[str, Any]) -> dict[str, Tensor]:
    weights = {
        f"{prefix}.{name}": tensor.detach().to(torch.float32 if tensor.is_floating_point() else torch.int64)
        for prefix, module in modules.items()
        for name, tensor in {**module._parameters, **module._buffers}.items()
        if tensor is not None and ".dfl." not in prefix
    }
    # A fused file has biases in place of its BatchNorms, and released YOLO12 weights have some of both.
    for name in [name for name in weights if name.endswith(".conv.bias")]:
        bias, norm = weights.pop(name), name.removesuffix("conv.bias") + "bn."
        if norm + "running_mean" in weights:
            weights[norm + "running_mean"] = weights[norm + "running_mean"] - bias
        else:
            neutral = batch_norm(len(bias))
            weights |= neutral.state_dict(prefix=norm)
            weights |= {norm + "bias": bias, norm + "running_var": torch.full_like(bias, 1 - neutral.eps)}
    return weights


def _candidates(modules: dict[str, Any], classes: int) -> Iterator[Design]:
    kinds = {type(module).__name__ for module in modules.values()}
    family = "yolo12" if "A2C2f" in kinds else "yolo11" if "C3k2" in kinds else "yolov8"
    linear_sppf = family != "yolo12" and type(modules.get("model.9.cv1.act")).__name__ == "Identity"
    for name in ARCHITECTURES:
        if name.startswith(family):
            yield Design(name, classes, {"linear_sppf": True} if linear_sppf else {})


def _same_network(network: nn.Module, theirs: dict[str, Any], weights: dict[str, Tensor]) -> bool:
    """Weights of equal shape are not enough: an edited YAML can change wiring, strides or activations."""
    assert isinstance(network, LayerList)
    if {k: v.shape for k, v in network.state_dict().items()} != {k: v.shape for k, v in weights.items()}:
        return False
    for number, sources in network.sources.items():
        wired = getattr(theirs.get(f"model.{number}"), "f", [])
        if sources != tuple(
            n % number if n < 0 < number else n for n in torch.tensor(wired).view(-1).tolist()
        ):
            return False
    return all(_behaves_alike(ours, theirs.get(name)) for name, ours in network.named_modules())


def _behaves_alike(ours: nn.Module, theirs: Any) -> bool:
    if isinstance(ours, Conv):
        return type(ours.act).__name__ == type(theirs._modules.get("act")).__name__
    if isinstance(ours, nn.Upsample) and type(theirs).__name__ != "Upsample":
        return False
    settings = {"stride": "stride", "dilation": "dilation", "eps": "eps", "mode": "mode"}
    settings |= {"areas": "area", "residual": "add"}
    return all(
        getattr(ours, mine) == getattr(theirs, other)
        for mine, other in settings.items()
        if hasattr(ours, mine) and hasattr(theirs, other)
    )
