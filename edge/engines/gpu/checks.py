"""Checks of the kernels and the pipeline against the CPU, on any device: for tests and `doctor --report`."""

import copy
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from ...core.arrays import Floats, Size
from ...core.detections import Detections
from ...model.decode import OutputLayout, Selection, decode
from ...model.description import Model
from ...model.layout import Layout, inputs, letterbox, tiles
from ...model.manifest import Manifest
from ..base import network_input
from . import self_checks
from .binding import Binding, input_shape
from .device import Device, Resource
from .job import CAPACITY
from .pipeline import GpuEngine

BLANK = np.zeros((32, 32, 3), np.uint8)
WHOLE = Layout((32, 32), (32, 32), ((0, 0),))
USUAL = Selection((0.25,), 0.7)


class FixedOutput(GpuEngine):
    """A network that returns the output it is given, whatever its input."""

    name = "fixed"

    def __init__(self, device: Device, output: Floats, classes: int = 1, **description: Any) -> None:
        manifest = Manifest(tuple(map(str, range(classes))), size=max(WHOLE.shape))  # which settles at once
        super().__init__(Model(Path("fixed"), manifest, **description), device)
        self.output = np.ascontiguousarray(output)
        self.bindings: list[Binding] = []

    def bind(self, shape: Size, batch: int, stream: Resource, is_settled: bool) -> Binding:
        self.bindings[:] = [_FixedBinding(self, shape, batch, stream)]
        return self.bindings[0]

    def last_inputs(self, shape: Size) -> Floats:
        """The batch of the newest binding."""
        binding = self.bindings[0]
        seen = np.empty(input_shape(self.model, shape, binding.output_shape[0]), self.model.input_type)
        with self.device.activated():
            self.device.download(seen, binding.input.handle, binding.stream)
            self.device.synchronize(binding.stream)
        return seen


class _FixedBinding(Binding):
    def __init__(self, engine: FixedOutput, shape: Size, batch: int, stream: Resource) -> None:
        super().__init__(engine.device, stream)
        self.input = self.zeros(input_shape(engine.model, shape, batch), engine.model.input_type)
        self._outputs = np.stack([engine.output] * batch)
        self.output_shape, self.output_type = self._outputs.shape, self._outputs.dtype
        self.output = self.device.allocate(self._outputs.nbytes)
        self.device.upload(self.output, self._outputs, stream)

    def enqueue(self) -> None:
        pass


def crowd(random: Generator, insects: int, boxes_each: int, classes: int = 1, side: int = 1300) -> Floats:
    """Raw output, a column a cell: several jittered boxes an insect, with many tied scores."""
    xywh = np.concatenate(
        [random.uniform(0, side, (insects, 2)), random.uniform(8, 30, (insects, 2))], axis=1
    )
    xywh = np.repeat(xywh, boxes_each, axis=0) + random.normal(0, 1.5, (insects * boxes_each, 4))
    scores = np.round(random.uniform(0.1, 1, (len(xywh), classes)), 2)
    return random.permutation(np.concatenate([xywh, scores], axis=1)).T.astype(np.float32)


def assert_same(found: Detections, expected: Detections) -> None:
    np.testing.assert_array_equal(found.xyxy, expected.xyxy)
    np.testing.assert_array_equal(found.score, expected.score)
    np.testing.assert_array_equal(found.class_id, expected.class_id)
    assert found.truncated == expected.truncated


def assert_decodes_alike(engine: FixedOutput, selection: Selection) -> Detections:
    expected = decode(engine.output, engine.model.output_layout, selection)
    for _ in range(2):  # launched one by one, and then as a graph
        assert_same(engine.detect(BLANK, WHOLE, selection)[0], expected)
    return expected


def check_inputs_are_the_cpus(device: Device) -> None:
    random = np.random.default_rng(0)
    cases = [
        ((1920, 1080), letterbox((1920, 1080), (640, 640), 32)),
        ((3840, 2160), letterbox((3840, 2160), (640, 640), 32)),
        ((1280, 720), letterbox((1280, 720), (640, 640))),
        ((333, 777), letterbox((333, 777), (256, 256), 32)),
        ((50, 37), letterbox((50, 37), (160, 160))),
        ((1, 1), letterbox((1, 1), (64, 64))),
        ((300, 200), tiles((300, 200), (128, 128), 32)),
        ((701, 403), tiles((421, 242), (256, 160), 32)),
    ]
    for input_type in ("uint8", "float16", "float32"):
        engine = FixedOutput(device, np.zeros((5, 8), np.float32), input_type=input_type)
        for (width, height), layout in cases:
            image = random.integers(0, 256, (height, width + 3, 3), np.uint8)[:, 3:]  # a crop, as users pass
            for origin, tile in zip(layout.origins, inputs(image, layout), strict=True):
                engine.detect(image, replace(layout, origins=(origin,)), USUAL)
                error = abs(
                    engine.last_inputs(layout.shape).astype(float) - network_input(tile, engine.model)
                )
                # OpenCV's builds differ among themselves by one grey level.
                levels = error * (1 if input_type == "uint8" else 255)
                assert levels.max() < 1.2 and levels.mean() < 0.2, (input_type, layout, levels.max())


