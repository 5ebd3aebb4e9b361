"""A detector's boxes and the true ones, photo by photo."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...edge.capture.frame import Frame, Gap
from ...edge.capture.photo import photo_frame
from ...edge.core.detections import Detections
from ...edge.core.errors import PestwatchError
from ...edge.detect.detector import Detector
from ..data.photos import LabelledPhoto
from .matching import MIN_IOU, claims

LOWEST_SCORE = 0.001
LOWEST_NAMED_SCORE = 0.05  # each box then costs a pass through the naming network
USUAL_CAP = 300

Reader = Callable[[LabelledPhoto], Frame]


def as_taken(photo: LabelledPhoto) -> Frame:
    return photo_frame(photo.path)


def true_boxes(photos: Sequence[LabelledPhoto], classes: Sequence[str]) -> list[Detections]:
    """The labels in a model's numbering, matched by name. To a one-class model, every label is its class."""
    if len(classes) == 1:
        photos = [replace(photo, labels=(classes[0],) * len(photo.labels)) for photo in photos]
    if unknown := {label for photo in photos for label in photo.labels} - set(classes):
        raise PestwatchError(
            f"the model has no class '{min(unknown)}'; use its names in the data: {', '.join(classes)}"
        )
    return [Detections(p.xyxy, np.ones(len(p.xyxy), np.float32), p.class_ids(classes)) for p in photos]


def unnamed_class(detector: Detector, photos: Sequence[LabelledPhoto]) -> str | None:
    """With taught names, a one-class model's own class means "none of these", unless the labels use it."""
    own, *others = detector.model.manifest.classes
    is_labelled = any(own in photo.labels for photo in photos)
    return own if len(detector.classes) > 1 and not others and not is_labelled else None


def detect_all(
    detector: Detector,
    photos: Sequence[LabelledPhoto],
    on_photo: Callable[[], None] = lambda: None,
    read: Reader = as_taken,
    min_iou: float = MIN_IOU,
) -> Iterator[Detections]:
    """Without the boxes that the labels can call neither right nor wrong."""
    unnamed = unnamed_class(detector, photos)
    for result, photo in zip(detector.stream(map(read, photos)), photos, strict=True):
        if isinstance(result, Gap):
            raise PestwatchError(result.reason)
        on_photo()
        found = result.detections
        yield _unexcused(photo, found[found.class_id > 0] if unnamed else found, detector.classes, min_iou)


def candidates(
    detector: Detector,
    photos: Sequence[LabelledPhoto],
    on_photo: Callable[[], None] = lambda: None,
    read: Reader = as_taken,
) -> list[Detections]:
    """Boxes down to a very low score, best first, for mAP. A crowded set raises the usual cap on them."""
    eager = copy.copy(detector)
    lowest = LOWEST_NAMED_SCORE if detector.namer else LOWEST_SCORE
    thresholds = (lowest,) * len(detector.selection.thresholds)
    eager.selection = replace(detector.selection, thresholds=thresholds, every_class=not detector.namer)
    cap = max(USUAL_CAP, 3 * max(len(photo.labels) for photo in photos))
    every = detect_all(eager, photos, on_photo, read)
    return [found[np.argsort(-found.score, kind="stable")[:cap]] for found in every]


def _unexcused(photo: LabelledPhoto, found: Detections, classes: Sequence[str], min_iou: float) -> Detections:
    if photo.only_boxed is None and not len(photo.ignored):
        return found
    excused = photo.excuses(found.xyxy, [classes[number] for number in found.class_id])
    return found[~excused | (claims(true_boxes([photo], classes)[0], found, min_iou) >= 0)]
