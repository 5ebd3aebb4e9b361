"""Insects and debris lifted off their cards, to be pasted on others at any angle."""

from dataclasses import dataclass

import cv2
import numpy as np

from ...edge.core.arrays import Boxes, Floats, Image
from ...edge.core.boxes import overlapping_pairs

_MARGIN = 4  # wing tips and feet often lie just outside a box
_PALE = 0.03
_PLAIN_RIM = 0.07
_SUM = np.ones((1, 3), np.float32)
_MOST_DEBRIS_A_PHOTO = 30


@dataclass(frozen=True)
class Cutout:
    """A thing on a card, as the share of the card's light that it lets through."""

    shade: Floats
    """Height x width x 3: 0 where the card shows, 1 where the thing is black."""
    glow: Floats
    """The light that it adds: its own colour, where the card has none of it."""
    outline: Floats
    """N x 2 points from the centre, whose extent is the thing's box at any angle."""
    hull: Floats
    """The same with no margin, where `outline` keeps the labels' own."""
    class_id: int
    """-1 for debris."""
    is_dark: bool
    """It would show on a card of any colour, as a whitefly would not."""


def cut_out(image: Image, xyxy: Boxes, class_ids: list[int]) -> list[Cutout]:
    """Every labelled insect that lies clear of the others and of the edge, and all unlabelled debris."""
    shade, glow = _against_the_card(image)
    height, width = image.shape[:2]
    debris = _debris_boxes(shade)
    debris = debris[:: len(debris) // _MOST_DEBRIS_A_PHOTO + 1]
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
        rim = np.concatenate([darkness[0], darkness[-1], darkness[:, 0], darkness[:, -1]])
        if np.abs(rim).mean() > _PLAIN_RIM:  # it would bring its background along
            continue
        points = cv2.findNonZero((inner >= max(0.2 * inner.max(), 0.06)).astype(np.uint8))
        hull = cv2.convexHull(points).reshape(-1, 2).astype(np.float32)
        # Stretched to the labelled box, which keeps the margin that the labels leave.
        outline = ((hull - hull.min(axis=0)) / np.maximum(np.ptp(hull, axis=0), 1) - 0.5) * inner.shape[::-1]
        keep = np.zeros(darkness.shape, np.float32)
        cv2.fillConvexPoly(keep, np.round(outline + np.array(darkness.shape[::-1]) / 2).astype(np.int32), 1)
        keep = cv2.blur(cv2.dilate(keep, np.ones((5, 5), np.uint8)), (3, 3), borderType=cv2.BORDER_CONSTANT)
        layers = patch * keep[..., None], glow[top:bottom, left:right] * keep[..., None]
        snug = 1.1 * (hull + 0.5 - np.array(inner.shape[::-1]) / 2)
        class_id = class_ids[index] if index < len(xyxy) else -1
        is_dark = np.count_nonzero(layers[0][..., 1] > 0.35) > 0.08 * inner.size
        cutouts.append(Cutout(*layers, outline, snug, class_id, is_dark))
    return cutouts


def without_unboxed_marks(image: Image, xyxy: Boxes) -> Image:
    """The card with its boxed insects alone. Unboxed ones would teach that an insect is none."""
    card = _bare_card(image)
    dark = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) < 0.88 * cv2.cvtColor(card, cv2.COLOR_BGR2GRAY)
    hidden = cv2.dilate(dark.astype(np.float32), np.ones((7, 7), np.uint8))
    for left, top, right, bottom in xyxy.round().astype(int).tolist():
        cv2.rectangle(hidden, (left - 1, top - 1), (right + 1, bottom + 1), 0, -1)
    hidden = cv2.blur(hidden, (3, 3))
    return cv2.blendLinear(card, image, hidden, 1 - hidden)


def _bare_card(image: Image) -> Image:
    small = cv2.resize(image, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA)
    return cv2.resize(cv2.medianBlur(small, 31), image.shape[1::-1])


