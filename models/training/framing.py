"""Whether a model trains on whole photos or on crops, written as the manifest that makes `detect` match."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...edge.core.boxes import area
from ...edge.core.errors import PestwatchError
from ...edge.model.manifest import Manifest
from ..data.photos import LabelledPhoto
from .recipe import Recipe

WANTED_SIDE = 20  # pixels, for three insects in four
WORTH_CROPPING = 1.5  # how much larger than in a whole photo they must get


def plan_manifest(recipe: Recipe, photos: Sequence[LabelledPhoto], classes: Sequence[str]) -> Manifest:
    fields: dict[str, Any] = {"size": recipe.size, "architecture": recipe.architecture}
    given = recipe.manifest.model_dump(exclude_none=True)
    tile = "auto" if "context" in given else recipe.size  # with no global attention, any tile will do
    if "scale" in given or "long_side" in given:
        fields["tile"] = tile
    elif "tile" not in given and (scale := _crop_scale(photos, recipe.size)):
        fields |= {"tile": tile, "scale": scale}
    try:
        return Manifest(tuple(classes), **fields | given)
    except ValueError as error:
        raise PestwatchError(f"the recipe's manifest is wrong: {error}; correct it") from error


def _crop_scale(photos: Sequence[LabelledPhoto], size: int) -> float | None:
    if not any(photo.labels for photo in photos):
        raise PestwatchError("the training photos have no boxes; check that their labels are in place")
    sides = np.sqrt(np.concatenate([area(photo.xyxy) for photo in photos]))
    fitted = np.concatenate([np.full(len(p.xyxy), size / max(p.width, p.height)) for p in photos])
    scale = min(1.0, WANTED_SIDE / float(np.quantile(sides, 0.25)))
    gain = np.quantile(sides * scale, 0.25) / np.quantile(sides * fitted, 0.25)
    return float(f"{scale:.2g}") if gain > WORTH_CROPPING else None
