"""Each rewritten block against the plain form of its definition."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from networks import enliven
from scipy.interpolate import BSpline
from torch import nn

from pestwatch.edge.core.errors import PestwatchError
from pestwatch.export.tracing import trace
from pestwatch.models.architectures import Design, deployed
from pestwatch.models.networks.attention import KEY_WIDTH, TurboAttention
from pestwatch.models.networks.blocks import CSP, Down
from pestwatch.models.networks.cantaloupe import EMA, ARBlock
from pestwatch.models.networks.head import Head
from pestwatch.models.networks.kma import MOST_ROUTES, DySample, RoutedAttention, RoutedBlock, splines
from pestwatch.models.networks.layer_list import LayerList
from pestwatch.models.networks.wsd import SHLT, WMConv


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", ["yolov8n", "yolo12n-turbo", "cantaloupe", "kma", "wsd"])
def test_deployed_form_gives_the_same_output(name):
    network = enliven(Design(name, 3).build()).double()
    folded = deployed(network)
    assert not any(isinstance(m, nn.BatchNorm2d) and m.affine for m in folded.modules())
    images = torch.rand(2, 3, 96, 64, dtype=torch.float64)
    expected = network(images)
    assert expected.shape == (2, 7, 510 if name == "kma" else 126)
    torch.testing.assert_close(folded(images), expected, atol=1e-4, rtol=1e-5)
    torch.testing.assert_close(folded(images[1:]), expected[1:], atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "switches", "message"),
    [
        ("yolo99", {}, "unknown architecture 'yolo99'"),
        ("wsd", {"dawn": False}, "no switch 'dawn'; it has wmconv, shlt, dawa"),
        ("wsd", {"dawa": "no"}, "switch 'dawa' is 'no'"),
    ],
)
def test_a_mistyped_design_is_refused(name, switches, message):
    with pytest.raises(PestwatchError, match=message):
        Design(name, 3, switches)


def test_direct_distances_decode_to_pixels():
    class Fixed(Head):
        def towers(self, level, features):
            return torch.tensor([1.0, 2, 3, 6]).view(1, 4, 1, 1).expand(1, 4, 2, 3), features

    output = Fixed([4]).eval()(torch.zeros(1, 1, 2, 3))
    assert output[0, :, 5].tolist() == [(2.5 + 1) * 4, (1.5 + 2) * 4, 16, 32, 0.5]


def test_splines_are_b_splines():
    z = np.linspace(-3, 3, 601)
    knots = np.linspace(-2.2, 2.2, 12)
    for number, bump in enumerate(splines(torch.from_numpy(z))):
        expected = BSpline.basis_element(knots[number : number + 5], extrapolate=False)(z)
        np.testing.assert_allclose(bump, np.nan_to_num(expected), atol=1e-12)


@pytest.mark.parametrize(
    ("height", "width", "top_k", "heads"), [(24, 32, 16, 1), (24, 32, 16, 2), (24, 32, 3, 4), (8, 8, 16, 2)]
)
def test_routed_attention_is_masked_dense_attention(height, width, top_k, heads):
    block = RoutedAttention(16, top_k, heads).double()
    x = torch.randn(2, height, width, 16, dtype=torch.float64)
    query, key, value = (layer(x).flatten(1, 2) for layer in (block.query, block.key, block.value))
    region = (torch.arange(height)[:, None] // 4 * (width // 4) + torch.arange(width) // 4).flatten()
    means = F.one_hot(region).double().T / 16
    affinity = (means @ query) @ (means @ key).mT
    routed = affinity >= affinity.topk(min(top_k, len(means))).values[..., -1:]
    by_head = (t.unflatten(2, (heads, -1)).transpose(1, 2) for t in (query, key, value))
    attended = F.scaled_dot_product_attention(*by_head, routed[:, None, region][..., region])
    attended = attended.transpose(1, 2).contiguous()
    local = block.local(value.view(x.shape).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
    torch.testing.assert_close(block(x), block.output(attended.view(x.shape) + local))


def test_dysample_is_grid_sampling():
    block = DySample(8).double()
    nn.init.normal_(block.offset.weight, std=3)
    nn.init.normal_(block.scope.weight)
    x = torch.randn(2, 8, 5, 7, dtype=torch.float64, requires_grad=True)
    offsets = F.pixel_shuffle(0.5 * block.scope(x).sigmoid() * block.offset(x), 2).view(2, 2, 4, 10, 14)
    base = (torch.stack(torch.meshgrid(torch.arange(14), torch.arange(10), indexing="xy"), -1) + 0.5) / 2
    grid = (base + offsets.permute(0, 2, 3, 4, 1).flatten(0, 1)) * 2 / torch.tensor([7, 5]) - 1
    expected = F.grid_sample(x.view(8, 2, 5, 7), grid, padding_mode="border", align_corners=False)
    outputs = block(x), expected.view(2, 8, 10, 14)
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in outputs))


def test_ema_follows_its_definition():
    block = EMA(32, 32)
    nn.init.normal_(block.norm.bias)
    x = torch.randn(2, 32, 5, 7)
    z = x.view(16, 4, 5, 7)
    gates = block.axis_gate(torch.cat([z.mean(3), z.mean(2)], 2)[..., None]).sigmoid()
    u, v = block.norm(z * gates[:, :, :5] * gates[:, :, 5:].mT), block.local(z)
    weight = sum(torch.einsum("bc,bchw->bhw", a.mean((2, 3)).softmax(1), b) for a, b in ((u, v), (v, u)))
    torch.testing.assert_close(block(x), (z * weight[:, None].sigmoid()).view(x.shape))


def test_arblock_has_true_gradients_in_mixed_precision():
    block = ARBlock(16).to(memory_format=torch.channels_last)
    x, target = (torch.randn(4, 16, 48, 48).contiguous(memory_format=torch.channels_last) for _ in range(2))
    with torch.autocast("cpu"):
        mixed = block(x.bfloat16())
    kernels = [branch.weight for branch in block.branches]
    gradients = (torch.autograd.grad((y * target).sum(), kernels) for y in (mixed, block(x)))
    for found, expected in zip(*gradients, strict=True):
        assert (found - expected).norm() < 0.05 * expected.norm()


def test_turbo_attention_stays_within_each_area():
    block = TurboAttention(64, areas=4).eval()
    x = torch.randn(2, 64, 6, 4)
    (query, key), value = block.qk(x).flatten(2).chunk(2, 1), block.v(x)
    heads = [t.view(2, 2, KEY_WIDTH, 24).mT for t in (query, key, value.flatten(2))]
    area = torch.arange(24) // 6
    attended = F.scaled_dot_product_attention(*heads, area[:, None] == area).mT.reshape(x.shape)
    torch.testing.assert_close(block(x), block.proj(attended + block.pe(value)))


@pytest.mark.parametrize("position_in_tokens", [True, False])
def test_shlt_is_multi_head_attention_with_a_position_code(position_in_tokens):
    block, reference = SHLT(32, 32, position_in_tokens), nn.MultiheadAttention(32, 8, batch_first=True)
    inputs = [block.projections[name] for name in ("query", "key", "value")]
    reference.in_proj_weight.data = torch.cat([layer.weight for layer in inputs])
    reference.in_proj_bias.data = torch.cat([layer.bias for layer in inputs])
    reference.out_proj = block.projections["output"]
    x = torch.randn(2, 32, 3, 5)
    rates = 10000 ** (-np.arange(8) / 8)
    code = [[f(n * rates) for n in place for f in (np.sin, np.cos)] for place in np.ndindex(3, 5)]
    tokens = x.flatten(2).mT
    placed = tokens + torch.tensor(np.array(code)).flatten(1).float()
    tokens = placed if position_in_tokens else tokens
    tokens = block.attention_norm(tokens + reference(placed, placed, tokens)[0])
    torch.testing.assert_close(block(x), block.mlp_norm(tokens + block.mlp(tokens)).mT.reshape(x.shape))


def test_wmconv_is_one_six_by_six_convolution():
    block = deployed(WMConv(3, 8))
    kernel = torch.zeros(4, 2, 3, 6, 6)
    horizontal, vertical = block.horizontal.conv, block.vertical.conv
    kernel[0, ..., 2:3, 0:3] = kernel[1, ..., 3:4, 3:6] = horizontal.weight
    kernel[2, ..., 0:3, 3:4] = kernel[3, ..., 3:6, 2:3] = vertical.weight
    x = torch.randn(1, 3, 8, 12)
    torch.testing.assert_close(block(x), block.merge(F.silu(F.conv2d(x, kernel.flatten(0, 1), None, 2, 3))))


def test_an_export_keeps_the_largest_top_k():
    import onnxruntime

    net = LayerList()
    net.down(Down, 8)
    net.down(Down, 16)  # stride 4, as in kma
    net.add(CSP, 32, partial(RoutedBlock, top_k=MOST_ROUTES, heads=2, separable=True))
    network, images = enliven(net.detect([net.last], 1)), torch.rand(1, 3, 160, 192)
    session = onnxruntime.InferenceSession(trace(network).SerializeToString())
    (output,) = session.run(None, {"images": images.numpy()})
    torch.testing.assert_close(torch.from_numpy(output), network(images), atol=1e-4, rtol=1e-5)
