import pytest
import torch
from networks import enliven
from safetensors.torch import save_file

from pestwatch.edge.core.errors import PestwatchError
from pestwatch.edge.model.manifest import Manifest
from pestwatch.models.architectures import Design
from pestwatch.models.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from pestwatch.models.torch_engine import open_detector


def test_a_checkpoint_keeps_weights_switches_and_manifest(tmp_path):
    design = Design("cantaloupe", 2, {"ema": False})
    manifest = Manifest(("蚜虫", "thrips"), 320, 256, 0.5, thresholds=(0.3, 0.4), architecture="cantaloupe")
    network = enliven(design.build())
    save_checkpoint(tmp_path / "a.safetensors", Checkpoint(network, manifest, design))
    loaded = load_checkpoint(tmp_path / "a.safetensors")
    assert (loaded.manifest, loaded.design) == (manifest, design)
    images = torch.rand(1, 3, 64, 64)
    assert torch.equal(loaded.network(images), network(images))


def test_other_files_are_refused(tmp_path):
    save_file({"weight": torch.zeros(1)}, tmp_path / "foreign.safetensors")
    (tmp_path / "cut.safetensors").write_bytes(b"\x10\0\0")
    for name in ("foreign", "cut"):
        with pytest.raises(PestwatchError, match="no pestwatch checkpoint"):
            load_checkpoint(tmp_path / f"{name}.safetensors")
    with pytest.raises(PestwatchError, match="no such model file"):
        load_checkpoint(tmp_path / "absent.pt")


def test_the_torch_engine_agrees_with_the_peers_own_export(shared):
    photo = min((shared / "data/trap-cards/valid/images").iterdir())
    exported = open_detector(shared / "peer/yolo11n-traps.onnx", "onnxruntime", tile=640, scale=0.33)(photo)
    found = open_detector(shared / "peer/yolo11n-traps.pt", tile=640, scale=0.33)(photo)
    assert len(found) > 10
    torch.testing.assert_close(found.xyxy, exported.xyxy, atol=0.05, rtol=0)


def test_a_checkpoint_does_not_run_on_an_onnx_engine(shared):
    with pytest.raises(PestwatchError, match="pestwatch export"):
        open_detector(shared / "peer/yolo11n-traps.pt", "openvino")
