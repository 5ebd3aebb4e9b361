"""From a PyTorch network to an ONNX graph with symbolic batch and size."""

import io
import warnings

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..edge.model.onnx_graph import OPSET
from ..models.architectures import deployed
from ..models.networks.head import head_of

_LARGEST_LOGIT = 80.0  # its exponential, summed over the bins, still fits a float
# No two dimensions alike, and none of 1, which the tracer could take as fixed. See also `kma.MOST_ROUTES`.
_EXAMPLE = (2, 3, 128, 160)


def trace(network: nn.Module) -> onnx.ModelProto:
    frozen = deployed(network).cpu()
    head = head_of(frozen)
    towers = head.towers

    def towers_with_distances(level: int, features: Tensor) -> tuple[Tensor, Tensor]:
        sides, logits = towers(level, features)
        return _distances(sides), logits

    head.towers = towers_with_distances  # type: ignore[method-assign]
    file = io.BytesIO()
    with warnings.catch_warnings():
        # It warns of each channel count that a network reads as a constant.
        warnings.simplefilter("ignore")
        # The tracing exporter takes a second; the one on torch.export takes many, and starts at opset 18.
        torch.onnx.export(
            frozen,
            (torch.zeros(_EXAMPLE),),
            file,  # type: ignore[arg-type]
            input_names=["images"],
            output_names=["output0"],
            dynamic_axes={"images": {0: "batch", 2: "height", 3: "width"}},
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_model_from_string(file.getvalue())


def _distances(sides: Tensor) -> Tensor:
    """The mean of each side's softmax over its bins, as a convolution of exponentials.

    Engines keep maps channels-last, and reordering 64 channels for a Softmax costs a tenth of an INT8 frame.
    """
    bins = int(sides.shape[1]) // 4
    if bins == 1:
        return sides
    per_side = [np.kron(np.eye(4), row) for row in (np.arange(bins), np.ones(bins))]
    weight = torch.from_numpy(np.concatenate(per_side).astype(np.float32)[:, :, None, None])
    sums = F.conv2d(sides.clamp(-_LARGEST_LOGIT, _LARGEST_LOGIT).exp(), weight)
    return sums[:, :4] / sums[:, 4:]
