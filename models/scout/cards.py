"""Endless training pictures of sticky cards, made from a few labelled photos."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
from numpy.random import Generator

from ...edge.core.arrays import Floats, Image
from ...edge.core.boxes import area, centres, intersection, sides
from ...edge.model.manifest import Manifest
from ..data.photos import LabelledPhoto
from ..training.augmentation import Sample
from ..training.recipe import Recipe
from ..training.scaled_photos import ScaledPhotos
from . import clutter
from .cutouts import Cutout, cut_out, paste, without_unboxed_marks

T = TypeVar("T")
Clutter = tuple[tuple[Callable[[Floats, Generator], None], float], ...]
"""Each kind of clutter, and how often it is drawn."""

_ON_REAL_CARDS: Clutter = (
    (clutter.handwriting, 0.3),
    (clutter.print_marks, 0.05),
    (clutter.grid, 0.08),
    (clutter.specks, 0.15),
)
_ON_BOARDS: Clutter = (
    (clutter.grid, 0.65),
    (clutter.handwriting, 0.2),
    (clutter.print_marks, 0.25),
    (clutter.dust, 0.6),
    (clutter.perforations, 0.1),
)
_OVER_INSECTS: Clutter = ((clutter.droplets, 0.06), (clutter.glare, 0.06))
_WHITES = ((235, 235, 235), (200, 215, 220), (215, 205, 195), (180, 185, 185))
_OTHER_CARDS = (*_WHITES, *_WHITES, (225, 130, 40), (235, 170, 90), (30, 215, 245), (60, 190, 235))
_BLACKS = ((15, 15, 18), (30, 32, 38), (70, 75, 80))
_BODY_COLOURS = (*_BLACKS, (20, 35, 60), (25, 60, 105), (45, 90, 130), (35, 105, 165))

_SAMPLES_AN_EPOCH = 3200
_ON_AN_INSECT = 0.92  # of the real pieces; the rest fall anywhere, and teach what lies around a card
_SETTLING_FROM = 0.7  # of the run; from then on, samples are nearer to the real photos
_MIN_VISIBLE = 0.5  # of a box; the labels leave out most insects that the photo's edge cuts
_CROWDED = 3  # real insects in a piece that needs no more


@dataclass
class _Scene:
    canvas: Floats
    boxes: list[Floats] = field(default_factory=list)
    class_ids: list[int] = field(default_factory=list)
    unlabelled: tuple[Floats, ...] = ()
    """A real piece's `ignored` regions and what is `unboxed` in them."""

    def add_clutter(self, kinds: Clutter, rng: Generator, share: float = 1) -> None:
        for draw, chance in kinds:
            if rng.random() < share * chance:
                draw(self.canvas, rng)


@dataclass(frozen=True)
class _Folder:
    """Photos of one kind, and what was lifted from them."""

    photos: list[Sample]
    cleaned: list[Sample]
    """The same with no debris, and none of the specks of insects that the labels leave out."""
    insects: list[Cutout]
    debris: list[Cutout]

    @cached_property
    def has_dark_insects(self) -> bool:
        return sum(insect.is_dark for insect in self.insects) > 0.15 * len(self.insects)


