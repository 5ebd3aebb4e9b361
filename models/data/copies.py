"""Finds photos that are copies of one another: resized, recompressed, mirrored or turned."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from ...edge.capture.photo import photo_frame

SIDE = 32
MIN_CORRELATION = 0.98
BANDS = 4  # two hashes that differ in fewer bits than this agree on a whole band


def copy_groups(paths: Sequence[Path]) -> list[int]:
    """For each photo, the index of the first photo that it is a copy of, or its own.

    Only photos that share a band of their perceptual hash are compared, so the cost is near linear.
    """
    with ThreadPoolExecutor() as pool:
        thumbnails = np.array(list(pool.map(_thumbnail, paths)))
    group = np.arange(len(paths))
    buckets: dict[tuple[int, bytes], list[int]] = defaultdict(list)
    originals: dict[str, int] = {}
    for index, (path, thumbnail) in enumerate(zip(paths, thumbnails, strict=True)):
        matches = []
        if ".rf." in path.name:  # Roboflow names each augmented copy ORIGINAL.rf.HASH
            matches.append(originals.setdefault(path.name.rpartition(".rf.")[0], index))
        for view in (np.rot90(side, turns) for side in (thumbnail, thumbnail.T) for turns in range(4)):
            near = np.array(list({n for band in _bands(view) for n in buckets.get(band, ())}), np.int64)
            matches += near[np.tensordot(thumbnails[near], view) > MIN_CORRELATION].tolist()
        for joined in set(group[matches].tolist()):
            pair = joined, group[index]
            group[group == max(pair)] = min(pair)
        for band in _bands(thumbnail):
            buckets[band].append(index)
    return [int(first) for first in group]


def _thumbnail(path: Path) -> NDArray[np.float32]:
    """Grey, with zero mean and unit length."""
    pixels = cv2.cvtColor(photo_frame(path).picture.render((2 * SIDE, 2 * SIDE)), cv2.COLOR_BGR2GRAY)
    grey = cv2.resize(pixels, (SIDE, SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    grey -= grey.mean()
    grey /= np.linalg.norm(grey) + 1e-6
    return grey


def _bands(thumbnail: NDArray[np.float32]) -> list[tuple[int, bytes]]:
    signs = cv2.dct(np.ascontiguousarray(thumbnail))[:8, :8].reshape(BANDS, -1) > 0
    return [(number, band.tobytes()) for number, band in enumerate(signs)]
