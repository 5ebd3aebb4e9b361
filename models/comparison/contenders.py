"""From `compare`'s arguments to recipes that share one budget."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import torch

from ...edge.core.errors import PestwatchError
from ..architectures import Design
from ..training.recipe import Recipe, load_recipe, recipe_from

Changes = Mapping[str, Any]

SHARED_SETTINGS = ("epochs", "minutes", "size", "batch", "seed", "split")
# In the order in which a paper's table adds them. A box loss stands for itself, against CIoU.
IMPROVEMENTS = {
    "cantaloupe": ("ema", "fusion", "wiou", "c3k2_b"),
    "kma": ("c3k2_ema", "kan", "dysample", "stride4_head", "mpdiou"),
    "wsd": ("wmconv", "shlt", "dawa"),
}
_BOX_LOSSES = ("wiou", "mpdiou")
_NETWORK_SETTINGS = {"architecture", "switches", "weights", "backbone", "box_loss", "manifest"}
_POINTS_A_CURVE = 10

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Contender:
    name: str
    recipe: Recipe

    @property
    def folder_name(self) -> str:
        return re.sub(r"[^\w+=.]+", "-", self.name).strip("-.")


def line_up(
    arguments: Sequence[str],
    overrides: Mapping[str, Any] = {},
    ablation: bool = False,
    varied: Mapping[str, Sequence[Any]] = {},
) -> list[Contender]:
    """The first is the baseline. Every recipe is checked here, before any trains."""
    if shared := [key for key in varied if key in SHARED_SETTINGS]:
        raise PestwatchError(
            f"all contenders share one '{shared[0]}', so it cannot vary; compare once for each"
        )
    contenders = []
    for argument, name in zip(arguments, _names(arguments), strict=True):
        own = _own_settings(argument, alone=len(arguments) == 1)
        rows = ablation_rows(own.get("architecture", "ranger")) if ablation else {"": {}}
        for (row, switched), (variant, changed) in product(rows.items(), _variants(varied)):
            label = " ".join(filter(None, (name, row, variant)))
            contenders.append(Contender(label, recipe_from(own, {**overrides, **switched, **changed}, label)))
    _check(contenders)
    terms = _shared_terms(contenders)
    return [Contender(each.name, _on_terms(each.recipe, terms)) for each in contenders]


def ablation_rows(architecture: str) -> dict[str, Changes]:
    """The baseline, each improvement alone, and then the improvements one on top of another."""
    if architecture not in IMPROVEMENTS:
        raise PestwatchError(f"{architecture} has no ablation table; give one of {', '.join(IMPROVEMENTS)}")
    every = IMPROVEMENTS[architecture]
    rows = [(), *((one,) for one in every), *(every[:count] for count in range(2, len(every) + 1))]
    return {
        "".join(f"+{one}" for one in row) or "baseline": {
            "box_loss": next((one for one in row if one in _BOX_LOSSES), "ciou"),
            **{f"switches.{one}": one in row for one in every if one not in _BOX_LOSSES},
            **({"switches.attention": "ema"} if "ema" in every and "ema" not in row else {}),  # nor a rival
        }
        for row in rows
    }


def _is_recipe_file(argument: str) -> bool:
    return Path(argument).suffix.lower() in (".yaml", ".yml")


def _names(arguments: Sequence[str]) -> list[str]:
    """Files of one name, such as two runs' recipe.yaml, are told apart by their folders."""
    stems = [Path(argument).stem for argument in arguments]
    return [
        f"{Path(argument).absolute().parent.name}/{stem}"
        if stems.count(stem) > 1 and stem != argument
        else stem
        for argument, stem in zip(arguments, stems, strict=True)
    ]


def _own_settings(argument: str, alone: bool) -> dict[str, Any]:
    """Beside others, a paper's network leaves its paper's recipe behind, or that would be compared too."""
    recipe = load_recipe(argument)
    if alone or _is_recipe_file(argument):
        return recipe.model_dump(exclude_unset=True)
    return recipe.model_dump(exclude_unset=True, include=_NETWORK_SETTINGS, exclude={"manifest": {"nms_iou"}})


def _variants(varied: Mapping[str, Sequence[Any]]) -> Iterator[tuple[str, Changes]]:
    for values in product(*varied.values()):
        changes = dict(zip(varied, values, strict=True))
        yield " ".join(f"{key.rpartition('.')[2]}={value}" for key, value in changes.items()), changes


def _check(contenders: Sequence[Contender]) -> None:
    folders = [each.folder_name.casefold() for each in contenders]
    for each, folder in zip(contenders, folders, strict=True):
        if folders.count(folder) > 1:
            raise PestwatchError(f"two contenders are named '{each.name}'; drop or rename one")
        with torch.device("meta"):
            Design(each.recipe.architecture, 1, each.recipe.switches).build()


def _shared_terms(contenders: Sequence[Contender]) -> dict[str, Any]:
    terms: dict[str, Any] = {}
    for key in SHARED_SETTINGS:
        stated = {c.name: getattr(c.recipe, key) for c in contenders if key in c.recipe.model_fields_set}
        if stated:
            name, terms[key] = next(iter(stated.items()))
            if len(stated) < len(contenders) or len(set(stated.values())) > 1:
                _log.info("For equal terms, all take the %s of %s: %s.", key, name, terms[key])
    return terms


def _on_terms(recipe: Recipe, terms: Changes) -> Recipe:
    """None stops early, and all are validated at the same epochs, so that their curves overlay."""
    recipe = recipe.model_copy(update={**terms, "patience": None})
    every = None if recipe.minutes else recipe.validate_every or max(recipe.epochs // _POINTS_A_CURVE, 1)
    return recipe.model_copy(update={"validate_every": every})
