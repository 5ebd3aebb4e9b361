import subprocess
import sys

import pytest
import torch
from networks import enliven
from torch import nn

from pestwatch.edge.core.errors import PestwatchError
from pestwatch.models.ultralytics_import import import_checkpoint


def peer_network(name):
    from ultralytics.nn.tasks import DetectionModel

    return DetectionModel(f"{name}.yaml", nc=3, verbose=False)


def saved(network, folder):
    torch.save({"model": None, "ema": network, "train_args": {"imgsz": 320}}, folder / "peer.pt")
    return folder / "peer.pt"


def assert_same_outputs(ours, theirs):
    images = torch.rand(2, 3, 64, 96)
    with torch.no_grad():
        expected = theirs.eval()(images)[0]
        assert expected[:, 4:].std() > 0
        torch.testing.assert_close(ours.eval()(images), expected, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize(
    "name",
    ["yolov8n", "yolo11n", "yolo12n"]
    + [pytest.param(f + s, marks=pytest.mark.slow) for f in ("yolov8", "yolo11", "yolo12") for s in "sm"],
)
def test_outputs_match_ultralytics(name, tmp_path):
    theirs = enliven(peer_network(name))
    imported = import_checkpoint(saved(theirs, tmp_path))
    assert (imported.design.architecture, imported.classes, imported.size) == (name, ["0", "1", "2"], 320)
    assert_same_outputs(imported.network, theirs)


def test_trained_weights_match_ultralytics(shared):
    path = shared / "peer" / "yolo11n-traps.pt"
    theirs = torch.load(path, weights_only=False)["model"].float()
    assert_same_outputs(import_checkpoint(path).network, theirs)


def test_position_bias_of_released_yolo12_is_absorbed(tmp_path):
    theirs = peer_network("yolo12n")
    for name, module in theirs.named_modules():
        if name.endswith("pe.conv"):
            module.bias = nn.Parameter(torch.randn(module.out_channels))
    enliven(theirs)
    assert_same_outputs(import_checkpoint(saved(theirs, tmp_path)).network, theirs)


@pytest.mark.parametrize("name", ["yolov8n", "yolo11n", "yolo12n"])
def test_a_fused_checkpoint(name, tmp_path):
    theirs = enliven(peer_network(name)).fuse(verbose=False)
    assert not any(isinstance(module, nn.BatchNorm2d) for module in theirs.modules())
    assert_same_outputs(import_checkpoint(saved(theirs, tmp_path)).network, theirs)


def test_sppf_without_its_first_activation(tmp_path):
    theirs = peer_network("yolo11n")
    theirs.model[9].cv1.act = nn.Identity()
    enliven(theirs)
    assert_same_outputs(import_checkpoint(saved(theirs, tmp_path)).network, theirs)


def other_activation(network):
    network.model[0].act = nn.ReLU()


def other_wiring(network):
    network.model[-3].f = [-1, 9]


def other_upsampling(network):
    network.model[11].mode = "bilinear"


@pytest.mark.parametrize("edit", [other_activation, other_wiring, other_upsampling])
def test_an_edit_that_keeps_the_weights_shapes_is_refused(edit, tmp_path):
    theirs = peer_network("yolo11n")
    edit(theirs)
    with pytest.raises(PestwatchError, match="export it to ONNX"):
        import_checkpoint(saved(theirs, tmp_path))


@pytest.mark.parametrize("name", ["yolov10n", "yolo26n"])
def test_an_architecture_we_lack_is_sent_to_onnx(name, tmp_path):
    with pytest.raises(PestwatchError, match=r"not a YOLOv8, 11 or 12 .* export it to ONNX"):
        import_checkpoint(saved(peer_network(name), tmp_path))


@pytest.mark.parametrize("keep", [0, 10, 100_000])
def test_a_cut_file_is_refused(keep, shared, tmp_path):
    path = tmp_path / "cut.pt"
    path.write_bytes((shared / "peer" / "yolo11n-traps.pt").read_bytes()[:keep])
    with pytest.raises(PestwatchError, match="damaged"):
        import_checkpoint(path)


def test_a_function_named_in_the_pickle_is_not_called(tmp_path):
    marker = tmp_path / "marker"

    class CreatesMarker:
        def __reduce__(self):
            return open, (str(marker), "w")

    theirs = peer_network("yolov8n")
    theirs.extra = CreatesMarker()
    assert import_checkpoint(saved(theirs, tmp_path)).design.architecture == "yolov8n"
    assert not marker.exists()


def test_ultralytics_is_not_imported(shared):
    script = (
        "import sys, pathlib; sys.modules['ultralytics'] = None\n"
        "from pestwatch.models.ultralytics_import import import_checkpoint\n"
        "print(import_checkpoint(pathlib.Path(sys.argv[1])).classes)"
    )
    command = [sys.executable, "-c", script, shared / "peer" / "yolo11n-traps.pt"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "['insect']\n"
