"""Videos made from a real card's photo, so that a benchmark's frames hold real insects."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from ..edge.core.arrays import Boxes, Image, Size
from ..edge.core.files import atomic_path

FULL_HD = (1920, 1080)
_FPS = 30


def sweep_origin(photo: Size, number: int) -> tuple[int, int]:
    """Where a moving camera's frame lies on the photo. It circles, about 10 pixels a frame."""
    spare = np.subtract(photo, FULL_HD)
    x, y = (spare * (0.5 + 0.5 * np.array([np.cos(number / 40), np.sin(number / 40)]))).astype(int).tolist()
    return x, y


def moving_camera(photo: Image, frames: int) -> Iterator[Image]:
    for number in range(frames):
        x, y = sweep_origin((photo.shape[1], photo.shape[0]), number)
        yield photo[y : y + FULL_HD[1], x : x + FULL_HD[0]]


def fixed_camera(photo: Image, walker: Boxes, frames: int) -> Iterator[Image]:
    """With sensor noise, and a copy of the insect in the box `walker` that walks one second in three."""
    scene = next(moving_camera(photo, 1))
    left, top, right, bottom = walker.astype(int).tolist()
    insect = photo[top:bottom, left:right].astype(np.float32)
    passes = np.minimum(insect / np.percentile(insect, 75, axis=(0, 1)).clip(1), 1)
    cv2.setRNGSeed(0)
    steps, noise = 0, np.empty(scene.shape, np.int16)
    for number in range(frames):
        steps += number // _FPS % 3 == 1
        x, y = round(900 + 500 * np.cos(steps / 100)), round(480 + 300 * np.sin(steps / 60))
        image = scene.copy()
        under = image[y : y + len(passes), x : x + passes.shape[1]]
        under[:] = under * passes
        cv2.randn(noise.reshape(len(noise), -1), np.zeros(1), np.full(1, 3.0))
        yield cv2.add(image, noise, dtype=cv2.CV_8U)


def write_h264(path: Path, images: Iterable[Image]) -> Path:
    """At x264's default quality. A file that is there already is kept."""
    if not path.exists():
        with atomic_path(path) as partial, av.open(str(partial), "w") as container:
            stream = container.add_stream("libx264", rate=_FPS, options={"preset": "veryfast"})
            for number, image in enumerate(images):
                if not number:
                    stream.height, stream.width = image.shape[:2]
                container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "bgr24")))
            container.mux(stream.encode())
    return path
