"""The quick forms of training's arithmetic against PyTorch's own."""

import copy

import pytest
import torch
from torch import nn

from pestwatch.models.training.depthwise import speed_up_depthwise
from pestwatch.models.training.muon import Muon


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("shape", [(12, 8), (7, 9), (2, 2)])
@pytest.mark.parametrize(("kernel", "stride"), [(3, 2), (5, 1), (5, 2), (7, 1)])
def test_depthwise_gradients_are_pytorchs(kernel, stride, shape, half):
    torch.manual_seed(0)
    plain = nn.Conv2d(16, 16, kernel, stride, kernel // 2, groups=16, bias=kernel == 7)
    quick = copy.deepcopy(plain)
    speed_up_depthwise(quick)
    x = torch.randn(3, 16, *shape).contiguous(memory_format=torch.channels_last).requires_grad_()
    with torch.autocast("cpu", enabled=half):
        output = quick(x)
    found, expected = (
        torch.autograd.grad(y.float().square().sum(), [x, *conv.parameters()])
        for y, conv in ((output, quick), (plain(x), plain))
    )
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).norm() < (0.02 if half else 1e-5) * theirs.norm()


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
def test_muon_steps_as_pytorchs_muon_and_adamw_do(precision):
    torch.manual_seed(0)
    shapes = [(8, 4, 3, 3), (8, 4, 3, 3), (40, 1, 3, 3), (8,)]
    ours = [nn.Parameter(torch.randn(shape)) for shape in shapes]
    theirs = [nn.Parameter(weight.detach().clone().view(len(weight), -1).squeeze(1)) for weight in ours]
    start, common = [weight.detach().clone() for weight in theirs], {"lr": 0.01, "weight_decay": 0.1}
    optimizers = [
        Muon(ours, precision, betas=(0.9, 0.99), **common),
        torch.optim.Muon(theirs[:3], momentum=0.9, adjust_lr_fn="match_rms_adamw", **common),
        torch.optim.AdamW(theirs[3:], betas=(0.9, 0.99), **common),
    ]
    for _ in range(3):
        for mine, other in zip(ours, theirs, strict=True):
            mine.grad = torch.randn_like(mine)
            other.grad = mine.grad.view_as(other).clone()
        for optimizer in optimizers:
            optimizer.step()
    for mine, other, first in zip(ours, theirs, start, strict=True):
        assert (mine.view_as(other) - other).norm() < 0.05 * (other - first).norm()
