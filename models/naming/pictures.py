"""What the feature network is trained on. Traps are all much alike, so most pictures are made to differ."""

from collections.abc import Sequence

import cv2
import numpy as np

from ...edge.capture.photo import read_photo
from ...edge.core.arrays import Image
from ...edge.core.boxes import centres, sides
from ...edge.naming.features import cut
from ...edge.naming.network import VIEW_SIDE
from ..data.photos import LabelledPhoto

_CONTEXT = 1.5  # times an insect's long side, so that it can be turned
_SCENES_A_SET, _TRIES_A_SCENE = 400, 6
_LARGE_INSECT = 100  # pixels; up to here, larger ones show more and are drawn more often
_KINDS = {"scene": 0.2, "insect": 0.25, "recoloured": 0.2, "pasted": 0.35}


class Pictures:
    """Each set gives an equal share. No label is used."""

    def __init__(self, sets: Sequence[Sequence[LabelledPhoto]], seed: int) -> None:
        self._random, chances = np.random.default_rng(seed), []
        self._insects: list[Image] = []
        self._scenes: list[Image] = []
        for photos in sets:
            for photo in photos:
                image, middles = read_photo(photo.path), centres(photo.xyxy)
                reach = _CONTEXT / 2 * sides(photo.xyxy).max(axis=1, keepdims=True)
                self._insects += map(np.copy, cut(image, np.hstack([middles - reach, middles + reach])))
                self._scenes += [self._scene(image) for _ in range(_SCENES_A_SET // len(photos) + 1)]
            lengths = np.concatenate([sides(photo.xyxy).max(axis=1) for photo in photos])
            areas = np.minimum(lengths, _LARGE_INSECT, dtype=float) ** 2
            chances.append(areas / areas.sum() / len(sets))
        self._chances = np.concatenate(chances)

    def draw(self) -> Image:
        random = self._random
        if (kind := random.choice(list(_KINDS), p=list(_KINDS.values()))) == "scene":
            return self._background()
        insect = self._turned(self._insects[random.choice(len(self._insects), p=self._chances)])
        if kind != "pasted":
            return insect if kind == "insect" else self._recoloured(insect)
        rim = np.median(np.concatenate([insect[0], insect[-1], insect[:, 0], insect[:, -1]]), axis=0)
        contrast = np.linalg.norm(insect - rim, axis=2)
        matte = np.clip(3 * contrast / (np.percentile(contrast, 97) + 1) - 0.6, 0, 1).astype(np.float32)
        patterned = cv2.addWeighted(self._recoloured(insect), 0.75, self._background(), 0.25, 0)
        return cv2.blendLinear(patterned, self._background(), matte, 1 - matte)

    def _scene(self, photo: Image) -> Image:
        """The busiest of a few squares: soil, print, a hand or a trap's rim, and seldom bare card."""
        size = np.array(photo.shape[1::-1])
        lengths = self._random.uniform(0.1, 0.5, (_TRIES_A_SCENE, 1)) * size.min()
        corners = self._random.random((_TRIES_A_SCENE, 2)) * (size - lengths)
        squares = cut(photo, np.hstack([corners, corners + lengths]))
        shrunk = (cv2.resize(each, (round(_CONTEXT * VIEW_SIDE),) * 2) for each in squares)
        return max(shrunk, key=lambda each: cv2.norm(cv2.Laplacian(each, cv2.CV_16S)))

    def _background(self) -> Image:
        return self._recoloured(self._turned(self._scenes[self._random.integers(len(self._scenes))]))

    def _turned(self, crop: Image) -> Image:
        middle = np.array(crop.shape[1::-1]) / 2
        zoom = _CONTEXT * VIEW_SIDE / max(crop.shape[:2]) * self._random.uniform(0.75, 1.4)
        warp = cv2.getRotationMatrix2D(middle.tolist(), self._random.uniform(0, 360), zoom)
        warp[:, 2] += self._random.normal(VIEW_SIDE / 2, 5, 2) - middle
        return cv2.warpAffine(crop, warp, (VIEW_SIDE,) * 2, None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT)

    def _recoloured(self, image: Image) -> Image:
        """Its channels are mixed at random, and one time in three inverted."""
        random, (mean, deviation) = self._random, cv2.meanStdDev(image)
        mix = np.eye(3)[random.permutation(3)] + random.normal(0, 0.3, (3, 3))
        mix *= random.uniform(25, 60) / (deviation.mean() + 5) * random.choice([1, 1, -1])
        offset = random.normal(random.uniform(70, 170), 30, (3, 1)) - mix @ mean
        return cv2.transform(image, np.hstack([mix, offset]))
