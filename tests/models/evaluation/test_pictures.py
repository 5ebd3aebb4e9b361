"""The worse conditions and the heat maps, on pictures whose right answer is known."""

from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from shapes import write_photo
from torch import nn

from pestwatch.edge.detect.detector import Detector
from pestwatch.edge.detect.inputs import as_frame
from pestwatch.edge.model.description import Model
from pestwatch.edge.model.manifest import Manifest
from pestwatch.models.data.photos import LabelledPhoto
from pestwatch.models.evaluation.conditions import CONDITIONS, under
from pestwatch.models.evaluation.heat_maps import HeatMaps
from pestwatch.models.networks.head import Head
from pestwatch.models.torch_engine import TorchEngine


def black_square(folder, zoom=1, labels=("moth",)):
    image = np.full((120 * zoom, 200 * zoom, 3), 200, np.uint8)
    image[40 * zoom : 80 * zoom, 60 * zoom : 100 * zoom] = 0
    xyxy = np.array([[60, 40, 100, 80]], np.float32)[: len(labels)] * zoom
    return LabelledPhoto(write_photo(folder / f"{zoom}.png", image), 200 * zoom, 120 * zoom, xyxy, labels)


@pytest.mark.parametrize("labels", [("moth",), ()])
@pytest.mark.parametrize("condition", CONDITIONS)
def test_a_condition_is_repeatable_and_keeps_the_frame(tmp_path, condition, labels):
    photo = black_square(tmp_path, labels=labels)
    first, second = (under(condition, photo).image for _ in range(2))
    assert (first.shape, first.dtype) == ((120, 200, 3), np.uint8)
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("zoom", [1, 3])
def test_each_condition_has_its_stated_strength_at_any_resolution(tmp_path, zoom):
    photo = black_square(tmp_path, zoom)
    slope = -np.diff(under("blur", photo).image[60 * zoom, : 80 * zoom, 0].astype(float))
    assert np.sqrt(np.cov(np.arange(len(slope)), aweights=slope, ddof=0)) == pytest.approx(2 * zoom, rel=0.1)
    assert under("glare", photo).image[60 * zoom, 80 * zoom, 0] == round(0.85 * 255)
    background = under("low light", photo).image[: 40 * zoom]
    assert (background.mean(), background.std()) == pytest.approx((70, 5), rel=0.03)
    green = under("occlusion", photo).image[..., 1]
    assert (green == 120).sum() == 0.3 * (40 * zoom) ** 2
    assert (green == 0).sum() == 0.7 * (40 * zoom) ** 2


class RedFinder(nn.Module):
    """Its features are a cell's colours, and only red raises its score."""

    class RedHead(Head):
        def towers(self, level, features):
            return features.new_ones(1, 4, *features.shape[2:]), 10 * features[:, :1] - 7

    def __init__(self):
        super().__init__()
        self.head, self.gain = self.RedHead([8]), nn.Parameter(torch.ones(1))

    def forward(self, images):
        return self.head(F.avg_pool2d(images, 8) * self.gain)


@pytest.mark.parametrize("framing", [{"size": 160}, {"tile": 96}, {"tile": 64, "scale": 0.5}])
@pytest.mark.parametrize("red", [255, 100])
def test_heat_lies_on_what_raises_the_score_whole_or_in_tiles(framing, red):
    image = np.zeros((208, 320, 3), np.uint8)
    image[128:176, 224:272], image[32:80, 32:80] = (0, 0, red), (255, 255, 0)
    model, network, frame = Model(Path(), Manifest(("red",), **framing)), RedFinder(), as_frame(image)
    detector = Detector(model, TorchEngine(model, network))
    layout = detector.framing.layout(frame.size)
    heat, zoom = HeatMaps(detector, network).heat(frame, layout), layout.scaled[0] / 320
    assert heat.shape == layout.scaled[::-1]
    assert np.argwhere(heat > 0.6).mean(0) / zoom == pytest.approx((152, 248), abs=3)
    assert heat[round(56 * zoom), round(56 * zoom)] == 0
