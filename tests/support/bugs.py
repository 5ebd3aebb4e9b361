"""Drawn insects of a few species, on a yellow card."""

import cv2
import numpy as np
import onnx
from dots import dot_model

YELLOW = (40, 205, 225)


def bug(species, random, side=None):
    """A crop, turned any way. A "seed" is no insect."""
    image = np.full((96, 96, 3), YELLOW, np.uint8)
    length, tint = int(random.integers(30, 38)), random.integers(0, 25, 3)
    if species == "moth":
        cv2.fillPoly(image, [np.array([(48, 48 - length), (22, 74), (74, 74)])], (225 + tint).tolist())
        cv2.line(image, (48, 48 - length), (48, 74), (150, 160, 170), 2)
    elif species == "beetle":
        cv2.ellipse(image, (48, 48), (length, 24), 0, 0, 360, np.add(tint, (10, 20, 130)).tolist(), -1)
        for x, y in random.integers(-15, 15, (5, 2)).tolist():
            cv2.circle(image, (48 + x, 48 + y), 4, (10, 10, 10), -1)
    elif species == "midge":
        cv2.ellipse(image, (48, 48), (length, 5), 0, 0, 360, (20 + tint).tolist(), -1)
        for x in (-12, 0, 12):
            cv2.line(image, (48 + 2 * x, 14), (48 - x, 82), (50, 60, 60), 1)
    else:
        cv2.rectangle(image, (48 - length, 26), (48 + length, 70), np.add(tint, (170, 90, 20)).tolist(), -1)
    turn = cv2.getRotationMatrix2D((48, 48), random.uniform(0, 360), 1)
    image = cv2.warpAffine(image, turn, (96, 96), borderValue=YELLOW)
    side = side or int(random.integers(44, 56))
    image = cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)
    return (image + random.normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8)


def pinned(crop):
    """With a black square in its middle, by which `pin_model` finds it."""
    middle = len(crop) // 2
    crop[middle - 4 : middle + 4, middle - 4 : middle + 4] = 0
    return crop


def pin_model(path):
    model = onnx.load(dot_model(path, size=1024, classes=("insect",)))
    (side,) = (constant for constant in model.graph.initializer if constant.name == "side")
    side.CopyFrom(onnx.numpy_helper.from_array(np.float32(50), "side"))
    onnx.save(model, path)
    return path


def bug_card(species, seed=0, columns=8, pins=False):
    """A photo with these insects in rows, and their boxes."""
    random = np.random.default_rng(seed)
    image = np.full((90 * -(-len(species) // columns) + 40, 90 * columns + 40, 3), YELLOW, np.uint8)
    boxes = []
    for number, name in enumerate(species):
        crop = pinned(bug(name, random)) if pins else bug(name, random)
        left, top = 30 + 90 * np.array([number % columns, number // columns]) + random.integers(0, 20, 2)
        image[top : top + len(crop), left : left + len(crop)] = crop
        boxes.append((left, top, left + len(crop), top + len(crop)))
    return image, np.array(boxes, np.float32)


def smeared(card):
    """But for the pins, by which the model finds them."""
    return np.where(card.any(axis=2, keepdims=True), cv2.blur(card, (21, 21)).clip(90), card)


def crop_folder(folder, counts, seed=0):
    """`counts` is by species."""
    random = np.random.default_rng(seed)
    for name, count in counts.items():
        (folder / name).mkdir(parents=True)
        for number in range(count):
            cv2.imwrite(str(folder / name / f"{number}.png"), pinned(bug(name, random)))
    return folder
