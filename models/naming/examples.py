"""Examples from labelled photos. It needs no torch."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from ...edge.capture.photo import photo_frame
from ...edge.core.boxes import area, intersection, match
from ...edge.detect.detector import Detector
from ...edge.naming.examples import MOST_EXAMPLES, Examples
from ...edge.naming.features import cut, embed
from ...edge.naming.species import NONE_OF_THESE
from ..data.photos import LabelledPhoto

_SAME_INSECT_IOU = 0.2
_MOST_COVERED = 0.3  # a box that a label covers more of may be that insect's leg or wing


def examples_on(
    photos: Sequence[LabelledPhoto],
    detector: Detector,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Examples:
    """Each insect as labelled, and as the detector frames it. What else that finds is none of these."""
    species = sorted({label for photo in photos for label in photo.labels})
    enough, taken = MOST_EXAMPLES // max(len(species), 1), Counter[str]()
    parts = []
    for done, number in enumerate(np.random.default_rng(0).permutation(len(photos)), 1):
        photo = photos[number]
        if any(taken[name] < enough for name in photo.labels or [NONE_OF_THESE]):
            parts.append(part := _examples_of(photo, species, detector))
            taken.update(part.names[row] for row in part.first_rows)
        on_progress(done / len(photos))
    return Examples.join(parts).within_limits()


def _examples_of(photo: LabelledPhoto, species: list[str], detector: Detector) -> Examples:
    frame = photo_frame(photo.path)
    found = detector.detect(frame).xyxy
    rows, labelled = match(found, photo.xyxy, _SAME_INSECT_IOU)
    known = np.concatenate([photo.xyxy, photo.ignored])
    shared = area(intersection(found[:, None], known))
    is_apart = (shared <= _MOST_COVERED * np.minimum(area(found)[:, None], area(known))).all(axis=1)
    others = found[is_apart & ~np.isin(np.arange(len(found)), rows) & photo.exhaustive(species).all()]

    names = [*photo.labels, *[NONE_OF_THESE] * len(others)]
    insects = np.r_[np.arange(len(names)), labelled]
    features = embed(cut(frame.image, np.concatenate([photo.xyxy, others, found[rows]])))
    return Examples(features, tuple(names[insect] for insect in insects), insects, np.zeros_like(insects))
