"""A page of a detector's mistakes, worst photo first."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from itertools import zip_longest
from pathlib import Path

import cv2
import numpy as np

from ...edge.core.arrays import Image
from ...edge.core.resizing import scaled_size
from ..data.photos import LabelledPhoto
from ..pages import heading, paragraph, picture, write_page
from .matching import Outcome
from .predictions import as_taken
from .report import PhotoReport, Report

MOST_PHOTOS, MOST_CLOSE_UPS = 50, 24
_LONG_SIDE, _CLOSE_UP_SIDE = 1200, 144
_CLOSE_UP_IN_BOXES = 2
# BGR, from Okabe and Ito's colours, which the colour-blind can tell apart.
_COLOURS = {
    "right": (115, 158, 0),
    "missed": (178, 114, 0),
    "false": (0, 94, 213),
    "confused": (167, 121, 204),
}


def write_gallery(
    report: Report,
    photos: Sequence[LabelledPhoto],
    path: Path,
    heat_maps: Mapping[LabelledPhoto, Path] = {},
) -> None:
    wrong = [pair for pair in zip(report.photos, photos, strict=True) if pair[0].mistakes]
    wrong.sort(key=lambda pair: -len(pair[0].mistakes))
    summary = f"{len(wrong)} of {len(photos)} photos have a mistake."
    summary += f" These are the worst {MOST_PHOTOS}." if len(wrong) > MOST_PHOTOS else ""
    key = " ".join(
        f'<span style="border: 3px solid rgb{colour[::-1]}; padding: 0 .4em">{kind}</span>'
        for kind, colour in _COLOURS.items()
    )
    sections = (
        part
        for result, photo in wrong[:MOST_PHOTOS]
        for part in _section(result, photo, heat_maps.get(photo))
    )
    write_page(path, "Mistakes, worst photo first", [paragraph(summary), f"<p>{key}</p>", *sections])


def shown(image: Image) -> Image:
    """A copy that fits a page."""
    size = image.shape[1], image.shape[0]
    return cv2.resize(image, scaled_size(size, min(_LONG_SIDE / max(size), 1)), interpolation=cv2.INTER_AREA)


def jpeg(image: Image) -> bytes:
    return cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, 85))[1].tobytes()


def _section(result: PhotoReport, photo: LabelledPhoto, heat_map: Path | None) -> Iterator[str]:
    image, kinds = as_taken(photo).image, [outcome.kind for outcome in result.outcomes]
    canvas = shown(image)
    for outcome in result.outcomes:
        _draw(canvas, outcome, (0, 0), canvas.shape[1] / image.shape[1])
    counts = ", ".join(f"{kinds.count(kind)} {kind}" for kind in _COLOURS if kind in kinds)
    yield heading(photo.path.name)
    yield paragraph(f"{counts}; {result.problem}" if result.problem else counts)
    yield picture(jpeg(canvas), "jpeg", counts)
    if heat_map:
        yield " " + picture(heat_map.read_bytes(), "jpeg", "heat map")
    yield "<div>"
    for outcome in _varied(result.mistakes)[:MOST_CLOSE_UPS]:
        close_up = picture(jpeg(_close_up(image, outcome)), "jpeg", outcome.kind)
        yield f"<figure>{close_up}<figcaption>{escape(_caption(outcome))}</figcaption></figure>"
    yield "</div>"


def _varied(mistakes: Sequence[Outcome]) -> list[Outcome]:
    """The kinds take turns, so that a hundred misses hide no confusion. The surest boxes come first."""
    ranked = sorted(mistakes, key=lambda outcome: -(outcome.score or 0))
    by_kind = ([outcome for outcome in ranked if outcome.kind == kind] for kind in _COLOURS)
    return [outcome for turn in zip_longest(*by_kind) for outcome in turn if outcome]


def _caption(outcome: Outcome) -> str:
    if outcome.kind == "missed":
        return f"missed {outcome.true_class}"
    start = "false" if outcome.kind == "false" else f"{outcome.true_class} taken for"
    return f"{start} {outcome.found_class}, {outcome.score:.2f}"


def _close_up(image: Image, outcome: Outcome) -> Image:
    corners, size = np.reshape(outcome.xyxy, (2, 2)), image.shape[1::-1]
    side = max(_CLOSE_UP_IN_BOXES * float(np.ptp(corners, axis=0).max()), 32)
    sides = np.minimum(round(side), size)
    left, top = np.clip(corners.mean(0) - sides / 2, 0, size - sides).astype(int).tolist()
    part, scale = image[top : top + sides[1], left : left + sides[0]], _CLOSE_UP_SIDE / int(sides.max())
    smoothing = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    canvas = cv2.resize(part, scaled_size((part.shape[1], part.shape[0]), scale), interpolation=smoothing)
    _draw(canvas, outcome, (left, top), scale)
    return canvas


def _draw(canvas: Image, outcome: Outcome, origin: tuple[int, int], scale: float) -> None:
    """A mistake has a white rim, which shows on a card or a leaf of any colour."""
    first, second = ((np.reshape(outcome.xyxy, (2, 2)) - origin) * scale).round().astype(int).tolist()
    if outcome.kind != "right":
        cv2.rectangle(canvas, first, second, (255, 255, 255), 3)
    cv2.rectangle(canvas, first, second, _COLOURS[outcome.kind], 1 if outcome.kind == "right" else 2)
