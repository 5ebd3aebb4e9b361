"""A network's forward and backward passes as CUDA graphs.

A small network's step is thousands of tiny kernels, and Python launches them slower than a card runs them.
The loss stays outside, since its shapes follow the boxes.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ..networks.head import Predictions


class CudaGraphPasses:
    """For batches shaped as `images`. Make it after some plain steps, while no gradient is pending."""

    def __init__(self, network: nn.Module, predict: Callable[[Tensor], Predictions], images: Tensor) -> None:
        self._images = torch.empty_like(images)
        self._forward, self._backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        try:
            # For this thread only: the loader's thread pins memory meanwhile.
            with torch.cuda.graph(self._forward, capture_error_mode="thread_local"):
                predictions = predict(self._images)
            self._seeds = [torch.empty_like(output) for output in predictions[:2]]
            with torch.cuda.graph(self._backward, self._forward.pool(), capture_error_mode="thread_local"):
                torch.autograd.backward(predictions[:2], self._seeds)
            self._gradients = {
                weight: weight.grad for weight in network.parameters() if weight.grad is not None
            }
        finally:
            network.zero_grad()
        self._outputs = [output.detach() for output in predictions]

    def predict(self, images: Tensor) -> Predictions:
        """A loss's gradient stops at these, and `propagate` takes it on."""
        self._images.copy_(images)
        self._forward.replay()
        sides, logits, centres, strides = self._outputs
        return Predictions(
            sides.detach().requires_grad_(), logits.detach().requires_grad_(), centres, strides
        )

    def propagate(self, predictions: Predictions) -> None:
        """Add to the weights' gradients."""
        torch._foreach_copy_(self._seeds, [_gradient(output) for output in predictions[:2]])
        self._backward.replay()
        weights, gradients = list(self._gradients), list(self._gradients.values())
        if weights[0].grad is not None:
            torch._foreach_add_([_gradient(weight) for weight in weights], gradients)
            return
        # Copies, since the next replay overwrites the graph's own.
        for weight, copy in zip(weights, torch._foreach_mul(gradients, 1), strict=True):
            weight.grad = copy


def _gradient(tensor: Tensor) -> Tensor:
    assert tensor.grad is not None
    return tensor.grad
