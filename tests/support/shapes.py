"""A small labelled set that a network can learn in seconds: red and blue rectangles on blotchy grey."""

import cv2
import numpy as np
import yaml

CLASSES = ["red", "blue"]
COLOURS = [(30, 30, 230), (230, 60, 30)]


def blotches(rng, size=(64, 64)):
    coarse = rng.integers(70, 190, (6, 6, 1), np.uint8).repeat(3, 2)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


def write_photo(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imencode(path.suffix, image)[1].tofile(path)
    return path


def write_yolo(folder, name, image, boxes):
    """`boxes` are (class, left, top, right, bottom) in pixels."""
    height, width = image.shape[:2]
    rows = [
        f"{c} {(x1 + x2) / 2 / width} {(y1 + y2) / 2 / height} {(x2 - x1) / width} {(y2 - y1) / height}\n"
        for c, x1, y1, x2, y2 in boxes
    ]
    (folder / "labels").mkdir(parents=True, exist_ok=True)
    (folder / "labels" / f"{name}.txt").write_text("".join(rows))
    return write_photo(folder / "images" / f"{name}.png", image)


def write_yaml(folder, **fields):
    description = {"train": "train/images", "val": "valid/images", "names": CLASSES} | fields
    (folder / "data.yaml").write_text(yaml.safe_dump({k: v for k, v in description.items() if v}))
    return folder / "data.yaml"


def shapes_set(folder, train=8, valid=4, size=(64, 64), sides=(16, 28), **fields):
    """Each photo has a rectangle in its left half and one of the other class in its right."""
    rng = np.random.default_rng(0)
    for split, count in (("train", train), ("valid", valid)):
        for number in range(count):
            image, boxes = blotches(rng, size), []
            for half in range(2):
                class_id, (width, height) = (number + half) % 2, rng.integers(*sides, 2)
                left = half * size[0] // 2 + rng.integers(size[0] // 2 - width)
                top = rng.integers(size[1] - height)
                image[top : top + height, left : left + width] = COLOURS[class_id]
                boxes.append((class_id, left, top, left + width, top + height))
            write_yolo(folder / split, str(number), image, boxes)
    return write_yaml(folder, **fields)
