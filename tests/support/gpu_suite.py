"""Every check that needs a real GPU. `.ci/gpu` runs it, with no pytest."""

import sys
import tempfile
import traceback
from functools import partial
from pathlib import Path

import numpy as np
from gpu_checks import CHECKS

from pestwatch.benchmarks.gpu import gpu_engines
from pestwatch.benchmarks.race import f1
from pestwatch.benchmarks.subjects import untrained
from pestwatch.edge import Detector
from pestwatch.edge.gpu.device import open_device
from pestwatch.edge.model import Model
from pestwatch.edge.simulation import scattered_card
from pestwatch.models.torch_engine import TorchEngine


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


if __name__ == "__main__":
    suite = {check.__name__: partial(check, open_device()) for check in CHECKS}
    for name in ("yolo11n", "yolo12n", "cantaloupe", "kma", "wsd", "scout"):
        suite[name] = partial(check_engines_find_the_cpus_boxes, name)
    failures = 0
    for name, check in suite.items():
        try:
            print("passed:", name, check() or "", flush=True)
        except Exception:
            failures += 1
            print("FAILED:", name, traceback.format_exc(), flush=True)
    sys.exit(failures > 0)