def paste(
    canvas: Floats,
    cutout: Cutout,
    centre: Floats,
    zoom: float,
    rng: np.random.Generator,
    lamp: Floats | None = None,
    body_colour: Floats | None = None,
) -> Floats:
    """Put the cutout on the canvas, turned and a little stretched. Returns its box.

    `lamp` is how far a shadow falls, in x and y, as a share of the thing's size. `body_colour` is the
    colour that light from the front gives it, where it would be a silhouette.
    """
    angle = rng.uniform(0, 2 * np.pi)
    stretch = zoom * np.exp(rng.normal(0, 0.08, 2)) * (rng.choice((-1, 1)), 1)
    linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * stretch
    # Stretching to the box overfills its corners, which would make a turned box 3% too large on average.
    outline = cutout.outline * (1 - 0.045 * abs(np.sin(2 * angle))) if body_colour is None else cutout.hull
    outline = outline @ linear.T + centre
    box = np.concatenate([outline.min(axis=0), outline.max(axis=0)])
    left, top = np.maximum(box[:2] - _MARGIN * zoom, 0).astype(int)
    right, bottom = np.minimum(box[2:] + _MARGIN * zoom + 1, canvas.shape[1::-1]).astype(int)
    if right > left and bottom > top:
        own_centre = np.array(cutout.shade.shape[1::-1]) / 2 - 0.5
        matrix = np.column_stack([linear, centre - 0.5 - (left, top) - linear @ own_centre])
        size = right - left, bottom - top
        layers = [cutout.shade, cutout.glow]
        if zoom < 0.7:  # bilinear sampling would skip legs
            layers = [cv2.GaussianBlur(layer, (0, 0), 0.35 / zoom) for layer in layers]
        shade, glow = (cv2.warpAffine(layer, matrix, size) for layer in layers)
        strength = (rng.uniform(0.75, 1.25) * np.exp(rng.normal(0, 0.04, 3))).astype(np.float32)
        body = np.clip(1.6 * shade[..., 1], 0, 1)
        if lamp is not None:
            _cast_shadow(canvas, body, (left, top), lamp * min(*size, 50) * rng.uniform(0.4, 1.2), rng)
        under = canvas[top:bottom, left:right]
        # As a whitefly, or an insect in a flash. One that is faint already would vanish.
        if body_colour is not None:
            cover = np.clip(
                shade[..., 1:2] * strength * (rng.uniform(1, 1.7) / (shade[..., 1].max() + 0.05)), 0, 1
            )
            bands = np.exp(rng.uniform(0, 0.6) * rng.standard_normal((6, 6), np.float32))
            body_colour = np.minimum(body_colour * cv2.resize(bands, size)[..., None], 170)
            under += cover * (body_colour * (1.6 - cover**2) - under)
        elif rng.random() < _PALE and body.max() > 0.6 and under[..., 0].mean() < 130:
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
    card = _bare_card(image).astype(np.float32)
    loss = card - image
    overall = (cv2.transform(loss, _SUM) / (cv2.transform(card, _SUM) + 1))[..., None]
    brightest = np.maximum(np.maximum(card[..., 0], card[..., 1]), card[..., 2])[..., None]
    # A colour that the card lacks (blue, on yellow) says nothing of the insect: use the others there.
    trust = np.square(np.square(card / (brightest + 1)))
    shade = np.clip(trust * loss / (card + 1) + (1 - trust) * overall, -0.1, 1)
    return shade, image - card * (1 - shade)


def _debris_boxes(shade: Floats) -> Boxes:
    marked = (cv2.transform(shade, _SUM) > 3 * 0.15).astype(np.uint8)
    dark = cv2.dilate(marked, np.ones((5, 5), np.uint8))
    stats = cv2.connectedComponentsWithStats(dark)[2][1:]
    length = stats[:, 2:4].max(axis=1)
    stats = stats[(length >= 8) & (length <= 80)]
    return np.concatenate([stats[:, :2], stats[:, :2] + stats[:, 2:4]], axis=1).astype(np.float32)
