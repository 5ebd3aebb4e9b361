"""Each block against timm's, or against its definition where timm has none."""

import pytest
import torch
import torch.nn.functional as F
from networks import enliven
from torch import nn

from pestwatch.edge.core.errors import PestwatchError
from pestwatch.models.architectures import Design
from pestwatch.models.networks.compared_attention import RIVALS


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(2, 256, 5, 7)


@pytest.mark.parametrize(("name", "options"), [("se", {"bias": False}), ("eca", {})])
def test_channel_attention_is_timms(x, name, options):
    from timm.layers import create_attn

    block, reference = RIVALS[name](256, 256), create_attn(name, 256, **options)
    for ours, theirs in zip(block.parameters(), reference.parameters(), strict=True):
        assert ours.shape == theirs.shape
        theirs.data = ours.data
    torch.testing.assert_close(block(x), reference(x))


def test_cbam_is_timms(x):
    from timm.layers.cbam import CbamModule

    block, reference = RIVALS["cbam"](256, 256), CbamModule(256)
    reference.spatial.conv = block.spatial  # timm adds a BatchNorm to it
    reference.channel.fc1, reference.channel.fc2 = block.excite[0], block.excite[2]
    torch.testing.assert_close(block(x), reference(x))


def test_coordinate_attention_weighs_rows_and_columns(x):
    block = RIVALS["ca"](256, 256).eval()
    rows = block.rows(block.squeeze(x.mean(3, keepdim=True))).sigmoid()
    columns = block.columns(block.squeeze(x.mean(2, keepdim=True))).sigmoid()
    torch.testing.assert_close(block(x), x * rows * columns)


def test_shuffle_attention_weighs_each_half_of_a_group(x):
    block = RIVALS["sa"](256, 256)
    nn.init.normal_(block.gain)
    parts = []
    for number, half in enumerate(x.split(16, 1)):
        cue = F.instance_norm(half) if number % 2 else half.mean((2, 3), keepdim=True)
        parts.append(half * (block.gain.view(2, 16, 1, 1)[number % 2] * cue + 1).sigmoid())
    torch.testing.assert_close(block(x), F.channel_shuffle(torch.cat(parts, 1), 2))


@pytest.mark.parametrize("name", RIVALS)
def test_the_switch_puts_the_block_in_both_of_emas_places(name):
    with torch.device("meta"):
        layers = Design("cantaloupe", 2, {"attention": name}).build().model
    assert type(layers[8]) is type(layers[10]) is RIVALS[name]


def test_every_block_exports_for_any_size():
    import onnxruntime

    from pestwatch.export.tracing import trace
    from pestwatch.models.networks.blocks import Down
    from pestwatch.models.networks.layer_list import LayerList

    net = LayerList()
    for width in (8, 16, 64):
        net.down(Down, width)
    levels = [net.add(block, 64) for block in RIVALS.values()]
    network, images = enliven(net.detect(levels, 2)), torch.rand(1, 3, 96, 160)
    session = onnxruntime.InferenceSession(trace(network).SerializeToString())
    (output,) = session.run(None, {"images": images.numpy()})
    torch.testing.assert_close(torch.from_numpy(output), network(images), atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "switches", "message"),
    [("cantaloupe", {"attention": "sse"}, "use one of ema, se"), ("kma", {"top_k": 0}, "top_k of 1 to 64")],
)
def test_a_value_that_a_switch_lacks_is_refused(name, switches, message):
    with pytest.raises(PestwatchError, match=message):
        Design(name, 2, switches).build()