def check_tiles_run_as_a_batch(device: Device) -> None:
    random = np.random.default_rng(6)
    engine = FixedOutput(device, crowd(random, 10, 4), input_type="uint8")
    image, layout = random.integers(0, 256, (100, 110, 3), np.uint8), tiles((110, 100), (64, 64), 16)
    for found in engine.detect(image, layout, USUAL):
        assert_same(found, decode(engine.output, OutputLayout.CHANNELS, USUAL))
    np.testing.assert_array_equal(engine.last_inputs(layout.shape), inputs(image, layout))
    assert not engine.fallbacks, engine.fallbacks


def check_planes_get_opencvs_colours(device: Device) -> None:
    with device.activated():
        self_checks.check_planes(device)


def check_boxes_are_the_cpus(device: Device) -> None:
    random = np.random.default_rng(1)
    for classes, kind in ((1, np.float32), (3, np.float32), (3, np.float16)):
        engine = FixedOutput(device, crowd(random, 40, 6, classes, side=200).astype(kind), classes)
        for every_class, nms_iou in ((False, 0.7), (True, 0.45)):
            selection = Selection((0.25, 0.6, 0.4)[:classes], nms_iou, every_class)
            assert 20 < len(assert_decodes_alike(engine, selection)) < 240 * classes
        assert not len(assert_decodes_alike(engine, Selection((1.0,) * classes, 0.7)))


def check_other_outputs_are_the_cpus(device: Device) -> None:
    random = np.random.default_rng(2)
    engine = FixedOutput(device, crowd(random, 50, 4, 3).T, 2, output_layout=OutputLayout.OBJECTNESS)
    assert len(assert_decodes_alike(engine, Selection((0.25, 0.25), 0.45))) > 20
    final = np.array([[1, 2, 30, 40, 0.9, 1], [5, 5, 9, 9, 0.8, 0]], np.float32)
    engine = FixedOutput(device, final, 2, output_layout=OutputLayout.FINAL)
    assert assert_decodes_alike(engine, Selection((0.25, 0.25), 0.45)).truncated


def check_broken_boxes_are_dropped(device: Device) -> None:
    cells: list[list[float]] = [
        [9, 9, 4, 4],
        [9, 9, 0, 4],
        [9, 9, -4, -4],
        [np.nan, 9, 4, 4],
        [30, 9, np.inf, 4],
    ]
    for kind in (np.float32, np.float16):
        output = np.array([[*cell, 0.9] for cell in cells] + [[50, 50, 4, 4, np.nan]], kind).T
        assert len(assert_decodes_alike(FixedOutput(device, output), USUAL)) == 1


def check_dense_cards_are_not_capped(device: Device) -> None:
    random = np.random.default_rng(3)
    assert (
        len(assert_decodes_alike(FixedOutput(device, crowd(random, 900, 9)), Selection((0.25,), 0.3))) > 800
    )
    past_capacity = crowd(random, CAPACITY // 4, 6, side=4000)
    assert (past_capacity[4] > 0.25).sum() > CAPACITY
    assert len(assert_decodes_alike(FixedOutput(device, past_capacity), Selection((0.25,), 0.3))) > 3000


def check_heaps_and_chains_are_suppressed_as_on_the_cpu(device: Device) -> None:
    random = np.random.default_rng(5)
    for max_iou in (0.3, 0.7, 0.9):  # boxes have far more suppressors than the kernels list
        heaps = FixedOutput(device, crowd(random, 12, 300, side=80))
        assert 3 < len(assert_decodes_alike(heaps, Selection((0.25,), max_iou))) < 2500
    # Each box overlaps only its neighbours, so its fate waits for all that come before it.
    chain = np.array([[10 + 3 * n, 10, 10, 10, 0.9 - n / 1000] for n in range(200)], np.float32)
    engine = FixedOutput(device, random.permutation(chain).T)
    assert len(assert_decodes_alike(engine, Selection((0.25,), 0.5))) == 100


def check_lanes_keep_frames_apart(device: Device) -> None:
    engine = FixedOutput(device, crowd(np.random.default_rng(4), 30, 4))
    selections = [Selection((threshold,), 0.5) for threshold in np.linspace(0.1, 0.9, 24)]

    def detect(number: int) -> Detections:
        # Frames grow and shapes change while other lanes are at work.
        image = np.zeros((40 + 20 * number, 64, 3), np.uint8)
        layout = letterbox((64, len(image)), (32 + number // 8 * 32,) * 2)
        return engine.detect(image, layout, selections[number], overlapped=True)[0]

    with ThreadPoolExecutor(8) as pool:
        for found, selection in zip(pool.map(detect, range(len(selections))), selections, strict=True):
            assert_same(found, decode(engine.output, OutputLayout.CHANNELS, selection))
    assert not engine.fallbacks, engine.fallbacks


CHECKS = [check for name, check in list(vars().items()) if name.startswith("check_")]


def device_checks(device: Device) -> Iterator[tuple[str, Callable[[], None]]]:
    """Each check by name, with frames that are uploaded, and with frames that are read in place."""
    for way, in_place in (("uploaded", False), ("read in place", True)):
        twin = copy.copy(device)
        twin.reads_in_place = in_place
        for check in CHECKS:
            yield f"{check.__name__} ({way})", partial(check, twin)
