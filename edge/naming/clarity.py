"""Which of an insect's sightings names it: the clearest. To weigh one costs a hundredth of embedding it."""

import cv2
import numpy as np

from ..core.arrays import Boxes, Floats, Image
from .features import cut

CLEARER = 1.2
"""A sighting must beat the best so far by this factor, so that few do."""
SECONDS_APART = 0.25
"""Between the frames of a video that are weighed. Those in between show much the same."""

_THUMBNAIL = (32, 32)


def clarities(image: Image, xyxy: Boxes) -> Floats:
    """The strength of each box's edges, which blur and poor light weaken. 0 if the picture's edge cuts it."""
    thumbnails = (cv2.resize(crop, _THUMBNAIL, interpolation=cv2.INTER_AREA) for crop in cut(image, xyxy))
    edges = [cv2.norm(cv2.Laplacian(each, cv2.CV_16S, ksize=3)) for each in thumbnails]
    is_whole = (xyxy[:, :2] >= 1) & (xyxy[:, 2:] <= np.subtract(image.shape[1::-1], 1))
    return np.where(is_whole.all(axis=1), edges, 0)
