from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from shapes import shapes_set, write_yaml, write_yolo

from pestwatch.edge.core.errors import PestwatchError
from pestwatch.models.data.dataset import load_dataset
from pestwatch.models.data.photos import LabelledPhoto
from pestwatch.models.training import scaled_photos
from pestwatch.models.training.augmentation import Sample, recolour, warp
from pestwatch.models.training.batches import Order, batches, shuffled_parts
from pestwatch.models.training.framing import plan_framing
from pestwatch.models.training.photo_sampler import PhotoSampler
from pestwatch.models.training.recipe import Augmentation, Recipe


def sampler_for(data, manifest=None, cache_gigabytes=1, **augmentation):
    recipe = Recipe(
        architecture="yolo11n",
        size=64,
        augmentation={"hsv": (0, 0, 0), **augmentation},
        manifest=manifest or {},
        cache_gigabytes=cache_gigabytes,
    )
    dataset = load_dataset(data)
    recipe, planned = plan_framing(recipe, dataset.photos("train"), dataset.classes)
    return PhotoSampler(dataset.photos("train"), planned, recipe), planned


def draws(sampler, count=60, progress=0):
    return [sampler.sample(n % len(sampler), np.random.default_rng(n), progress) for n in range(count)]


@pytest.mark.parametrize(
    ("photos", "tile"), [({"size": (96, 72), "sides": (20, 40)}, "off"), ({"size": (320, 200)}, 64)]
)
def test_boxes_follow_the_pixels(photos, tile, tmp_path):
    sampler, manifest = sampler_for(shapes_set(tmp_path, **photos), flip_vertical=0.5, mosaic=0.7)
    assert manifest.tile == tile
    samples = draws(sampler)
    assert sum(len(sample.xyxy) for sample in samples) > 40
    for image, xyxy, class_id, *_ in samples:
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
        return max(len(set(s.class_id)) for s in draws(sampler_for(data, **settings)[0], progress=progress))

    assert kinds() == kinds(together=[["red", "blue"]]) == 2
    assert kinds(together=[["red"]]) == kinds(progress=0.95) == 1
    with pytest.raises(PestwatchError, match="names 'green'"):
        kinds(together=[["green"]])


def test_a_mosaic_with_overlapping_boxes_is_drawn_again(tmp_path):
    data = one_class_photos(
        tmp_path, lambda n: [(0, 2, 2, 62, 62)] if n else [(1, 2, 2, 62, 62), (1, 3, 2, 62, 62)]
    )

    def crowded_photo_joins(**settings):
        sampler = sampler_for(data, **settings)[0]
        return any(1 in sampler.sample(1, np.random.default_rng(n), 0).class_id for n in range(40))

    assert crowded_photo_joins() and not crowded_photo_joins(max_overlap=0.7)


def test_tiny_insects_train_on_crops_and_the_manifest_says_so(tmp_path):
    data = shapes_set(tmp_path, 2, 1, size=(640, 256), sides=(40, 41))
    sampler, manifest = sampler_for(data)
    assert (manifest.tile, manifest.scale, len(sampler)) == (64, 0.5, 20)
    assert sampler_for(data, {"tile": False})[1].tile == "off"
    assert len(sampler_for(data, {"long_side": 160})[0]) == 6


def test_batches_do_not_depend_on_workers_or_the_cache(tmp_path):
    data, orders = shapes_set(tmp_path), [Order([0, 3], [7, n], 0) for n in range(2)]
    cached, uncached = (
        list(batches(sampler_for(data, cache_gigabytes=size)[0], iter(orders), workers, torch.device("cpu")))
        for size, workers in ((1, 0), (0, 1))
    )
    torch.testing.assert_close(cached, uncached)
    assert not torch.equal(cached[0].images, cached[1].images)


@pytest.mark.parametrize("together", [None, [["red", "blue"]]])
def test_past_the_cache_an_epoch_decodes_each_photo_once(together, tmp_path, monkeypatch):
    data, decoded = shapes_set(tmp_path, 24, 1, size=(320, 200)), []
    read = scaled_photos.photo_frame
    monkeypatch.setattr(scaled_photos, "photo_frame", lambda path: decoded.append(path) or read(path))
    sampler, _ = sampler_for(data, {"scale": 1}, cache_gigabytes=8.5 * 320 * 200 * 3e-9, together=together)
    rng, parts = np.random.default_rng(0), []
    for part in shuffled_parts(sampler, rng):
        parts.append(part)
        for index in part[:40]:
            sampler.sample(index, rng, 0)
    assert len(parts) == 3 and sorted(np.concatenate(parts)) == list(range(24 * 16))
    assert len(decoded) == len(set(decoded)) == 24


