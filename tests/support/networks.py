"""Helpers for tests that need a network with something in its weights."""

import torch
from torch import nn


def enliven(network, seed=0):
    """Give every BatchNorm real statistics, so that an untrained network's output depends on its input."""
    torch.manual_seed(seed)
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = None
            if module.affine:
                nn.init.uniform_(module.weight, 0.2, 0.4)
                nn.init.normal_(module.bias, std=0.3)
    with torch.no_grad():
        network.train()(torch.rand(8, 3, 64, 96))
    return network.eval()
