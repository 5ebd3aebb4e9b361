"""Insects and debris lifted off their cards, to be pasted on others at any angle."""

from dataclasses import dataclass

import cv2
import numpy as np

from ...edge.core.arrays import Boxes, Floats, Image
from ...edge.core.boxes import overlapping_pairs

_MARGIN = 4  # wing tips and feet often lie just outside a box
_PALE = 0.04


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


def paste(
    canvas: Floats,
    cutout: Cutout,
    centre: Floats,
    zoom: float,
    rng: np.random.Generator,
    lamp: Floats | None = None,
) -> Floats:
    """Put the cutout on the canvas, turned and a little stretched. Returns its box.

    `lamp` is how far a shadow falls, in x and y, as a share of the thing's size.
    """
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
        body = np.clip(1.6 * shade[..., 1], 0, 1)
        if lamp is not None:
            _cast_shadow(canvas, body, (left, top), lamp * min(*size, 50) * rng.uniform(0.4, 1.2), rng)
        under = canvas[top:bottom, left:right]
        # As a whitefly, or an insect in a flash. One that is faint already would vanish.
        if rng.random() < (_PALE if lamp is None else 3 * _PALE) and body.max() > 0.6:
            colour = under[..., 1].mean() * rng.uniform(1.2, 1.7) * rng.uniform((0.85, 1, 0.7), (1.1, 1.1, 1))
            under += body[..., None] * (np.minimum(colour, 255) - under)
        else:
            under *= np.maximum(1 - shade * strength, 0.02)
            under += glow
    return box


def _cast_shadow(
    canvas: Floats, body: Floats, corner: tuple[int, int], fall: Floats, rng: np.random.Generator
) -> None:
    """It runs from the body outwards, and is no part of the box."""
    pad = int(np.abs(fall).max()) + 6
    size = body.shape[1] + 2 * pad, body.shape[0] + 2 * pad
    copies = [
        cv2.warpAffine(body, np.column_stack([np.eye(2), pad + share * fall]), size)
        for share in (0.25, 0.5, 0.75, 1)
    ]
    shadow = cv2.GaussianBlur(np.max(copies, axis=0), (0, 0), rng.uniform(1, 2.5)) * rng.uniform(0.1, 0.35)
    left, top = corner[0] - pad, corner[1] - pad
    under = canvas[max(top, 0) : top + size[1], max(left, 0) : left + size[0]]
    under *= 1 - shadow[max(-top, 0) :, max(-left, 0) :][: under.shape[0], : under.shape[1], None]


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
