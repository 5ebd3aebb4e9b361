"""Self-attention blocks of YOLO11 and YOLO12."""

import torch
from torch import Tensor, nn

from .blocks import Conv, LinearConv

KEY_WIDTH = 32


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Scaled dot-product attention over (batch, heads, tokens, width) tensors."""
    # Spelled out, since every engine runs MatMul, Softmax, MatMul.
    scores: Tensor = (query * int(query.shape[-1]) ** -0.5) @ key.transpose(-1, -2)
    return scores.softmax(-1) @ value


def to_tokens(x: Tensor, heads: int, areas: int = 1) -> Tensor:
    """(batch, channels, height, width) -> (batch * areas, heads, tokens, channels / heads)."""
    tokens = x.permute(0, 2, 3, 1).reshape(x.shape[0] * areas, -1, heads, int(x.shape[1]) // heads)
    return tokens.transpose(1, 2)


def to_map(tokens: Tensor, like: Tensor) -> Tensor:
    """Undo `to_tokens`, giving a map shaped as `like`."""
    _, channels, height, width = like.shape
    return tokens.transpose(1, 2).reshape(-1, height, width, int(channels)).permute(0, 3, 1, 2)


class Attention(nn.Module):
    """Attention within `areas` horizontal bands, plus a depthwise convolution of the values."""

    def __init__(self, width: int, value_width: int, position_kernel: int, areas: int = 1) -> None:
        super().__init__()
        self.heads, self.areas, self.value_width = width // value_width, areas, value_width
        self.qkv = LinearConv(width, width + 2 * KEY_WIDTH * self.heads)
        self.proj = LinearConv(width, width)
        self.pe = LinearConv(width, width, position_kernel, groups=width)

    def forward(self, x: Tensor) -> Tensor:
        tokens = to_tokens(self.qkv(x), self.heads, self.areas)
        query, key, value = torch.split(tokens, [KEY_WIDTH, KEY_WIDTH, self.value_width], -1)
        y: Tensor = self.proj(to_map(attend(query, key, value), x) + self.pe(to_map(value, x)))
        return y


class TurboAttention(nn.Module):
    """Area attention as the original YOLOv12 has it: values projected apart, a smaller position kernel."""

    def __init__(self, width: int, areas: int) -> None:
        super().__init__()
        self.heads, self.areas = width // KEY_WIDTH, areas
        self.qk = LinearConv(width, 2 * width)
        self.v = LinearConv(width, width)
        self.proj = LinearConv(width, width)
        self.pe = LinearConv(width, width, 5, groups=width)

    def forward(self, x: Tensor) -> Tensor:
        query, key = torch.split(to_tokens(self.qk(x), 2 * self.heads, self.areas), self.heads, 1)
        value = self.v(x)
        attended = attend(query, key, to_tokens(value, self.heads, self.areas))
        y: Tensor = self.proj(to_map(attended, x) + self.pe(value))
        return y


class AttentionBlock(nn.Module):
    def __init__(self, width: int, attention: nn.Module) -> None:
        super().__init__()
        self.attn = attention
        self.mlp = nn.Sequential(Conv(width, 2 * width), LinearConv(2 * width, width))

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attn(x)
        y: Tensor = x + self.mlp(x)
        return y


class C2PSA(nn.Module):
    """Attention over half of the channels."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.half_width = inputs // 2
        self.cv1 = Conv(inputs, inputs)
        self.cv2 = Conv(inputs, outputs)
        self.m = nn.Sequential(AttentionBlock(self.half_width, Attention(self.half_width, 64, 3)))

    def forward(self, x: Tensor) -> Tensor:
        kept, attended = torch.split(self.cv1(x), self.half_width, 1)
        y: Tensor = self.cv2(torch.cat([kept, self.m(attended)], 1))
        return y


class AreaAttentionPair(nn.Sequential):
    """The unit of YOLO12's backbone: two blocks of area attention."""

    def __init__(self, width: int, areas: int, turbo: bool) -> None:
        super().__init__()
        for _ in range(2):
            attention = TurboAttention(width, areas) if turbo else Attention(width, KEY_WIDTH, 7, areas)
            self.append(AttentionBlock(width, attention))
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.trunc_normal_(module.weight, std=0.02)
