"""Muon (Jordan et al., 2024): momentum whose every direction takes a step of the same size."""

import math
from typing import Any

import torch
from torch import Tensor


class Muon(torch.optim.AdamW):
    """Muon for the first group, which holds the kernels, and AdamW for the rest.

    PyTorch's own Muon takes only matrices. Steps are scaled to AdamW's, so one learning rate serves both.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        kernels = self.param_groups[0]
        rate, momentum = kernels["lr"], kernels["betas"][0]
        for kernel in kernels["params"]:
            if kernel.grad is None:
                continue
            # Under AdamW's names, since its `load_state_dict` expects them.
            state = self.state[kernel]
            state.setdefault("step", torch.zeros(()))
            velocity = state.setdefault("exp_avg", torch.zeros_like(kernel)).lerp_(kernel.grad, 1 - momentum)
            direction = _orthogonalised(kernel.grad.lerp(velocity, momentum).flatten(1))
            kernel.mul_(1 - rate * kernels["weight_decay"])
            kernel.add_(direction.view(kernel.shape), alpha=-0.2 * rate * math.sqrt(max(direction.shape)))
            kernel.grad = None
        super().step()


def _orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values pushed towards 1, by Newton-Schulz iteration."""
    tall = len(matrix) > matrix.shape[1]
    x = (matrix.T if tall else matrix) / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    result: Tensor = (x.T if tall else x).contiguous()
    return result
