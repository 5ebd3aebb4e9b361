"""Every check that needs a real GPU. `.ci/gpu` runs it, with no pytest."""

import copy
import sys
import tempfile
import traceback
from functools import partial
from pathlib import Path

import numpy as np
import torch

from pestwatch.benchmarks.gpu import gpu_engines
from pestwatch.benchmarks.race import f1
from pestwatch.benchmarks.subjects import untrained
from pestwatch.edge import Detector
from pestwatch.edge.app.simulation import scattered_card
from pestwatch.edge.engines.gpu.checks import device_checks
from pestwatch.edge.engines.gpu.device import open_device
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
