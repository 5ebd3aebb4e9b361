"""The bundled model's scores on each public set's validation photos, and on altered copies of them.

python -m pestwatch.benchmarks.scorecard DATA [--peer yolo11n-cards.pt]
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ..edge.capture.photo import read_photo
from ..edge.core.arrays import Boxes, Image
from ..edge.core.boxes import centres, match
from ..edge.detect.detector import Detector
from ..models.data.dataset import load_dataset
from .race import f1

_PEERS_LONG_SIDE, _PEERS_TILE = 1920, 640  # as it was trained
_CLOSE_UP = 400


class Photo(NamedTuple):
    image: Image
    xyxy: Boxes


class Trial(NamedTuple):
    name: str
    photos: list[Photo]
    min_iou: float = 0.1
    boxes_every_species: bool = True
    is_reframed: bool = False
    """A copy at another size. The peer, whose scale the user sets, is spared these."""


def resized(photo: Photo, factor: float) -> Photo:
    way = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
    return Photo(cv2.resize(photo.image, None, fx=factor, fy=factor, interpolation=way), photo.xyxy * factor)


def on_a_table(photo: Photo) -> Photo:
    """It fills a third of the new picture."""
    y, x = (round(0.366 * side) for side in photo.image.shape[:2])
    image = cv2.copyMakeBorder(photo.image, y, y, x, x, cv2.BORDER_CONSTANT, value=(205, 205, 205))
    return Photo(image, photo.xyxy + np.array([x, y, x, y], np.float32))


def on_a_white_grid(photo: Photo, pitch: int) -> Photo:
    light = cv2.cvtColor(photo.image, cv2.COLOR_BGR2GRAY).astype(np.float32)
    light /= cv2.blur(light, (len(light) // 4,) * 2)
    ruling = np.ones_like(light)
    ruling[pitch // 2 :: pitch], ruling[:, pitch // 2 :: pitch] = 0, 0
    light = light**1.5 * cv2.GaussianBlur(ruling, (0, 0), 0.7)
    image = cv2.convertScaleAbs(cv2.merge([light * level for level in (205, 212, 215)]))
    return photo._replace(image=image)


def glue_board(photos: Sequence[Photo]) -> Photo:
    """Four cards as one board of 1,500 pixels, on which most insects are 7 to 22 pixels long."""
    quarters = [resized(photo, 600 / photo.image.shape[1]) for photo in photos[:4]]
    height, width = quarters[0].image.shape[:2]
    image = np.full((2 * height + 200, 1500, 3), 212, np.uint8)
    boxes = []
    for number, quarter in enumerate(quarters):
        x, y = 150 + number % 2 * width, 100 + number // 2 * height
        image[y : y + height, x : x + width] = on_a_white_grid(quarter, 90).image
        boxes.append(quarter.xyxy + np.array([x, y, x, y], np.float32))
    return Photo(image, np.concatenate(boxes))


def close_ups(photo: Photo) -> Iterator[Photo]:
    white = on_a_white_grid(photo, 130)
    for y in range(100, white.image.shape[0] - _CLOSE_UP, 600):
        for x in range(100, white.image.shape[1] - _CLOSE_UP, 600):
            xyxy = white.xyxy - np.array([x, y, x, y], np.float32)
            inside = ((centres(xyxy) > 0) & (centres(xyxy) < _CLOSE_UP)).all(axis=1)
            yield Photo(white.image[y : y + _CLOSE_UP, x : x + _CLOSE_UP], xyxy[inside].clip(0, _CLOSE_UP))


def trials(data: Path) -> Iterator[Trial]:
    def validation(name: str) -> list[Photo]:
        return [
            Photo(read_photo(photo.path), photo.xyxy) for photo in load_dataset(data / name).photos("val")
        ]

    phone, trap = validation("phone-cards"), validation("trap-cards")
    yield Trial("phone-cards", phone)
    yield Trial("trap-cards, IoU 0.5", trap, 0.5)
    yield Trial("greenhouse-cards", validation("greenhouse-cards"), boxes_every_species=False)
    yield Trial("live-insects", validation("live-insects"))
    yield Trial("olive-flies", validation("olive-flies"), boxes_every_species=False)
    empty = [read_photo(path) for path in sorted(data.glob("trap-series/empty-card/*.jpg"))]
    yield Trial("an empty card", [Photo(image, np.zeros((0, 4), np.float32)) for image in empty])
    yield Trial("trap-cards as a white glue board", [glue_board(trap)])
    yield Trial(
        "trap-cards as close-ups of a white liner", [part for card in trap for part in close_ups(card)]
    )
    for name, photos in (("phone-cards", phone), ("trap-cards", trap)):
        yield Trial(f"{name} at half size", [resized(photo, 0.5) for photo in photos], is_reframed=True)
        yield Trial(f"{name} at twice the size", [resized(photo, 2) for photo in photos], is_reframed=True)
        yield Trial(
            f"{name} in a third of the photo", [on_a_table(photo) for photo in photos], is_reframed=True
        )


def scores(trial: Trial, found: Sequence[Boxes]) -> str:
    """F1, the mean count error a photo, and the boxes in all; or recall, where that alone means anything."""
    truth, count = [photo.xyxy for photo in trial.photos], sum(map(len, found))
    pairs = list(zip(found, truth, strict=True))
    if not any(map(len, truth)):
        return f"{count} boxes"
    if not trial.boxes_every_species:
        return (
            f"recall {sum(len(match(a, b, trial.min_iou)[0]) for a, b in pairs) / sum(map(len, truth)):.2f}"
        )
    error = np.mean([abs(len(a) / len(b) - 1) for a, b in pairs if len(b)])
    return f"{f1(found, truth, trial.min_iou):.2f}, {error:.0%}, {count}"


def _peer(file: Path) -> Callable[[Image], Boxes]:
    from ..models.torch_engine import open_detector

    detector = open_detector(file, tile=_PEERS_TILE, scale=1, conf=0.25)

    def boxes(image: Image) -> Boxes:
        factor = min(_PEERS_LONG_SIDE / max(image.shape), 1)
        return detector(resized(Photo(image, np.zeros((0, 4), np.float32)), factor).image).xyxy / factor

    return boxes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the public sets")
    parser.add_argument("--model", type=Path, help="in place of the bundled one")
    parser.add_argument("--peer", type=Path)
    arguments = parser.parse_args()
    detector = Detector(arguments.model)
    contenders: list[Callable[[Image], Boxes]] = [lambda image: detector(image).xyxy]
    contenders += [_peer(arguments.peer)] if arguments.peer else []
    for trial in trials(arguments.data):
        entered = contenders[:1] if trial.is_reframed else contenders
        cells = [scores(trial, [find(photo.image) for photo in trial.photos]) for find in entered]
        labelled = sum(len(photo.xyxy) for photo in trial.photos)
        print(f"| {trial.name} | {labelled} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
