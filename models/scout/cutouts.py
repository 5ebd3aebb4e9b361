"""Insects and debris lifted off their cards, to be pasted on others at any angle."""

from dataclasses import dataclass

import cv2
import numpy as np

from ...edge.arrays import Boxes, Floats, Image
from ...edge.boxes import overlapping_pairs

_MARGIN = 4  # wing tips and feet often lie just outside a box


@dataclass(frozen=True)
class Cutout:
    """A thing on a card, as the share of the card's light that it lets through."""

    shade: Floats
    """Height x width x 3: 0 where the card shows, 1 where the thing is black."""
    glow: Floats
    """The light that it adds: its own colour, where the card has none of it."""
    outline: Floats
    """N x 2 points from the centre, whose extent is the thing's box at any angle."""
    class_id: int
    """-1 for debris."""


def cut_out(image: Image, xyxy: Boxes, class_ids: list[int]) -> list[Cutout]:
    """Every labelled insect that lies clear of the others and of the edge, and all unlabelled debris."""
    shade, glow = _against_the_card(image)
    height, width = image.shape[:2]
    debris = _debris_boxes(shade)
    boxes = np.concatenate([xyxy, debris])
    padded = np.round(boxes + _MARGIN * np.array([-1, -1, 1, 1])).astype(int)
    i, j = overlapping_pairs(boxes, xyxy)
    usable = (padded[:, :2] >= 0).all(axis=1) & (padded[:, 2:] <= (width, height)).all(axis=1)
    usable[i[i != j]] = False

    cutouts = []
    for index in np.flatnonzero(usable):
        left, top, right, bottom = padded[index]
        patch = shade[top:bottom, left:right]
        darkness = patch.mean(axis=2) + np.abs(glow[top:bottom, left:right, 0]) / 200
        inner = darkness[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
        if min(inner.shape) < 2 or inner.max() < 0.08:
            continue
        points = cv2.findNonZero((inner >= max(0.2 * inner.max(), 0.06)).astype(np.uint8))
        hull = cv2.convexHull(points).reshape(-1, 2).astype(np.float32)
        # Stretched to the labelled box, which keeps the margin that the labels leave.
        outline = ((hull - hull.min(axis=0)) / np.maximum(np.ptp(hull, axis=0), 1) - 0.5) * inner.shape[::-1]
        keep = np.zeros(darkness.shape, np.float32)
        cv2.fillConvexPoly(keep, np.round(outline + np.array(darkness.shape[::-1]) / 2).astype(np.int32), 1)
        keep = cv2.blur(cv2.dilate(keep, np.ones((5, 5), np.uint8)), (3, 3), borderType=cv2.BORDER_CONSTANT)
        layers = patch * keep[..., None], glow[top:bottom, left:right] * keep[..., None]
        cutouts.append(Cutout(*layers, outline, class_ids[index] if index < len(xyxy) else -1))
    return cutouts


def paste(canvas: Floats, cutout: Cutout, centre: Floats, zoom: float, rng: np.random.Generator) -> Floats:
    """Darken the canvas with the cutout, turned and a little stretched. Returns its box."""
    angle = rng.uniform(0, 2 * np.pi)
    stretch = zoom * np.exp(rng.normal(0, 0.08, 2)) * (rng.choice((-1, 1)), 1)
    linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * stretch
    # Stretching to the box overfills its corners, which would make a turned box 3% too large on average.
    outline = cutout.outline @ linear.T * (1 - 0.045 * abs(np.sin(2 * angle))) + centre
    box = np.concatenate([outline.min(axis=0), outline.max(axis=0)])
    left, top = np.maximum(box[:2] - _MARGIN * zoom, 0).astype(int)
    right, bottom = np.minimum(box[2:] + _MARGIN * zoom + 1, canvas.shape[1::-1]).astype(int)
    if right > left and bottom > top:
        own_centre = np.array(cutout.shade.shape[1::-1]) / 2 - 0.5
        matrix = np.column_stack([linear, centre - 0.5 - (left, top) - linear @ own_centre])
        size = right - left, bottom - top
        shade, glow = cv2.warpAffine(cutout.shade, matrix, size), cv2.warpAffine(cutout.glow, matrix, size)
        strength = (rng.uniform(0.65, 1.2) * np.exp(rng.normal(0, 0.04, 3))).astype(np.float32)
        canvas[top:bottom, left:right] *= np.maximum(1 - shade * strength, 0.02)
        canvas[top:bottom, left:right] += glow
    return box


def _against_the_card(image: Image) -> tuple[Floats, Floats]:
    """Each pixel's shade and glow, which turn the bare card around it into the photo."""
    small = cv2.resize(image, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA)
    card = cv2.resize(cv2.medianBlur(small, 31), image.shape[1::-1]).astype(np.float32)
    loss = card - image
    overall = loss.sum(axis=2, keepdims=True) / (card.sum(axis=2, keepdims=True) + 1)
    # A colour that the card lacks (blue, on yellow) says nothing of the insect: use the others there.
    trust = (card / (card.max(axis=2, keepdims=True) + 1)) ** 4
    shade = np.clip(trust * loss / (card + 1) + (1 - trust) * overall, -0.1, 1)
    return shade, image - card * (1 - shade)


def _debris_boxes(shade: Floats) -> Boxes:
    dark = cv2.dilate((shade.mean(axis=2) > 0.15).astype(np.uint8), np.ones((5, 5), np.uint8))
    stats = cv2.connectedComponentsWithStats(dark)[2][1:]
    longest = stats[:, 2:4].max(axis=1)
    stats = stats[(longest >= 8) & (longest <= 80)]
    return np.concatenate([stats[:, :2], stats[:, :2] + stats[:, 2:4]], axis=1).astype(np.float32)