@pytest.mark.parametrize(("photo", "insect", "expected"), [
    ((3456, 2592), 40, (256, "auto", 0.5)),  # a card: small crops, at the scale of 20-pixel insects
    ((1500, 1500), 6, (256, "auto", 2)),  # specks are enlarged
    ((416, 416), 130, (416, "off", 1)),  # close-ups are not
    ((320, 240), 12, (544, "off", 1)),
    ((4000, 3000), 900, (640, "off", 1)),
])  # fmt: skip
def test_the_size_suits_the_photos_unless_it_is_given(photo, insect, expected):
    photos = [LabelledPhoto(Path("a.jpg"), *photo, np.array([[0, 0, insect, insect]], np.float32), ("a",))]
    recipe, manifest = plan_framing(Recipe(architecture="ranger"), photos, ["a"])
    assert (recipe.size, manifest.tile, manifest.scale) == expected
    assert plan_framing(Recipe(architecture="ranger", size=640), photos, ["a"])[0].size == 640
    with_attention = plan_framing(Recipe(architecture="yolo11n"), photos, ["a"])[1]
    assert with_attention.tile == (recipe.size if manifest.tile == "auto" else "off")


def test_crops_are_large_enough_for_the_largest_insects():
    xyxy = np.array([[0, 0, 20, 20]] * 20 + [[0, 0, 160, 90]] * 2, np.float32)
    photos = [LabelledPhoto(Path("a.jpg"), 3000, 2000, xyxy, ("a",) * 22)]
    assert plan_framing(Recipe(architecture="ranger"), photos, ["a"])[0].size == 416


@pytest.mark.parametrize("classes", ["rare", ["blue"]])
def test_photos_of_rare_classes_come_again_flipped(classes, tmp_path):
    for number in range(6):
        image = np.zeros((48, 64, 3), np.uint8)
        image[4:24, 8:32] = 255
        write_yolo(tmp_path / "train", str(number), image, [(int(number > 3), 8, 4, 32, 24)])
    data = write_yaml(tmp_path, val="train/images")
    still = {"mosaic": 0, "scale": (1, 1), "translate": 0, "flip_horizontal": 0}
    samples = draws(sampler_for(data, flip_oversample=classes, **still)[0], count=9)
    assert [int(sample.class_id[0]) for sample in samples] == [0, 0, 0, 0, 1, 1, 1, 1, 0]
    boxes = [sample.xyxy[0].round().astype(int).tolist() for sample in samples[5:8]]
    assert boxes == [[8, 12, 32, 32], [8, 32, 32, 52], [32, 12, 56, 32]]
    for sample, (left, top, right, bottom) in zip(samples[5:8], boxes, strict=True):
        assert (sample.image[top:bottom, left:right] == 255).all()
    with pytest.raises(PestwatchError, match="flip_oversample names 'green'"):
        sampler_for(data, flip_oversample=["green"])


@pytest.mark.parametrize("size", [(96, 72), (320, 200)])
def test_ignored_regions_follow_the_pixels(size, tmp_path):
    dataset = load_dataset(shapes_set(tmp_path, size=size, sides=(20, 40)))
    photos = [photo.ignoring(["blue"]) for photo in dataset.photos("train")]
    photos[::2] = [replace(photo, only_boxed=frozenset(["red"])) for photo in photos[::2]]
    settings = {"hsv": (0, 0, 0), "degrees": 20, "mosaic": 0.5, "flip_oversample": ["red"]}
    recipe, manifest = plan_framing(
        Recipe(architecture="ranger", size=64, augmentation=settings), photos, dataset.classes
    )
    kinds, blue_pixels = set(), 0
    for sample in draws(PhotoSampler(photos, manifest, recipe)):
        blue = sample.image[..., 0].astype(int) - sample.image[..., 2] > 150
        blue_pixels += blue.sum()
        for left, top, right, bottom in sample.ignored[sample.unboxed.all(1)]:
            blue[int(top) : int(bottom) + 1, int(left) : int(right) + 1] = False
        assert not blue.any()
        kinds |= set(map(tuple, sample.unboxed.tolist()))
    assert blue_pixels > 1000 and kinds == {(True, True), (False, True)}
