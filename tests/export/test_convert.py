"""Every architecture, in every precision, on both CPU engines and through TensorRT's parser and builder."""

import copy
import re
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
from shapes import shapes_set, write_yaml
from tensorrt_stand_in import real_bindings

from pestwatch.edge.capture.photo import read_photo
from pestwatch.edge.engines import open_engine
from pestwatch.edge.engines.cache import CacheEntry
from pestwatch.edge.engines.cpu.openvino import shared_core
from pestwatch.edge.engines.drift import drawn_card
from pestwatch.edge.engines.gpu.builder import Profile, build_plan
from pestwatch.edge.engines.loading import load_model
from pestwatch.edge.model.description import Model
from pestwatch.edge.model.manifest import Manifest
from pestwatch.export.convert import convert

torch = pytest.importorskip("torch")
from networks import enliven  # noqa: E402

from pestwatch.export.tracing import trace  # noqa: E402
from pestwatch.models.architectures import ARCHITECTURES, Design  # noqa: E402
from pestwatch.models.checkpoint import load_checkpoint  # noqa: E402
from pestwatch.models.data.dataset import load_dataset  # noqa: E402
from pestwatch.models.networks.head import head_of  # noqa: E402
from pestwatch.models.torch_engine import TorchEngine, as_network_input  # noqa: E402
from pestwatch.models.training.recipe import load_recipe  # noqa: E402
from pestwatch.models.training.trainer import Trainer  # noqa: E402

MODEL = Model(Path("network"), Manifest(("a", "b", "c")))
SHAPES = [(160, 96), (64, 128)]  # neither is the traced one
FLEXIBLE = Profile((64, 64), (128, 128), (192, 192))
WIDER = re.compile(r"\d[sm]\b")  # the s and m forms of a baseline
# The mean error, as a share of how much the output varies from cell to cell. Unrelated outputs give 1.
# TensorRT's INT8 is symmetric, so a mostly positive map has only half of the levels.
FORMS = {("fp32", "cpu"): 0.001, ("fp16", "cpu"): 0.02, ("int8", "cpu"): 0.25, ("int8", "tensorrt"): 0.35}
UNTRAINED = [
    pytest.param(name, *form, marks=[pytest.mark.slow] if WIDER.search(name) else [])
    for name in ARCHITECTURES
    for form in FORMS
    if "kma" not in name or form[0] == "fp32"  # untrained, its routing and splines amplify any rounding
]


@cache
def source(name):
    torch.manual_seed(0)
    network = enliven(Design(name, 3).build())
    with torch.no_grad():  # statistics that suit the test's pictures
        network.train()(as_network_input(torch.from_numpy(drawn_card((256, 256))[None].repeat(2, 0))))
        # At their prior, all scores are near 0, where nothing but rounding tells them apart.
        for module in head_of(network).modules():
            if isinstance(module, torch.nn.Conv2d) and module.bias is not None:
                module.bias.clamp_(min=0)
    return network.eval(), trace(network)


def exported(folder, name, precision, target="cpu"):
    calibration = [drawn_card(shape) for shape in SHAPES]
    onnx.save(convert(source(name)[1], MODEL, precision, target, calibration), folder / "model.onnx")
    return load_model(folder / "model.onnx")


def relative_errors(output, expected):
    """Of the boxes' sides and of the scores, within the finest level."""
    cells = expected.shape[1] // 2
    return [abs(output - expected)[rows, :cells].mean() / expected[rows, :cells].std(axis=1).mean()
            for rows in (slice(2, 4), slice(4, None))]  # fmt: skip


@pytest.mark.parametrize(("name", "precision", "target"), UNTRAINED)
def test_an_export_matches_pytorch_and_tensorrt_builds_it(tmp_path, name, precision, target):
    model = exported(tmp_path, name, precision, target)
    onnx.checker.check_model(model.path, full_check=True)
    assert (model.takes_bytes, model.fixed_shape, model.fixed_batch) == (True, None, None)
    reference = TorchEngine(MODEL, source(name)[0])
    for engine_name in ("openvino", "onnxruntime"):
        engine = open_engine(model, engine_name)
        for card in map(drawn_card, SHAPES):
            # An untrained network now and then blows one rounding up; a wrong export errs on every view.
            views = [card, card[::-1].copy(), card[:, ::-1].copy()]
            pairs = [(engine.infer(view, False), reference.infer(view, False)) for view in views]
            errors = np.median([relative_errors(*pair) for pair in pairs], axis=0)
            assert max(errors) < FORMS[precision, target], engine_name
    profile = FLEXIBLE if precision == "fp16" else Profile.only(SHAPES[0])
    assert build_plan(real_bindings(), model, profile, CacheEntry("timings", {}))


