"""The model that an export starts from: a checkpoint, an Ultralytics `.pt` or an ONNX file."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from ..edge.core.errors import PestwatchError, first_line
from ..edge.detect.framing import Framing
from ..edge.engines import HostEngine, open_cpu_engine
from ..edge.engines.loading import load_model
from ..edge.model.description import Model, is_checkpoint, is_engine_file
from ..edge.model.manifest import Tile


@dataclass(frozen=True)
class Original:
    model: Model
    proto: onnx.ModelProto
    """In FP32."""
    open_engine: Callable[[Model], HostEngine]
    """Runs the original itself, as the reference."""


def load_original(path: Path, size: int | None, tile: Tile | None, scale: float | None) -> Original:
    """The settings given replace the manifest's, so that the export is fed by default as it was proved."""
    original = _from_checkpoint(path) if is_checkpoint(path) else _from_onnx(path)
    model, manifest = original.model, original.model.manifest
    if size is not None:
        if model.fixed_shape and size != max(model.fixed_shape):
            raise PestwatchError(
                f"{path} is fixed at {model.fixed_shape}; export its checkpoint to change the size"
            )
        if size % manifest.stride:
            raise PestwatchError(
                f"a size of {size} does not fit the network; give a multiple of {manifest.stride}"
            )
        manifest = replace(manifest, size=size)
    manifest = replace(manifest, tile=Framing.choose(model, tile, scale).tile)
    if scale is not None:
        manifest = replace(manifest, scale=scale, long_side=None, insect_side=None)
    return replace(original, model=replace(model, manifest=manifest))


def _from_checkpoint(path: Path) -> Original:
    # Only a checkpoint needs torch.
    from ..models.checkpoint import load_checkpoint
    from ..models.torch_engine import TorchEngine
    from .tracing import trace

    checkpoint = load_checkpoint(path)
    network = checkpoint.network
    return Original(
        Model(path, checkpoint.manifest), trace(network), lambda model: TorchEngine(model, network)
    )


def _from_onnx(path: Path) -> Original:
    if is_engine_file(path):
        raise PestwatchError(
            f"{path} is a finished engine; give the checkpoint or ONNX file that it came from"
        )
    model = load_model(path)
    try:
        proto = onnx.load_model(path, format="protobuf")
    except (onnx.checker.ValidationError, OSError) as error:
        raise PestwatchError(f"{path} lacks its weights ({first_line(error)}); copy them beside it") from None
    is_quantized = any(
        "Quantize" in node.op_type or node.op_type.startswith("QLinear") for node in proto.graph.node
    )
    if is_quantized or any(
        tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in proto.graph.initializer
    ):
        raise PestwatchError(f"{path} is in FP16 or INT8 already; give the checkpoint or an FP32 file")
    return Original(model, proto, open_cpu_engine)
