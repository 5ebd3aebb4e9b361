"""Simulated seasons: the labelled insects of real cards are painted out, and come back one by one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path

import cv2
import numpy as np

from ..edge.capture.photo import read_photo
from ..edge.core.arrays import Boxes, Floats, Image, Indices
from ..edge.core.boxes import overlapping_pairs, xywh_to_xyxy

START = datetime(2026, 6, 1, 6, tzinfo=timezone.utc)
INTERVAL = timedelta(hours=6)
_ZOOM = 0.92  # leaves a margin, so that a knock takes no insect out of view


@dataclass(frozen=True)
class CardTruth:
    name: str
    photos: list[Path]
    times: Floats
    clear: Indices
    """The photos that are neither black nor fogged."""
    views: list[Floats]
    """For each photo, the 2 x 3 map from the real card's pixels to its own."""
    boxes: Boxes
    arrival: Indices
    """For each labelled insect, its box on the real card and the first clear photo that shows it."""


def write_season(folder: Path, cards: Sequence[Path], seed: int, photos_a_card: int) -> list[CardTruth]:
    """One trap's photos, with a change of card after each `photos_a_card`. Labels are in YOLO's layout."""
    folder.mkdir(parents=True, exist_ok=True)
    random, truths = np.random.default_rng(seed), []
    for number, card in enumerate(cards):
        image = read_photo(card)
        labels = np.loadtxt(card.parents[1] / "labels" / f"{card.stem}.txt", ndmin=2)
        boxes = xywh_to_xyxy(labels[:, 1:5]) * np.tile(image.shape[1::-1], 2)
        spoiled = random.choice(np.arange(1, photos_a_card - 1), max(photos_a_card // 8, 2), replace=False)
        clear = np.setdiff1d(np.arange(photos_a_card), spoiled)
        arrival = _together(
            boxes, clear[np.searchsorted(clear, random.integers(-1, photos_a_card, len(boxes)))]
        )
        views = list(_views(image, photos_a_card, random))
        times = [START + (number * photos_a_card + index) * INTERVAL for index in range(photos_a_card)]
        photos = [folder / f"trap_{time:%Y-%m-%dT%H-%M-%S}Z.jpg" for time in times]
        bare = _painted_out(image, boxes)
        for index, (path, view) in enumerate(zip(photos, views, strict=True)):
            photo = _lit(_card_at(image, bare, boxes, arrival <= index, view), random)
            if index in spoiled[::2]:
                photo = cv2.convertScaleAbs(photo, alpha=0.03)
            elif index in spoiled:
                photo = cv2.convertScaleAbs(cv2.blur(photo, (41, 41)), alpha=0.4, beta=110)
            cv2.imwrite(str(path), photo, [cv2.IMWRITE_JPEG_QUALITY, 90])
        seconds = np.array([time.timestamp() for time in times])
        truths.append(CardTruth(card.stem, photos, seconds, clear, views, boxes, arrival))
    return truths


def _together(boxes: Boxes, arrival: Indices) -> Indices:
    """Insects whose boxes overlap cannot be painted out apart, so they arrive together."""
    first, second = overlapping_pairs(boxes, boxes)
    while (arrival[first] != arrival[second]).any():
        np.minimum.at(arrival, first, arrival[second])
    return arrival


def _views(image: Image, count: int, random: np.random.Generator) -> Iterator[Floats]:
    """A camera that trembles, and is knocked about every sixth photo."""
    size = np.array(image.shape[1::-1])
    angle, shift = 0.0, np.zeros(2)
    for _ in range(count):
        if random.random() < 1 / 6:
            angle, shift = random.uniform(-1.5, 1.5), random.uniform(-0.022, 0.022, 2) * size
        view: Floats = cv2.getRotationMatrix2D((size / 2).tolist(), angle, _ZOOM)
        view[:, 2] += shift + random.normal(0, 1.5, 2)
        yield view


def _mask(boxes: Boxes, image: Image, grow: float) -> Image:
    mask = np.zeros(image.shape[:2], np.uint8)
    for left, top, right, bottom in np.round(boxes + grow * np.array([-1, -1, 1, 1])).astype(int).tolist():
        cv2.rectangle(mask, (left, top), (right, bottom), (255,), -1)
    return mask


def _painted_out(image: Image, boxes: Boxes) -> Image:
    """The card's own colour under every insect."""
    small = cv2.resize(image, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA)
    filled = cv2.inpaint(cv2.medianBlur(small, 5), _mask(boxes / 8, small, 2), 3, cv2.INPAINT_TELEA)
    return cv2.resize(cv2.medianBlur(filled, 9), image.shape[1::-1])


def _card_at(image: Image, bare: Image, boxes: Boxes, arrived: Indices, view: Floats) -> Image:
    hidden = cv2.subtract(_mask(boxes[~arrived], image, 10), _mask(boxes[arrived], image, 2))
    share = cv2.blur(hidden, (9, 9)).astype(np.float32) / 255
    # Beyond the card's edge lies its colour, with no mirrored insects.
    for border in (np.s_[0], np.s_[-1], np.s_[:, 0], np.s_[:, -1]):
        share[border] = 1
    card = cv2.blendLinear(bare, image, share, 1 - share)
    return cv2.warpAffine(card, view, image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


def _lit(image: Image, random: np.random.Generator) -> Image:
    """Another exposure and tint, uneven light, and sensor noise."""
    gain = random.uniform(0.7, 1.1) * random.uniform(0.95, 1.05, 3) * random.uniform(0.9, 1.1, (3, 4, 1))
    field = cv2.resize((gain * 128).astype(np.uint8), image.shape[1::-1])
    noise = random.integers(0, 7, image.shape, np.uint8)
    return cv2.add(cv2.multiply(image, field, scale=1 / 128), noise)