@pytest.mark.parametrize("name", ["kma", pytest.param("kma-three-level", marks=pytest.mark.slow)])
def test_a_trained_kma_keeps_its_outputs_in_fp16_and_int8(tmp_path, name):
    shapes_set(tmp_path, 4, 4, (96, 96), (24, 42))
    dataset = load_dataset(write_yaml(tmp_path, train=["train/images"] * 130, val="train/images"))
    still = {"mosaic": 0, "hsv": (0, 0, 0), "scale": (1, 1), "translate": 0, "flip_horizontal": 0}
    settings = {"size": 96, "batch": 4, "epochs": 1, "optimizer": "adamw", "update_batch": None}
    settings |= {"warmup_bias_rate": 0, "mixed_precision": False, "augmentation": still}
    trainer = Trainer(load_recipe(name, settings), dataset, tmp_path / "run")
    assert next(trainer.epochs()).map50 > 0.9
    network, source_model = load_checkpoint(trainer.folder.last).network, Model(Path(), Manifest(("a", "b")))
    seen, unseen = ([*map(read_photo, sorted(tmp_path.glob(f"{s}/images/*")))] for s in ("train", "valid"))
    expected = [TorchEngine(source_model, network).infer(photo, False) for photo in unseen]
    limits, proto = {"fp16": np.array([0.01, 0.001]), "int8": np.array([0.15, 0.02])}, trace(network)

    def errors(output, wanted):
        """Scores over all levels: the finest finds none of these shapes, and its scores are under 0.0001."""
        return relative_errors(output, wanted)[0], abs(output - wanted)[4:].mean() / wanted[4:].std(1).mean()

    assert (np.median([*map(errors, expected, expected[1:])], axis=0) > 3 * limits["int8"]).all()
    for precision, target in list(FORMS)[1:]:
        onnx.save(convert(proto, source_model, precision, target, seen), tmp_path / "model.onnx")
        model = load_model(tmp_path / "model.onnx")
        for engine in (open_engine(model, each) for each in ("openvino", "onnxruntime")):
            outputs = [engine.infer(photo, False) for photo in unseen]
            assert (np.median([*map(errors, outputs, expected)], axis=0) < limits[precision]).all()
        profile = FLEXIBLE if precision == "fp16" else Profile.only(SHAPES[0])
        assert build_plan(real_bindings(), model, profile, CacheEntry("timings", {}))


def test_a_dead_map_keeps_a_scale_that_tensorrt_takes():
    network = copy.deepcopy(source("scout")[0])
    norm = [module for module in network.modules() if isinstance(module, torch.nn.BatchNorm2d)][2]
    norm.weight.data[:] = norm.bias.data[:] = 0
    graph = convert(trace(network), MODEL, "int8", "tensorrt", [drawn_card(SHAPES[0])]).graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    scales = [constants[node.input[1]].min() for node in graph.node if "uantizeLinear" in node.op_type]
    assert 0 < min(scales) < 1e-4


@pytest.mark.parametrize("name", ["kma", "cantaloupe", "wsd"])
def test_the_batch_is_symbolic(tmp_path, name):
    engine = open_engine(exported(tmp_path, name, "fp32"), "onnxruntime")
    card = drawn_card(SHAPES[0])
    cards = np.stack([card, card[::-1], card[:, ::-1]])
    (outputs,) = engine._sessions[False].run(None, {"images": cards})
    np.testing.assert_allclose(outputs, [engine.infer(each, False) for each in cards], atol=1e-3)


def test_nothing_is_left_to_fold(tmp_path):
    graph = onnx.load(exported(tmp_path, "wsd", "fp32").path).graph
    assert not {"BatchNormalization", "Pad", "Identity"} & {node.op_type for node in graph.node}
    assert [node.op_type for node in graph.node[:3]] == ["Cast", "Mul", "Transpose"]


def test_fp16_places_boxes_to_a_fraction_of_a_pixel_at_4k(tmp_path):
    model, card = exported(tmp_path, "scout", "fp16"), drawn_card((3840, 2176))
    output = open_engine(model, "onnxruntime").infer(card, False)
    assert abs(output - TorchEngine(MODEL, source("scout")[0]).infer(card, False))[:4].max() < 0.25
    # A CPU may compute FP16 nodes in FP32, so the types are checked as well.
    graph = onnx.shape_inference.infer_shapes(onnx.load(model.path)).graph
    halves = {
        value.name
        for value in graph.value_info
        if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16
    }
    kinds = {node.op_type for node in graph.node if node.output[0] in halves}
    assert kinds <= {"Cast", "Mul", "Transpose", "Conv", "Relu", "Resize", "Add"} and "Conv" in kinds
    assert sum(node.op_type == "Add" and node.output[0] in halves for node in graph.node) == 2  # the neck's


@pytest.mark.parametrize(("name", "float_convolutions"), [("scout", 0), ("yolo11n", 3)])
def test_openvino_really_runs_int8_in_bytes(tmp_path, name, float_convolutions):
    core = shared_core()
    network = core.read_model(exported(tmp_path, name, "int8").path)
    network.reshape([1, 96, 160, 3])
    layers = (
        core.compile_model(network, "CPU", {"INFERENCE_PRECISION_HINT": "f32"}).get_runtime_model().get_ops()
    )
    kinds = Counter(
        tuple(layer.rt_info[key].astype(str) for key in ("layerType", "runtimePrecision")) for layer in layers
    )
    assert kinds["Convolution", "f32"] == float_convolutions  # those that average a side's bins
    assert kinds["Convolution", "u8"] > 20
    assert not any(kinds[kind, "f32"] for kind in ("Pooling", "Interpolate", "StridedSlice"))


@pytest.mark.parametrize(
    ("target", "zero_type", "largest"), [("cpu", np.uint8, 64), ("tensorrt", np.int8, 127)]
)
def test_each_target_gets_the_numbers_that_it_computes_right(tmp_path, target, zero_type, largest):
    graph = onnx.load(exported(tmp_path, "scout", "int8", target).path).graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    zeros = [constants[node.input[2]] for node in graph.node if node.op_type == "QuantizeLinear"]
    assert zeros and all(zero.dtype == zero_type and zero == 0 for zero in zeros)
    assert max(abs(value).max() for value in constants.values() if value.dtype == np.int8) == largest
