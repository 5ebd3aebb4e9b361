"""Drawing, for Python programs."""

from ..core.arrays import Image
from ..core.detections import Detections
from ..detect.inputs import AnyImage, as_frame
from ..output.drawing import annotate


def draw(image: AnyImage, found: Detections) -> Image:
    """A BGR copy of the image, with the boxes and a legend of counts."""
    return annotate(as_frame(image).image, found, found.classes)
