"""Muon (Jordan et al., 2024): momentum whose every direction takes a step of the same size."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor


class Muon(torch.optim.AdamW):
    """Muon for kernels and matrices, and AdamW for the rest.

    PyTorch's own Muon takes only matrices. Steps are scaled to AdamW's, so one learning rate serves both.
    """

    def __init__(self, params: Any, precision: torch.dtype = torch.float32, **settings: Any) -> None:
        """`precision` is that of the orthogonalisation, which is rough anyway."""
        super().__init__(params, fused=True, **settings)
        self._precision = precision
        # A gradient scaler must skip an overflowed step itself, and not leave that to the fused AdamW.
        self._step_supports_amp_scaling = False

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            by_shape = defaultdict(list)  # those of one shape go together, in few and large products
            for weight in group["params"]:
                if weight.ndim > 1 and weight.grad is not None:
                    by_shape[weight.shape].append(weight)
            for kernels in by_shape.values():
                self._step_kernels(kernels, group["lr"], group["betas"][0], group["weight_decay"])
        super().step()

    def _step_kernels(self, kernels: list[Any], rate: float, momentum: float, decay: float) -> None:
        for kernel in kernels:
            if not self.state[kernel]:  # under AdamW's names, since its `load_state_dict` expects them
                self.state[kernel] = {"step": torch.zeros(()), "exp_avg": torch.zeros_like(kernel)}
        velocities, gradients = [self.state[k]["exp_avg"] for k in kernels], [k.grad for k in kernels]
        torch._foreach_lerp_(velocities, gradients, 1 - momentum)
        torch._foreach_lerp_(gradients, velocities, momentum)
        directions = _orthogonalised(torch.stack(gradients).flatten(2), self._precision)
        steps = directions.to(kernels[0].dtype).reshape(-1, *kernels[0].shape).unbind()
        torch._foreach_mul_(kernels, 1 - rate * decay)
        torch._foreach_add_(kernels, steps, alpha=-0.2 * rate * math.sqrt(max(directions.shape[1:])))
        for kernel in kernels:
            kernel.grad = None


def _orthogonalised(matrices: Tensor, precision: torch.dtype) -> Tensor:
    """Each matrix with its singular values pushed towards 1, by Newton-Schulz iteration."""
    tall = matrices.shape[1] > matrices.shape[2]
    x: Tensor = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(precision)
    x = x.mT if tall else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if tall else x
