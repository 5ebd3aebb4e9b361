"""Every check that needs a real GPU. `.ci/gpu` runs it, with no pytest."""

import copy
import sys
import tempfile
import traceback
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from pestwatch.benchmarks.gpu import gpu_engines
from pestwatch.benchmarks.race import f1
from pestwatch.benchmarks.subjects import untrained
from pestwatch.benchmarks.workloads import write_clip
from pestwatch.edge import Detector
from pestwatch.edge.app.simulation import scattered_card
from pestwatch.edge.capture.sources import open_source
from pestwatch.edge.engines.gpu.checks import device_checks
from pestwatch.edge.engines.gpu.device import open_device
from pestwatch.edge.engines.gpu.shapes import RUNS_TO_SETTLE
from pestwatch.edge.model.description import Model
from pestwatch.models.torch_engine import TorchEngine, as_network_input
from pestwatch.models.training.cuda_graphs import CudaGraphPasses


def check_engines_find_the_cpus_boxes(architecture):
    card = scattered_card((640, 360), 20)
    checkpoint = untrained(architecture, card, 20, 320)
    model = Model(Path(), checkpoint.manifest)
    cards = [np.roll(card, 40 * number, axis=1) for number in range(3)]  # the later ones replay a graph
    expected = [found.xyxy for found in map(Detector(model, TorchEngine(model, checkpoint.network)), cards)]
    checked = []
    with tempfile.TemporaryDirectory() as folder:
        for engine in gpu_engines(checkpoint, Path(folder)):
            with Detector(engine.model, engine) as detector:
                agreement = f1([detector(card).xyxy for card in cards], expected, 0.9)
            # An untrained network has many scores at the threshold, which FP16 tips either way.
            assert agreement > 0.85, (engine.name, agreement)
            checked.append(engine.name)
    assert checked, "no engine ran on the GPU"
    return checked


def check_quick_ways_keep_the_boxes(architecture):
    """Mixed sizes in batches of tiles, with nothing fallen back."""
    card = scattered_card((640, 360), 20)
    checkpoint = untrained(architecture, card, 20, 320)
    model = Model(Path(), checkpoint.manifest)
    photos = [
        np.ascontiguousarray(card[:height, :width]) for width, height in ((640, 360), (400, 130), (150, 300))
    ]
    expected = Detector(model, TorchEngine(model, checkpoint.network), tile=192)(photos)
    checked = []
    with tempfile.TemporaryDirectory() as folder:
        for engine in gpu_engines(checkpoint, Path(folder)):
            with Detector(engine.model, engine, tile=192) as detector:
                agreement = f1([found.xyxy for found in detector(photos)], [e.xyxy for e in expected], 0.9)
                for _ in range(RUNS_TO_SETTLE):  # and now in graphs of their own
                    settled = detector(card)
                agreement = min(agreement, f1([settled.xyxy], [expected[0].xyxy], 0.9))
            assert agreement > 0.85 and not engine.fallbacks, (engine.name, agreement, engine.fallbacks)
            checked.append(engine.name)
    return checked


def check_nvdec_gives_ffmpegs_frames():
    if not (find_spec("av") and find_spec("PyNvVideoCodec")):
        return "(left out: it needs PyAV and PyNvVideoCodec)"
    import av

    from pestwatch.edge.capture.network import camera_pictures

    with tempfile.TemporaryDirectory() as folder:
        clip = write_clip(scattered_card((1920, 1080), 20), Path(folder) / "clip.h264")
        with av.open(str(clip)) as container:
            pictures = list(camera_pictures(container, "clip", 10))
        for picture, frame in zip(pictures, open_source(str(clip)), strict=True):
            assert len(picture.planes.chroma) == 1, "the CPU has decoded"
            np.testing.assert_array_equal(picture.planes.luma[:, :1920], frame.picture.planes.luma[:, :1920])


def check_graphs_give_the_plain_gradients(architecture):
    card = scattered_card((160, 160), 5)
    plain = (
        untrained(architecture, card, 5, 160).network.to("cuda", memory_format=torch.channels_last).train()
    )
    graphed = copy.deepcopy(plain)
    batches = torch.randint(0, 256, (3, 4, 160, 160, 3), dtype=torch.uint8, device="cuda")

    def step(predict, images):
        predictions = predict(images)
        (predictions.sides.square().mean() + predictions.logits.square().mean()).backward()
        return predictions

    def predictor(network):
        return lambda images: network(as_network_input(images))

    for network in (plain, graphed):
        step(predictor(network), batches[0])
        network.zero_grad()
    passes = CudaGraphPasses(graphed, predictor(graphed), batches[0])
    for images in batches[1:]:  # two, whose gradients add up
        step(predictor(plain), images)
        passes.propagate(step(passes.predict, images))

    def figures(network):
        gradients = [weight.grad for weight in network.parameters() if weight.grad is not None]
        return [torch.cat([t.flatten().float() for t in group]) for group in (gradients, network.buffers())]

    for found, expected in zip(figures(graphed), figures(plain), strict=True):
        assert (found - expected).norm() < 0.01 * expected.norm()


if __name__ == "__main__":
    suite = dict(device_checks(open_device()))
    suite["check_nvdec_gives_ffmpegs_frames"] = check_nvdec_gives_ffmpegs_frames
    for name in ("yolo11n", "ranger"):
        suite[f"check_quick_ways_keep_the_boxes: {name}"] = partial(check_quick_ways_keep_the_boxes, name)
    for name in ("yolo11n", "yolo12n", "cantaloupe", "kma", "wsd", "scout"):
        for check in (check_engines_find_the_cpus_boxes, check_graphs_give_the_plain_gradients):
            suite[f"{check.__name__}: {name}"] = partial(check, name)
    failures = 0
    for name, check in suite.items():
        try:
            print("passed:", name, check() or "", flush=True)
        except Exception:
            failures += 1
            print("FAILED:", name, traceback.format_exc(), flush=True)
    sys.exit(failures > 0)
