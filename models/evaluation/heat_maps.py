"""Grad-CAM (Selvaraju et al.) on the maps that feed a network's head: where it sees what it finds."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from ...edge.capture.frame import Frame
from ...edge.core.arrays import Floats, Image
from ...edge.core.files import atomic_path
from ...edge.core.resizing import resize
from ...edge.detect.detector import Detector
from ...edge.model.layout import Layout, inputs
from ..architectures import deployed
from ..data.photos import LabelledPhoto
from ..networks.head import head_of
from ..torch_engine import as_network_input
from .gallery import jpeg, shown
from .predictions import as_taken

_STRONGEST_TINT = 0.6


class HeatMaps:
    """`network` is the detector's own, which gives the framing and the thresholds."""

    def __init__(self, detector: Detector, network: nn.Module) -> None:
        self._network = deployed(network)
        self._head, self._framing = head_of(self._network), detector.framing
        self._thresholds = torch.tensor(detector.selection.thresholds)[:, None, None]

    def write(self, photo: LabelledPhoto, path: Path) -> None:
        """The photo, tinted from blue, where the heat is nil, to red, at this photo's highest."""
        frame = as_taken(photo)
        image = shown(frame.image)
        heat = self.heat(frame, self._framing.labelled_layout(frame.size, photo.xyxy))
        levels = cv2.resize((255 * heat).astype(np.uint8), (image.shape[1], image.shape[0]))
        colours = cv2.applyColorMap(levels, cv2.COLORMAP_JET)
        tint = _STRONGEST_TINT * (0.5 + levels.astype(np.float32) / 510)
        with atomic_path(path) as partial:
            partial.write_bytes(jpeg(cv2.blendLinear(colours, image, tint, 1 - tint)))

    def heat(self, frame: Frame, layout: Layout) -> Floats:
        """From 0 to 1, over the scaled frame. All tiles share the channels' weights, so no seam shows."""
        image = resize(self._framing.pixels(frame, layout), layout.scaled)
        tiles = [self._features(tile) for tile in inputs(image, layout)]
        gradients = zip(*(self._gradients(features) for features in tiles), strict=True)
        weights = [torch.stack(level).sum(0) for level in gradients]
        (width, height), heat = layout.shape, np.zeros(layout.scaled[::-1], np.float32)
        for (x, y), features in zip(layout.origins, tiles, strict=True):
            levels = ((w * f).sum(1)[0].relu().numpy() for w, f in zip(weights, features, strict=True))
            tile = np.sum([cv2.resize(level, layout.shape) for level in levels], 0)
            part = heat[max(y, 0) : y + height, max(x, 0) : x + width]
            np.maximum(part, tile[max(-y, 0) :, max(-x, 0) :][: part.shape[0], : part.shape[1]], out=part)
        return heat / (float(heat.max()) or 1)

    def _features(self, tile: Image) -> list[Tensor]:
        features: list[Tensor] = []
        with self._head.register_forward_pre_hook(lambda _head, given: features.extend(given)):
            self._network(as_network_input(torch.from_numpy(tile)[None]))
        return features

    def _gradients(self, features: list[Tensor]) -> Iterator[Tensor]:
        """By level and channel, of the logits that pass their threshold, or else of the best one.

        Each is weighed by its score, so that an empty tile's best cell counts for little.
        """
        leaves = [level.detach().requires_grad_() for level in features]
        logits = [self._head.towers(number, level)[1] for number, level in enumerate(leaves)]
        scores = [level.detach().sigmoid() for level in logits]
        floor = self._thresholds.clamp(max=max(float(level.max()) for level in scores))
        shares = [level * (level >= floor) for level in scores]
        return (each.sum((2, 3), keepdim=True) for each in torch.autograd.grad(logits, leaves, shares))
