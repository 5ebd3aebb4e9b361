"""What an engine checks on its own GPU before it first takes a quick way. Each raises if that is wrong."""

from collections.abc import Callable

import cv2
import numpy as np

from ...capture.planes import Planes
from ...core.arrays import Size
from ...core.detections import Detections
from ...core.errors import PestwatchError
from ...core.resizing import resize
from ...model.decode import Selection, decode, scored_boxes
from ...model.description import Model
from ..drift import LIMITS, Drift, drawn_card, measure_drift
from .device import Device
from .lane import Input, Lane, Program
from .staging import Cutter, Stages, reads_in_place

CHECKED_SHAPE = (256, 192)

_CANDIDATES = 100
_SHIFT = 3  # pixels from one input of the batch to the next


def check_drift(drift: Drift, limit: Drift, reference: str) -> None:
    if not drift.is_within(limit):
        raise PestwatchError(f"its output differs from that of {reference} ({drift})")


def check_planes(device: Device) -> None:
    """The kernel's colours, from I420 and from NV12, against OpenCV's."""
    size, scaled = (96, 64), (70, 50)
    i420 = cv2.cvtColor(
        np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8), cv2.COLOR_BGR2YUV_I420
    )
    expected = resize(cv2.cvtColor(i420, cv2.COLOR_YUV2BGR_I420), scaled)
    u, v = i420[64:].reshape(2, 32, 48)
    for chroma in ((u, v), (np.dstack([u, v]).reshape(32, 96),)):
        image = Cutter(device, Planes(size, i420[:64], chroma), scaled, reads_in_place(device)).image()
        if (levels := cv2.norm(image, expected, cv2.NORM_INF)) > 2:
            raise PestwatchError(f"its colours differ from the CPU's by {levels:.0f} levels")


def check_batch(
    model: Model, stages: Stages, lane: Lane, program_for: Callable[[int], Program], shape: Size, batch: int
) -> None:
    """The first and last inputs of a batch against the same inputs alone."""
    layout, size = model.output_layout, (shape[0] + _SHIFT * batch, shape[1])
    card, slots = drawn_card(size), (0, batch - 1)

    def run(count: int, first: int, threshold: float = 1.0) -> tuple[list[Detections], Selection]:
        selection = Selection((threshold,) * len(model.manifest.classes), model.manifest.nms_iou)
        stage = stages.filled(card, size, selection)
        stage.upload(lane.stream)
        inputs = [Input(stage.source, (_SHIFT * (first + slot), 0), selection) for slot in range(count)]
        found = lane.run(program_for(count), inputs)
        stages.give_back(stage)
        return found, selection

    alone = []
    for slot in slots:
        run(1, slot)
        alone.append(program_for(1).binding.read_output())
    # Rounding moves a touchy network's scores far, but not nearly as far as another picture does.
    limit, contrast = LIMITS[model.manifest.precision], measure_drift(alone[0], alone[1], layout)
    limit = Drift(max(limit.score, contrast.score / 3), limit.box)
    # Low enough to give the kernels boxes, whatever the model makes of the card.
    threshold = float(np.sort(scored_boxes(alone[0], layout)[1].max(axis=1))[-_CANDIDATES:][0])
    found, selection = run(batch, 0, threshold)
    for slot, expected in zip(slots, alone, strict=True):
        output = program_for(batch).binding.read_output(slot)
        check_drift(measure_drift(expected, output, layout), limit, "one input alone")
        if abs(len(found[slot]) - len(decode(output, layout, selection, shape))) > 1:  # one may be a near-tie
            raise PestwatchError("its kernels keep other boxes than the CPU")
