"""DINOv2-small (Oquab et al., 2023), the feature network's teacher, from weights in timm's layout."""

import torch
import torch.nn.functional as F
from torch import Tensor

PUBLISHED_TEACHER = "timm/vit_small_patch14_dinov2.lvd142m"

_PATCH, _WIDTH, _HEADS, _BLOCKS = 14, 384, 6, 12


def dinov2(weights: dict[str, Tensor], images: Tensor) -> Tensor:
    """The class token beside the mean patch, for normalised RGB images whose side is a multiple of 14."""

    def of(name: str) -> tuple[Tensor, Tensor]:
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    def normed(tokens: Tensor, name: str) -> Tensor:
        return F.layer_norm(tokens, [_WIDTH], *of(name), 1e-6)

    patches, places = F.conv2d(images, *of("patch_embed.proj"), _PATCH), weights["pos_embed"]
    side = round((places.shape[1] - 1) ** 0.5)
    grid = torch.unflatten(places[:, 1:].mT, 2, (side, side)).float()
    patches += F.interpolate(grid, patches.shape[2:], mode="bicubic", antialias=True)
    first = (weights["cls_token"] + places[:, :1]).expand(len(images), -1, -1)
    tokens = torch.cat([first, patches.flatten(2).mT], 1)
    for block in (f"blocks.{number}" for number in range(_BLOCKS)):
        joined = F.linear(normed(tokens, f"{block}.norm1"), *of(f"{block}.attn.qkv"))
        queries, keys, values = torch.unflatten(joined, 2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2)
        tokens = tokens + weights[f"{block}.ls1.gamma"] * F.linear(mixed, *of(f"{block}.attn.proj"))
        hidden = F.gelu(F.linear(normed(tokens, f"{block}.norm2"), *of(f"{block}.mlp.fc1")))
        tokens = tokens + weights[f"{block}.ls2.gamma"] * F.linear(hidden, *of(f"{block}.mlp.fc2"))
    tokens = normed(tokens, "norm").float()
    return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)