class CardSource:
    """Pieces of real cards, and drawn boards, with insects and clutter pasted on, in any colour and light.

    A folder of photos is drawn from by a root of its insects' number, so that a small one is not drowned.
    """

    drawn_boards = 0.13  # of the samples
    cleaned_boards = 0.16
    light_on_dark = 0.13  # of both kinds of board
    painted: Sequence[float] = (1,)  # shares of a board's insects that lose their own colours
    board_zooms: Sequence[tuple[float, float]] = ((-1.1, -0.3), (-0.8, 0), (-0.2, 0.5), (0.2, 1.3))
    """Ranges of logarithms."""

    def __init__(self, labelled: Sequence[LabelledPhoto], manifest: Manifest, recipe: Recipe) -> None:
        scaled = ScaledPhotos(labelled, manifest, recipe.cache_gigabytes)
        folders: dict[Path, _Folder] = {}
        for index, original in enumerate(labelled):
            photo, folder = scaled[index], folders.setdefault(original.path.parent, _Folder([], [], [], []))
            folder.photos.append(photo)
            folder.cleaned.append(photo._replace(image=without_unboxed_marks(photo.image, photo.xyxy)))
            for cutout in cut_out(photo.image, photo.xyxy, photo.class_id.tolist()):
                (folder.insects if cutout.class_id >= 0 else folder.debris).append(cutout)
        self._folders, self._size = list(folders.values()), recipe.size
        weights = np.array([self._weight(folder) for folder in self._folders])
        self._shares = weights / weights.sum()
        self._cleaned = [one for folder in self._folders if folder.has_dark_insects for one in folder.cleaned]
        self._dark_insects = [one for folder in self._folders for one in folder.insects if one.is_dark]

    def _weight(self, folder: _Folder) -> float:
        return float((1 + len(folder.insects)) ** 0.55)

    def __len__(self) -> int:
        return _SAMPLES_AN_EPOCH

    def sample(self, index: int, rng: Generator, progress: float) -> Sample:
        settling, kind = progress >= _SETTLING_FROM, rng.random()
        folder = self._folders[rng.choice(len(self._folders), p=self._shares)]
        if self._dark_insects and kind < self.drawn_boards:
            scene = self._board(None, rng)
        elif self._cleaned and self._dark_insects and kind < self.drawn_boards + self.cleaned_boards:
            scene = self._board(_any(self._cleaned, rng), rng)
        else:
            scene = self._real_card(folder, settling, rng)
        scene.add_clutter(_OVER_INSECTS, rng)
        xyxy = np.array(scene.boxes, np.float32).reshape(-1, 4)
        clipped = xyxy.clip(0, self._size)
        visible = (area(clipped) > _MIN_VISIBLE * area(xyxy)) & (sides(clipped).min(axis=1) > 2)
        if rng.random() < 0.05:
            x, y = centres(clipped).astype(int).clip(0, self._size - 1).T
            visible &= ~clutter.surroundings(scene.canvas, rng)[y, x]
        image = _photograph(scene.canvas, rng, 0.6 if settling else 1)
        return Sample(
            image, clipped[visible], np.array(scene.class_ids, np.int64)[visible], *scene.unlabelled
        )

    def _real_card(self, folder: _Folder, settling: bool, rng: Generator) -> _Scene:
        # Mostly near the labels' scale, since size is much of what tells a speck from an insect.
        spread, wide = (0.15, 0.15) if settling else (0.2, 0.25)
        zoom = float(np.exp(rng.uniform(-0.8, 0.9) if rng.random() < wide else rng.normal(0, spread)))
        scene = self._piece(_any(folder.photos, rng), zoom, rng)
        sparse = len(scene.boxes) < _CROWDED
        scene.add_clutter(_ON_REAL_CARDS, rng, 1 if sparse else 0.3)
        if scene.boxes and (sparse or rng.random() < 0.3):  # a piece with no insect may be no card
            count = rng.choice((0, 2, 5, 10)) * (self._size / 256 / zoom) ** 2
            for _ in range(rng.poisson(4 * rng.random()) if folder.debris else 0):
                self._add(scene, _any(folder.debris, rng), zoom, rng)
            for _ in range(rng.poisson(min(count, 25))):
                if pool := folder.insects if rng.random() < 0.7 else self._dark_insects:
                    self._add(scene, _any(pool, rng), zoom, rng)
        if folder.has_dark_insects and zoom > 0.85 and rng.random() < 0.07:
            recoloured = _light_on_dark if rng.random() < 0.3 else _on_another_card
            scene.canvas = recoloured(scene.canvas, rng)
        return scene

    def _board(self, cleaned: Sample | None, rng: Generator) -> _Scene:
        """A clean glue board or liner, drawn or made of a real card, on which a speck of an insect counts."""
        zoom = float(np.exp(rng.uniform(*_any(self.board_zooms, rng))))
        scene = _Scene(_bare_board(self._size, rng))
        if cleaned:
            scene = self._piece(cleaned, zoom, rng)
            scene.canvas = _on_another_card(scene.canvas, rng)
        scene.add_clutter(_ON_BOARDS, rng)
        lamp = rng.normal(0, 0.3, 2) if rng.random() < 0.25 else None
        species, painted = _any(_BODY_COLOURS, rng), _any(self.painted, rng)
        count = min(rng.choice((1, 5, 10, 18)) * (self._size / 256) ** 2 / zoom**1.5, 24)
        for _ in range(rng.poisson(max(count - len(scene.boxes), 0) / (2 if cleaned else 1))):
            body = np.array(species if rng.random() < 0.7 else _any(_BODY_COLOURS, rng), np.float32)
            paint = body * rng.uniform(0.6, 1.2) if rng.random() < painted else None
            self._add(scene, _any(self._dark_insects, rng), zoom, rng, lamp, paint)
        if 0.6 < zoom < 1.6 and rng.random() < 0.55:  # as the detector enlarges a board of tiny insects
            scene.canvas = _enlarged_from_less(scene.canvas, rng.uniform(1.5, 3) * zoom)
        if rng.random() < self.light_on_dark:
            scene.canvas = _light_on_dark(scene.canvas, rng)
        return scene

    def _piece(self, photo: Sample, zoom: float, rng: Generator) -> _Scene:
        """A square of the photo, turned only by right angles, so that its boxes stay tight."""
        extent = np.array(photo.image.shape[1::-1])
        wanted = self._size / zoom * np.exp(rng.normal(0, 0.06, 2))
        window = np.minimum(wanted, extent).astype(int)
        corner = rng.uniform(-0.3 * window, extent - 0.7 * window)
        if len(photo.xyxy) and rng.random() < _ON_AN_INSECT:
            corner = centres(photo.xyxy[rng.integers(len(photo.xyxy))]) - rng.uniform(0.05, 0.95, 2) * window
        corner = np.clip(corner, 0, extent - window).astype(int)
        part = photo.image[corner[1] : corner[1] + window[1], corner[0] : corner[0] + window[0]]
        image = cv2.resize(cv2.blur(part, (2, 2)) if zoom < 0.55 else part, (self._size, self._size))
        xyxy = (np.vstack([photo.xyxy, photo.ignored]) - np.tile(corner, 2)) * np.tile(self._size / window, 2)
        if rng.random() < 0.5:
            image, xyxy = cv2.transpose(image), xyxy[:, [1, 0, 3, 2]]
        for axis in (0, 1):
            if rng.random() < 0.5:
                image = cv2.flip(image, 1 - axis)
                xyxy[:, [axis, axis + 2]] = self._size - xyxy[:, [axis + 2, axis]]
        xyxy, ignored = np.split(xyxy.astype(np.float32), [len(photo.xyxy)])
        near = area(xyxy.clip(0, self._size)) > 0
        return _Scene(
            image.astype(np.float32),
            list(xyxy[near]),
            photo.class_id[near].tolist(),
            (ignored, photo.unboxed),
        )

    def _add(
        self,
        scene: _Scene,
        cutout: Cutout,
        zoom: float,
        rng: Generator,
        lamp: Floats | None = None,
        body_colour: Floats | None = None,
    ) -> None:
        canvas, boxes = scene.canvas, scene.boxes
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
        if not cutout.is_dark and canvas[y, x, 0] > 130:  # and so would a pale one on white
            return
        box = paste(canvas, cutout, centre, zoom, rng, lamp, body_colour)
        if cutout.class_id >= 0:
            boxes.append(box)
            scene.class_ids.append(cutout.class_id)


