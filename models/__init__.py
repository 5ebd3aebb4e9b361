"""Networks, losses, data sets, training and evaluation, in PyTorch."""
