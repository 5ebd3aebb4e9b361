"""The one path from a picture to its insects."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np

from ..capture.frame import Frame
from ..core.arrays import Floats, Image, Size
from ..core.boxes import area, centres
from ..core.detections import Detections
from ..core.resizing import scaled_size
from ..engines import Engine
from ..model.bundled import BUNDLED_VIDEO_MODEL
from ..model.decode import Selection
from ..model.description import Model
from ..model.layout import Layout
from .card import find_cards
from .doubles import one_box_an_insect
from .framing import Framing, Pixels
from .quality import picture_problem
from .scaling import Scales
from .seams import join_tiles
from .views import FAINTEST_SHARE, SECOND_SCALE, averaged, upside_down, weighed_by_size

_MOST_SCALES = 3


@dataclass(frozen=True)
class Finding:
    insects: Detections
    step: int | None = None
    """Of the scale that they were found at, for the source to keep."""


class Finder:
    """A model on an engine. `Detector` builds one from a user's settings, and streams sources through it."""

    model: Model
    framing: Framing
    selection: Selection
    engine: Engine
    _dimmest_median = 0
    _is_for_cards = False

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.manifest.classes

    def look(self, frame: Frame, held: int | None = None, overlapped: bool = False) -> Finding:
        """At one picture, on its own or from the step of scale that its source holds."""
        manifest = self.model.manifest
        overlapped |= self._is_for_cards  # no trap is in a hurry, and a second way to run takes 150 MB
        if self.framing.tile != "off" and (self.framing.adapts or manifest.card_only):
            return self._look_closely(frame, held, overlapped)
        layout = self.framing.layout(frame.size)
        image = self.framing.pixels(frame, layout)
        return Finding(self.insects(self.boxes(image, layout, overlapped), image, layout, frame.size))

    def shows_nothing(self, image: Image) -> bool:
        """Such a picture is not given to the model, which may see anything in it."""
        return bool(picture_problem(image, True, self._dimmest_median))

    def boxes(
        self, image: Image, layout: Layout, overlapped: bool = False, selection: Selection | None = None
    ) -> Detections:
        """In scaled pixels."""
        if self.shows_nothing(image):
            return Detections.empty()
        return join_tiles(self.engine.detect(image, layout, selection or self.selection, overlapped), layout)

    def boxes_from_planes(
        self, frame: Frame, layout: Layout, side: int, overlapped: bool
    ) -> tuple[Image, Detections] | None:
        """With a copy of that long side for the host. None if so small a copy leaves its quality in doubt."""
        small = frame.picture.render(scaled_size(frame.size, min(side / max(frame.size), 1)))
        if picture_problem(small, False, self._dimmest_median):
            return None
        return small, join_tiles(
            self.engine.detect(frame.picture, layout, self.selection, overlapped), layout
        )

    def insects(self, boxes: Detections, image: Image, layout: Layout, size: Size) -> Detections:
        """What every count starts from: in pixels of `size`, one box an insect, and none in the dark."""
        limits = np.array(size * 2, np.float32)
        xyxy = boxes.xyxy * (limits / np.array(layout.scaled * 2, np.float32))
        xyxy = np.minimum(np.maximum(xyxy, 0), limits)
        problem = "" if len(boxes) else picture_problem(image, False, self._dimmest_median)  # else it passed
        found = Detections(xyxy, boxes.score, boxes.class_id, boxes.truncated, self.classes, problem)
        found = found[area(xyxy) > 0]  # a box in the padding is no insect
        return found if self.selection.every_class else one_box_an_insect(found)

    def insects_in_video(self, boxes: Detections, image: Image, layout: Layout, size: Size) -> Detections:
        """The bundled network takes bright dust for gnats, so there a speck needs a higher score."""
        side = self.model.manifest.insect_side
        if side and self.model.path.stem == BUNDLED_VIDEO_MODEL.stem:
            boxes = self._passing(weighed_by_size(boxes, side))
        return self.insects(boxes, image, layout, size)

    def _passing(self, found: Detections) -> Detections:
        """Best first."""
        found = found[np.argsort(-found.score, kind="stable")]
        return found[found.score > np.array(self.selection.thresholds)[found.class_id]]

    def better_step(self, scales: Scales, step: int, insects: Detections, is_held: bool) -> int | None:
        """Going by the insects found at `step`; None if there are none to go by."""
        learnt_side, sides = self.model.manifest.insect_side, self._counted_sides(insects) * scales.at(step)
        return scales.better(step, sides, learnt_side, is_held) if learnt_side and len(sides) else None

    def _counted_sides(self, insects: Detections) -> Floats:
        """By the model's own thresholds, so that a lower one changes no scale."""
        thresholds = np.array(self.model.manifest.class_thresholds)
        return np.sqrt(area(insects.xyxy[insects.score > thresholds[insects.class_id]]))

    def _look_closely(self, frame: Frame, held: int | None, overlapped: bool) -> Finding:
        """At the card alone, and again at another scale if its insects prove too small or too large."""
        pixels, framing, manifest = Pixels(frame), self.framing, self.model.manifest
        overview = pixels.at(framing.photo_scales(frame.size, None).at(max(held or 0, 0)))
        cards = find_cards(overview) if manifest.card_only else None
        scales = framing.photo_scales(frame.size, cards.share if cards else None)
        faintest = FAINTEST_SHARE * min(manifest.class_thresholds)
        selection = self.selection
        if manifest.card_only:
            selection = replace(selection, thresholds=tuple(min(t, faintest) for t in selection.thresholds))

        def view(scale: float, turned: bool = False) -> Detections:
            image, corner, size = pixels.part(scale, cards.extent if cards else None)
            image, layout = cv2.flip(image, -1) if turned else image, framing.layout(size, scale)
            found = self.insects(self.boxes(image, layout, overlapped, selection), image, layout, size)
            found = upside_down(found, size) if turned else found
            found = found.with_boxes(found.xyxy + np.tile(corner, 2))
            return found[cards.hold(centres(found.xyxy) / frame.size)] if cards else found

        step, tried = held or 0, set[int]()
        while True:
            found = view(scales.at(step))
            tried.add(scales.nearest(step))
            better = self.better_step(scales, step, found, step == held)
            if better is None or scales.nearest(better) in tried or len(tried) == _MOST_SCALES:
                break
            step = better
        if better is None and held is None and cards is None and (far := scales.for_a_close_up) is not None:
            from_afar = view(scales.at(far))  # an insect that fills the photo is too large to be seen
            if len(self._counted_sides(from_afar)):
                found, step = from_afar, far
        if manifest.card_only and len(found):
            found = averaged(found, view(SECOND_SCALE * scales.at(step), True), faintest, selection.nms_iou)
            if len(sides := self._counted_sides(found)):
                found = weighed_by_size(found, float(np.median(sides)))
            found = self._passing(found)
        return Finding(found, held if better is None else step)