class ArenaSource(CardSource):
    """For video of live insects: more plain backgrounds, more of them dark, and larger insects."""

    drawn_boards, cleaned_boards, light_on_dark = 0.2, 0.17, 0.45
    board_zooms = ((-0.8, 0), (-0.2, 0.5), (0.2, 1.3), (0.5, 1.4))
    painted = (0.2, 0.8, 1)

    def _weight(self, folder: _Folder) -> float:
        """By all its boxes, since few live insects lie clear enough to be lifted."""
        return float((1 + sum(len(photo.xyxy) for photo in folder.photos)) ** 0.5)


def _any(choices: Sequence[T], rng: Generator) -> T:
    return choices[int(rng.integers(len(choices)))]


def _bare_board(size: int, rng: Generator) -> Floats:
    light = 1 + rng.uniform(0, 0.08) * clutter.smooth_noise(size, int(rng.integers(2, 6)), rng)
    light += rng.uniform(0, 0.03) * clutter.smooth_noise(size, int(rng.integers(12, 100)), rng)
    colour = np.array(_any(_OTHER_CARDS, rng)) * rng.uniform(0.7, 1.05)
    return cv2.merge([light * float(level) for level in colour])


def _light_on_dark(canvas: Floats, rng: Generator) -> Floats:
    """As under infrared lamps in an arena, or in a flash at night."""
    brightness: Floats = cv2.cvtColor(canvas, cv2.COLOR_BGR2GRAY)
    darkness = np.maximum(1 - brightness / float(np.quantile(brightness[::8, ::8], 0.7) + 1), -0.03)
    grey = rng.uniform(5, 60) + rng.uniform(130, 300) * darkness
    return cv2.merge([grey * float(tint) for tint in np.exp(rng.normal(0, 0.05, 3))])


