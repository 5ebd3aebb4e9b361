"""A card that was open in a version 1 store, as an observation from which counting goes on."""

import json
import math

import cv2
import numpy as np

from ...core.arrays import Image
from ...core.detections import Detections
from ..tables import arrays_of
from .contrast import compress_contrast
from .homography import Warp
from .observation import CardPast, Observation

_MARGIN, _CELL = 128, 8  # of that version's raster of marks


def inherit(card: bytes, marks: bytes) -> tuple[int, Observation]:
    """From a card's two blobs of memory: its id there, and what its last photo showed."""
    (text, homography, landmarks, spots), (viewed, steps, levels, *_) = arrays_of(card), arrays_of(marks)
    facts, warp = json.loads(text.tobytes()), Warp(homography)
    spots = spots[(spots["settled"] | (spots["evidence"] > 0)) & (spots["event"] > 0)]
    raster: Image = np.zeros(np.multiply(viewed.shape, _CELL), np.uint8)
    raster.ravel()[np.cumsum(steps)] = levels
    size = raster.shape[1] - 2 * _MARGIN, raster.shape[0] - 2 * _MARGIN
    to_raster = warp.shifted(_MARGIN, _MARGIN).homography
    contrast = cv2.warpPerspective(raster, to_raster, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    landmarks = np.column_stack([warp.to_photo(landmarks + 0.5), landmarks[:, 2:]]).astype(np.float32)
    score = np.minimum(spots["votes"].sum(axis=1) / np.maximum(spots["sightings"], 1), 1).astype(np.float32)
    found = Detections(
        warp.boxes_to_photo(spots["box"]).astype(np.float32), score, spots["votes"].argmax(axis=1)
    )
    flags = [(name, "?") for name in ("settled", "final", "overdue")]
    inherited = np.zeros(len(spots), [("inherited", "i8"), ("since", "f8"), ("time", "f8"), *flags])
    inherited["settled"] = inherited["final"] = True
    inherited["inherited"], inherited["time"] = spots["event"], spots["time"]
    inherited["since"] = np.where(spots["undated"], np.nan, spots["time"])
    classes = tuple(facts["classes"])
    return facts["id"], Observation(
        0, facts["recent_times"][-1], facts["doubtful"], facts["series"], math.inf, "version 1", classes,
        (0.0,) * len(classes), size, found, landmarks, compress_contrast(contrast), facts["colourfulness"],
        CardPast(facts["first_time"]), inherited,
    )  # fmt: skip
