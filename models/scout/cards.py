"""Endless training pictures of sticky cards, made from a few labelled photos."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from ...edge.core.arrays import Floats, Image
from ...edge.core.boxes import area, centres, intersection, sides
from ...edge.model.manifest import Manifest
from ..data.photos import LabelledPhoto
from ..training.augmentation import Sample
from ..training.photo_source import ScaledPhotos
from ..training.recipe import Recipe
from . import clutter
from .cutouts import Cutout, cut_out, paste

# Each kind of clutter, and how often it is drawn.
_UNDER_INSECTS = (
    (clutter.handwriting, 0.3),
    (clutter.print_marks, 0.04),
    (clutter.grid, 0.08),
    (clutter.specks, 0.2),
)
_OVER_INSECTS = ((clutter.droplets, 0.08), (clutter.glare, 0.06))
_OTHER_CARDS = (
    (225, 130, 40),
    (235, 170, 90),
    (235, 235, 235),
    (200, 215, 220),
    (30, 215, 245),
    (60, 190, 235),
)
_SAMPLES_AN_EPOCH = 3200
_SETTLING_FROM = 0.6  # of the run; from then on, samples are nearer to the real photos
_MIN_VISIBLE = 0.6  # of a box; the labels leave out most insects that the photo's edge cuts


class CardSource:
    """Cuts a piece of a real card, pastes insects and clutter on it, and changes its colour and light."""

    def __init__(self, labelled: Sequence[LabelledPhoto], manifest: Manifest, recipe: Recipe) -> None:
        scaled = ScaledPhotos(labelled, manifest, recipe.cache_gigabytes)
        photos = [scaled[index] for index in range(len(labelled))]
        self._photos, self._size = photos, recipe.size
        cutouts = [
            cutout for photo in photos for cutout in cut_out(photo.image, photo.xyxy, photo.class_id.tolist())
        ]
        self._insects = [cutout for cutout in cutouts if cutout.class_id >= 0]
        self._debris = [cutout for cutout in cutouts if cutout.class_id < 0]

    def __len__(self) -> int:
        return _SAMPLES_AN_EPOCH

    def sample(self, index: int, rng: Generator, progress: float) -> Sample:
        # Mostly near the labels' scale, since size is much of what tells a speck from an insect.
        spread, wide = (0.2, 0.25) if progress < _SETTLING_FROM else (0.1, 0.12)
        zoom = float(np.exp(rng.uniform(-0.8, 0.9) if rng.random() < wide else rng.normal(0, spread)))
        piece = self._piece(self._photos[rng.integers(len(self._photos))], zoom, rng)
        canvas, boxes, class_ids = piece.image.astype(np.float32), list(piece.xyxy), piece.class_id.tolist()
        for draw, chance in _UNDER_INSECTS:
            if rng.random() < chance:
                draw(canvas, rng)

        crowding = rng.choice((0, 0.5, 1.2, 3), p=(0.12, 0.28, 0.4, 0.2)) * (self._size / 256 / zoom) ** 2
        crowding *= 1 if progress < _SETTLING_FROM else 0.6
        lamp = rng.normal(0, 0.5, 2) if rng.random() < 0.25 else None
        for pool, mean in ((self._debris, 12 * rng.random()), (self._insects, min(5 * crowding, 40))):
            for _ in range(rng.poisson(mean) if pool else 0):
                cutout = pool[rng.integers(len(pool))]
                self._add(canvas, cutout, zoom, lamp, boxes, class_ids, rng)

        for draw, chance in _OVER_INSECTS:
            if rng.random() < chance:
                draw(canvas, rng)
        if rng.random() < 0.15:
            canvas = _on_another_card(canvas, rng)
        xyxy = np.array(boxes, np.float32).reshape(-1, 4)
        clipped = xyxy.clip(0, self._size)
        visible = (area(clipped) > _MIN_VISIBLE * area(xyxy)) & (sides(clipped).min(axis=1) > 3)
        if rng.random() < 0.06:
            x, y = centres(clipped).astype(int).clip(0, self._size - 1).T
            visible &= ~clutter.surroundings(canvas, rng)[y, x]
        return Sample(_photograph(canvas, rng), clipped[visible], np.array(class_ids, np.int64)[visible])

    def _piece(self, photo: Sample, zoom: float, rng: Generator) -> Sample:
        """A square of the photo, turned only by right angles, so that its boxes stay tight."""
        extent = np.array(photo.image.shape[1::-1])
        wanted = self._size / zoom * np.exp(rng.normal(0, 0.06, 2))
        window = np.minimum(wanted, extent).astype(int)
        corner = np.clip(rng.uniform(-0.3 * window, extent - 0.7 * window), 0, extent - window).astype(int)
        part = photo.image[corner[1] : corner[1] + window[1], corner[0] : corner[0] + window[0]]
        image = cv2.resize(part, (self._size, self._size))
        xyxy = (photo.xyxy - np.tile(corner, 2)) * np.tile(self._size / window, 2)
        if rng.random() < 0.5:
            image, xyxy = cv2.transpose(image), xyxy[:, [1, 0, 3, 2]]
        for axis in (0, 1):
            if rng.random() < 0.5:
                image = cv2.flip(image, 1 - axis)
                xyxy[:, [axis, axis + 2]] = self._size - xyxy[:, [axis + 2, axis]]
        near = area(xyxy.clip(0, self._size)) > 0
        return Sample(image, xyxy[near], photo.class_id[near])

    def _add(
        self,
        canvas: Floats,
        cutout: Cutout,
        zoom: float,
        lamp: Floats | None,
        boxes: list[Floats],
        ids: list[int],
        rng: Generator,
    ) -> None:
        zoom *= np.exp(rng.normal(0, 0.1))
        reach = zoom * np.abs(cutout.outline).max()
        centre = rng.uniform(0, self._size, 2)
        if boxes and rng.random() < 0.2:  # insects that touch are the hard ones, and chance makes too few
            neighbour, angle = boxes[rng.integers(len(boxes))], rng.uniform(0, 2 * np.pi)
            distance = (sides(neighbour) / 2 + reach) * rng.uniform(0.6, 1.1)
            centre = centres(neighbour) + distance * (np.cos(angle), np.sin(angle))
        if boxes:
            others, room = np.array(boxes), np.concatenate([centre - reach, centre + reach])
            if (area(intersection(others, room)) > 0.45 * np.minimum(area(others), area(room))).any():
                return
        x, y = centre.astype(int).clip(0, self._size - 1)
        if canvas[y, x, 1] < 0.6 * canvas[::32, ::32, 1].mean():  # on ink, it would be a box around nothing
            return
        box = paste(canvas, cutout, centre, zoom, rng, lamp)
        if cutout.class_id >= 0:
            boxes.append(box)
            ids.append(cutout.class_id)


def _on_another_card(canvas: Floats, rng: Generator) -> Floats:
    """Blue, white or bright yellow, lit from the front, where an insect keeps a dark colour of its own."""
    brightness: Floats = cv2.cvtColor(canvas, cv2.COLOR_BGR2GRAY)
    brightness /= np.median(brightness[::8, ::8]) + 1
    card = np.array(_OTHER_CARDS[rng.integers(len(_OTHER_CARDS))]) * rng.uniform(0.7, 1.05)
    body = rng.uniform(0, 40) * np.array([0.6, 0.8, 1.2])
    return cv2.merge(
        [float(dark) + brightness * float(light - dark) for dark, light in zip(body, card, strict=True)]
    )


def _photograph(canvas: Floats, rng: Generator) -> Image:
    """Shadows, exposure, white balance, haze, focus, sensor noise and compression."""
    size = len(canvas)
    if rng.random() < 0.2:
        shadow = np.tanh(clutter.smooth_noise(size, int(rng.integers(2, 5)), rng) * rng.uniform(1, 8))
        canvas *= cv2.merge([1 + rng.uniform(0.05, 0.35) * shadow] * 3)
    gain = np.exp(rng.normal(0, 0.22) + rng.normal(0, 0.09, 3))
    haze = rng.uniform(0, 0.65) if rng.random() < 0.25 else 0.0
    mixing = np.eye(3) + rng.uniform(-0.25, 0.35) * (1 / 3 - np.eye(3))
    veil = haze * (np.array(cv2.mean(canvas)[:3]) * 0.8 + rng.uniform(0, 50))
    canvas = cv2.transform(canvas, np.column_stack([(1 - haze) * mixing, veil]) * gain[:, None])
    focus = rng.random()
    if focus < 0.3:
        canvas = cv2.GaussianBlur(canvas, (0, 0), rng.uniform(0.4, 1.3))
    elif focus < 0.42:
        canvas = cv2.addWeighted(canvas, 1.7, cv2.GaussianBlur(canvas, (0, 0), 1.2), -0.7, 0)
    if rng.random() < 0.3:
        canvas = canvas + cv2.merge([rng.uniform(1, 6) * clutter.smooth_noise(size, size // 2, rng)] * 3)
    image = cv2.convertScaleAbs(cv2.max(canvas, np.zeros_like(canvas)))
    if rng.random() < 0.25:
        compressed = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 95))))[1]
        return np.asarray(cv2.imdecode(compressed, cv2.IMREAD_COLOR))
    return image
