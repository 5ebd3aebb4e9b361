"""How a model sees the photos: whole or in crops, and how large. The manifest makes `detect` match."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...edge.core.boxes import area, sides
from ...edge.core.errors import PestwatchError
from ...edge.detect.framing import Framing
from ...edge.model.description import Model
from ...edge.model.layout import round_up
from ...edge.model.manifest import Manifest
from ..data.photos import LabelledPhoto
from .recipe import Recipe

WANTED_SIDE = 20  # pixels, for three insects in four
LEAST_SIDE, MOST_ENLARGEMENT = 12, 3  # photos are enlarged only for insects that hardly fill a cell
WORTH_CROPPING = 1.5  # how much larger than in a whole photo they must get
# Small crops give many steps a minute. Smaller ones would be mostly border.
SMALLEST_CROP, CROP_IN_INSECTS = 256, 2.5
# A second box on a small insect overlaps the first less than on a large one.
NMS_IOU_OF_WHOLE_PHOTOS, NMS_IOU_OF_CROPS = 0.6, 0.45
NETWORKS_FOR_ANY_TILE = ("ranger", "scout")  # they have no attention over the whole input


def plan_framing(
    recipe: Recipe, photos: Sequence[LabelledPhoto], classes: Sequence[str]
) -> tuple[Recipe, Manifest]:
    """The recipe, with a size that suits the photos if it names none, and the model's manifest."""
    if not any(photo.labels for photo in photos):
        raise PestwatchError("the training photos have no boxes; check that their labels are in place")
    given = recipe.manifest.model_dump(exclude_none=True)
    size_is_given = "size" in recipe.model_fields_set
    size = recipe.size if size_is_given else min(recipe.size, _size_that_loses_nothing(photos))
    fields: dict[str, Any] = {"size": size, "architecture": recipe.architecture}
    if given.keys() & {"scale", "long_side", "insect_side"}:
        fields["tile"] = "auto"
    elif "tile" not in given and (scale := _crop_scale(photos, size)):
        fields |= {"tile": "auto", "scale": scale}

    manifest = _manifest(classes, fields | given)
    fields["nms_iou"] = NMS_IOU_OF_WHOLE_PHOTOS if manifest.tile == "off" else NMS_IOU_OF_CROPS
    if manifest.tile != "off":
        if not size_is_given:
            size = min(recipe.size, _crop_size(photos, manifest))
        if "context" not in given and recipe.architecture not in NETWORKS_FOR_ANY_TILE:
            fields["tile"] = size
    return recipe.model_copy(update={"size": size}), _manifest(classes, fields | given)


def _manifest(classes: Sequence[str], fields: dict[str, Any]) -> Manifest:
    try:
        return Manifest(tuple(classes), **fields)
    except ValueError as error:
        raise PestwatchError(f"the recipe's manifest is wrong: {error}; correct it") from error


def _small_side(photos: Sequence[LabelledPhoto], fitted_into: int | None = None) -> float:
    """The side in pixels that three insects in four reach."""
    scales = [fitted_into / max(p.width, p.height) if fitted_into else 1 for p in photos]
    every = [scale * np.sqrt(area(photo.xyxy)) for photo, scale in zip(photos, scales, strict=True)]
    return float(np.quantile(np.concatenate(every), 0.25))


def _size_that_loses_nothing(photos: Sequence[LabelledPhoto]) -> int:
    long_side = float(np.quantile([max(photo.width, photo.height) for photo in photos], 0.9))
    return max(round_up(long_side * max(WANTED_SIDE / _small_side(photos), 1), 32), 64)


def _crop_scale(photos: Sequence[LabelledPhoto], size: int) -> float | None:
    side = _small_side(photos)
    scale = min(WANTED_SIDE / side, max(LEAST_SIDE / side, 1), MOST_ENLARGEMENT)
    return float(f"{scale:.2g}") if side * scale > WORTH_CROPPING * _small_side(photos, size) else None


def _crop_size(photos: Sequence[LabelledPhoto], manifest: Manifest) -> int:
    if isinstance(manifest.tile, int):
        return round_up(manifest.tile, 32)
    framing = Framing.choose(Model(Path(), manifest))
    lengths = [
        sides(p.xyxy).max(1) * framing.labelled_layout((p.width, p.height), p.xyxy).scaled[0] / p.width
        for p in photos
    ]
    return max(
        round_up(CROP_IN_INSECTS * float(np.quantile(np.concatenate(lengths), 0.99)), 32), SMALLEST_CROP
    )
