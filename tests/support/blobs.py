"""A detector with no network. It boxes dark patches, and like a network misses those that are too small."""

from pathlib import Path

import cv2
import numpy as np

from pestwatch.edge import Detector
from pestwatch.edge.core.detections import Detections
from pestwatch.edge.engines import Engine
from pestwatch.edge.model.description import Model
from pestwatch.edge.model.layout import inputs
from pestwatch.edge.model.manifest import Manifest


class BlobEngine(Engine):
    name = "blobs"
    lanes = 2

    def __init__(self, model, sides, score):
        super().__init__(model)
        self.sides, self.score, self.scaled = sides, score, []

    def detect(self, image, layout, selection, overlapped=False):
        self.scaled.append(layout.scaled)
        return [self._boxes(tile) for tile in inputs(image, layout)]

    def _boxes(self, tile):
        stats = cv2.connectedComponentsWithStats((tile[..., 1] < 70).astype(np.uint8))[2][1:, :4]
        stats = stats[(stats[:, 2:].min(1) >= self.sides[0]) & (stats[:, 2:].max(1) <= self.sides[1])]
        xyxy = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:]]).astype(np.float32)
        return Detections(xyxy, np.full(len(xyxy), self.score, np.float32), np.zeros(len(xyxy), np.int64))


def blob_detector(sides=(9, 110), score=0.9, **settings):
    manifest = Manifest(("blob",), tile="auto", long_side=1280, insect_side=26, card_only=True, context=64)
    model = Model(Path("blobs.onnx"), manifest)
    return Detector(model, BlobEngine(model, sides, score), **settings)


def board(size, sides, colour=(40, 215, 235)):
    """A dark square of each side, in rows."""
    image = np.full((size[1], size[0], 3), colour, np.uint8)
    columns = int(np.ceil(np.sqrt(max(len(sides), 1))))
    for number, side in enumerate(sides):
        x, y = ((np.array(divmod(number, columns)) + 0.4) * size / columns).astype(int)
        image[y : y + side, x : x + side] = 10
    return image