def _enlarged_from_less(canvas: Floats, factor: float) -> Floats:
    side = round(len(canvas) / factor)
    smooth = cv2.GaussianBlur(canvas, (0, 0), 0.3 * factor)
    return cv2.resize(cv2.resize(smooth, (side, side)), canvas.shape[:2])


def _on_another_card(canvas: Floats, rng: Generator) -> Floats:
    """Blue, white or bright yellow, lit from the front, where an insect keeps a dark colour of its own."""
    brightness: Floats = cv2.cvtColor(canvas, cv2.COLOR_BGR2GRAY)
    brightness /= np.median(brightness[::8, ::8]) + 1
    card = np.array(_OTHER_CARDS[rng.integers(len(_OTHER_CARDS))]) * rng.uniform(0.7, 1.05)
    body = np.array(_any(_BODY_COLOURS, rng)) * rng.uniform(0, 0.8)
    return cv2.merge(
        [float(dark) + brightness * float(light - dark) for dark, light in zip(body, card, strict=True)]
    )


def _photograph(canvas: Floats, rng: Generator, strength: float) -> Image:
    """Shadows, exposure, white balance, haze, focus, sensor noise and compression."""
    size = len(canvas)
    if rng.random() < 0.2:
        shadow = np.tanh(clutter.smooth_noise(size, int(rng.integers(2, 5)), rng) * rng.uniform(1, 8))
        canvas *= cv2.merge([1 + rng.uniform(0.05, 0.35) * shadow] * 3)
    gain = np.exp(strength * (rng.normal(-0.05, 0.2) + rng.normal(0, 0.09, 3)))
    haze = rng.uniform(0, 0.55) if rng.random() < 0.2 * strength else 0.0
    mixing = np.eye(3) + rng.uniform(-0.25, 0.35) * (1 / 3 - np.eye(3))
    veil = haze * (np.array(cv2.mean(canvas)[:3]) * 0.8 + rng.uniform(0, 50))
    canvas = cv2.transform(canvas, np.column_stack([(1 - haze) * mixing, veil]) * gain[:, None])
    focus = rng.random()
    if focus < 0.12:
        canvas = cv2.GaussianBlur(canvas, (0, 0), rng.uniform(0.4, 1.2))
    elif focus < 0.26:
        canvas = _enlarged_from_less(canvas, rng.uniform(1.3, 2.2))
    elif focus < 0.34:
        canvas = cv2.addWeighted(canvas, 1.7, cv2.GaussianBlur(canvas, (0, 0), 1.2), -0.7, 0)
    if rng.random() < 0.25:
        canvas = canvas + cv2.merge([rng.uniform(1, 6) * clutter.smooth_noise(size, size // 2, rng)] * 3)
    image = cv2.convertScaleAbs(cv2.max(canvas, np.zeros_like(canvas)))
    if rng.random() < 0.25:
        compressed = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 95))))[1]
        return np.asarray(cv2.imdecode(compressed, cv2.IMREAD_COLOR))
    return image
