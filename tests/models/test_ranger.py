"""ranger's backbone against timm's, which is the published network."""

import huggingface_hub
import pytest
import timm
import torch
from networks import enliven
from safetensors.torch import save_file
from torch import nn

from pestwatch.edge.core.errors import PestwatchError
from pestwatch.export.exporter import export_model
from pestwatch.models.architectures import Design, deployed
from pestwatch.models.data.dataset import load_dataset
from pestwatch.models.networks.mobilenet import Layer, MobileNet
from pestwatch.models.networks.pretrained import PUBLISHED_BACKBONE, find_weights, load_published
from pestwatch.models.training.recipe import load_recipe
from pestwatch.models.training.trainer import Trainer


@pytest.fixture(scope="module")
def published():
    return find_weights(PUBLISHED_BACKBONE)


def pictures():
    torch.manual_seed(0)
    return nn.functional.interpolate(torch.rand(2, 3, 12, 16), scale_factor=8.0, mode="bilinear")


@torch.no_grad()
def test_the_backbone_is_timms_but_for_clipping_and_padding(published):
    reference = timm.create_model("mobilenetv4_conv_small", checkpoint_path=published).eval()
    backbone = MobileNet().eval()
    rescalings = load_published(backbone, str(published.parent))
    for module in (*backbone.modules(), *reference.modules()):
        if isinstance(module, nn.Conv2d):
            module.padding_mode = "replicate"  # zero means another value once a channel is centred
        elif isinstance(module, Layer) and not module.linear:
            module.act = nn.ReLU()
    mean, deviation = (torch.tensor(reference.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    theirs = reference.bn1(reference.conv_stem((pictures() - mean) / deviation))
    ours = backbone.stem(pictures())
    for stage, their_stage, (unit, offset) in zip(backbone.blocks, reference.blocks, rescalings, strict=True):
        ours, theirs = stage(ours), their_stage(theirs)
        restored = ours * unit[:, None, None] + offset[:, None, None]
        assert (restored - theirs).norm() < 1e-3 * theirs.norm()


def test_no_channel_towers_over_its_map(published):
    backbone = MobileNet()
    load_published(backbone, str(published))
    early = [module for module in backbone.blocks[:3].modules() if isinstance(module, nn.BatchNorm2d)]
    assert max(norm.weight.abs().max() for norm in early) < 2  # as published, 48


def test_the_hub_is_asked_only_once(published, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_: pytest.fail("asked again"))
    assert find_weights(PUBLISHED_BACKBONE) == published


def test_a_backbone_that_cannot_be_had_says_what_to_do(tmp_path, monkeypatch):
    def offline(*_):
        raise ConnectionError("no network")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    save_file({"other": torch.zeros(1)}, tmp_path / "other.safetensors")
    (tmp_path / "cut.safetensors").write_bytes(b"cut")
    for name, message in [
        ("someone/something", "cannot be fetched .no network.*--backbone FILE"),
        ("weights/gone.safetensors", "does not exist"),
        (tmp_path, "model.safetensors holds no weights"),
        (tmp_path / "other.safetensors", "holds no weights of timm's"),
        (tmp_path / "cut.safetensors", "holds no weights of timm's"),
    ]:
        with pytest.raises(PestwatchError, match=message):
            load_published(MobileNet(), str(name))


@pytest.mark.parametrize(("stride4_head", "cells"), [(False, 252), (True, 1020)])
def test_the_deployed_form_gives_the_same_output(stride4_head, cells):
    network = enliven(Design("ranger", 3, {"stride4_head": stride4_head}).build()).double()
    expected = network(pictures().double())
    assert expected.shape == (2, 7, cells)
    torch.testing.assert_close(deployed(network)(pictures().double()), expected, atol=1e-4, rtol=1e-5)


@pytest.mark.slow
def test_on_rice_pests_it_reaches_its_score_and_int8_needs_no_floats(shared, tmp_path, caplog):
    data = shared / "data/rice-pests/data.yaml"
    trainer = Trainer(load_recipe("ranger", {"size": 192, "epochs": 40}), load_dataset(data), tmp_path)
    list(trainer.epochs())
    with caplog.at_level("INFO", "pestwatch.export"):
        proof = export_model(trainer.folder.best, tmp_path / "ranger.onnx", "int8", data=data)
    assert proof.source.map50 >= 0.64 and "in floats" not in caplog.text
