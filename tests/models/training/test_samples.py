import numpy as np
import pytest
import torch
from shapes import shapes_set, write_yaml, write_yolo

from pestwatch.edge.core.errors import PestwatchError
from pestwatch.models.data.dataset import load_dataset
from pestwatch.models.training.augmentation import Sample, recolour, warp
from pestwatch.models.training.framing import plan_manifest
from pestwatch.models.training.photo_source import PhotoSource
from pestwatch.models.training.recipe import Augmentation, Recipe
from pestwatch.models.training.sources import Order, batches


def source_for(data, manifest=None, cache_gigabytes=1, **augmentation):
    recipe = Recipe(
        architecture="yolo11n",
        size=64,
        augmentation={"hsv": (0, 0, 0), **augmentation},
        manifest=manifest or {},
        cache_gigabytes=cache_gigabytes,
    )
    dataset = load_dataset(data)
    planned = plan_manifest(recipe, dataset.photos("train"), dataset.classes)
    return PhotoSource(dataset.photos("train"), planned, recipe), planned


def draws(source, count=60, progress=0):
    return [source.sample(n % len(source), np.random.default_rng(n), progress) for n in range(count)]


@pytest.mark.parametrize(
    ("photos", "tile"), [({"size": (96, 72), "sides": (20, 40)}, "off"), ({"size": (320, 200)}, 64)]
)
def test_boxes_follow_the_pixels(photos, tile, tmp_path):
    source, manifest = source_for(shapes_set(tmp_path, **photos), flip_vertical=0.5, mosaic=0.7)
    assert manifest.tile == tile
    samples = draws(source)
    assert sum(len(sample.xyxy) for sample in samples) > 40
    for image, xyxy, class_id in samples:
        assert image.shape == (64, 64, 3)
        redness = image[..., 2].astype(int) - image[..., 0]
        for (left, top, right, bottom), kind in zip(xyxy, class_id, strict=True):
            inside = redness[int(top + 1.5) : int(bottom - 0.5), int(left + 1.5) : int(right - 0.5)]
            assert (inside * (1 - 2 * kind) > 100).all()


@pytest.mark.parametrize("seed", range(8))
def test_a_turned_box_holds_the_turned_object_tightly(seed):
    image = np.full((100, 120, 3), 114, np.uint8)
    image[40:60, 45:80] = 254
    sample = Sample(image, np.array([[45, 40, 80, 60]], np.float32), np.array([0]))
    moved = warp(sample, 128, Augmentation(degrees=40, flip_vertical=0.5), np.random.default_rng(seed))
    weight = moved.image[..., 0] - 114.0
    rows, columns = np.nonzero(weight > 70)
    np.testing.assert_allclose(
        moved.xyxy[0], [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=1.6
    )
    centre = [np.average(np.arange(128) + 0.5, weights=weight.sum(axis)) for axis in (0, 1)]
    np.testing.assert_allclose(moved.xyxy.reshape(2, 2).mean(0), centre, atol=0.06)


def test_recolouring_changes_brightness_within_its_bounds():
    sample = Sample(np.full((2, 2, 3), (20, 60, 100), np.uint8), np.zeros((0, 4)), np.zeros(0))
    values = [recolour(sample, (0.015, 0.7, 0.4), np.random.default_rng(n)).image.max() for n in range(100)]
    assert 60 <= min(values) < 65 and 135 < max(values) <= 140


def one_class_photos(folder, boxes):
    for number in range(6):
        write_yolo(folder / "train", str(number), np.zeros((64, 64, 3), np.uint8), boxes(number))
    return write_yaml(folder, val="train/images")


def test_only_classes_listed_together_share_a_mosaic(tmp_path):
    data = one_class_photos(tmp_path, lambda number: [(number % 2, 2, 2, 62, 62)])

    def kinds(progress=0, **settings):
        return max(len(set(s.class_id)) for s in draws(source_for(data, **settings)[0], progress=progress))

    assert kinds() == kinds(together=[["red", "blue"]]) == 2
    assert kinds(together=[["red"]]) == kinds(progress=0.95) == 1
    with pytest.raises(PestwatchError, match="names 'green'"):
        kinds(together=[["green"]])


def test_a_mosaic_with_overlapping_boxes_is_drawn_again(tmp_path):
    data = one_class_photos(
        tmp_path, lambda n: [(0, 2, 2, 62, 62)] if n else [(1, 2, 2, 62, 62), (1, 3, 2, 62, 62)]
    )

    def crowded_photo_joins(**settings):
        source = source_for(data, **settings)[0]
        return any(1 in source.sample(1, np.random.default_rng(n), 0).class_id for n in range(40))

    assert crowded_photo_joins() and not crowded_photo_joins(max_overlap=0.7)


def test_tiny_insects_train_on_crops_and_the_manifest_says_so(tmp_path):
    data = shapes_set(tmp_path, 2, 1, size=(640, 256), sides=(40, 41))
    source, manifest = source_for(data)
    assert (manifest.tile, manifest.scale, len(source)) == (64, 0.5, 20)
    assert source_for(data, {"tile": False})[1].tile == "off"
    assert len(source_for(data, {"long_side": 160})[0]) == 6


def test_batches_do_not_depend_on_workers_or_the_cache(tmp_path):
    data, orders = shapes_set(tmp_path), [Order([0, 3], [7, n], 0) for n in range(2)]
    cached, uncached = (
        list(batches(source_for(data, cache_gigabytes=size)[0], iter(orders), workers, torch.device("cpu")))
        for size, workers in ((1, 0), (0, 1))
    )
    torch.testing.assert_close(cached, uncached)
    assert not torch.equal(cached[0].images, cached[1].images)
