"""Every setting of a training run, with its default."""

import copy
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    ValidationError,
    field_validator,
)

from ...edge.core.errors import PestwatchError
from ...edge.core.validation import Section, first_problem
from ...edge.model.bundled import BUNDLED_VIDEO_MODEL
from ...edge.model.description import BUNDLED_MODEL, is_checkpoint
from ..architectures import Switch, default_switches
from ..checkpoint import load_checkpoint
from ..data.text import read_text
from ..networks.pretrained import PUBLISHED_BACKBONE
from .box_losses import BoxLossName

Share = Annotated[float, Field(ge=0, le=1)]
BUNDLED = {"bundled": BUNDLED_MODEL} | {file.stem: file for file in (BUNDLED_MODEL, BUNDLED_VIDEO_MODEL)}
SCALE_FIELDS = ("scale", "long_side", "insect_side")


class Augmentation(Section):
    mosaic: Share = 1.0
    plain_epochs: NonNegativeInt = 10  # at the end, with no mosaic; at most a quarter of the run
    max_overlap: Share = 1.0  # a mosaic in which two boxes have a higher IoU is drawn again
    together: list[list[str]] | None = None  # groups of classes that may share a mosaic
    hsv: tuple[Share, Share, Share] = (0.015, 0.7, 0.4)
    scale: tuple[PositiveFloat, PositiveFloat] = (0.5, 1.5)
    translate: Share = 0.1
    degrees: NonNegativeFloat = 0
    flip_horizontal: Share = 0.5
    flip_vertical: Share = 0
    flip_oversample: (
        Literal["rare"] | tuple[str, ...]
    ) = ()  # classes whose photos come a second time, flipped


class Deployment(Section):
    """Fields of the trained model's manifest. Training works out the framing and thresholds left unset."""

    size: PositiveInt | None = None
    tile: Annotated[int, Field(ge=64, le=4096)] | Literal["auto", "off"] | None = None
    scale: Annotated[float, Field(gt=0, le=16)] | None = None
    long_side: PositiveInt | None = None
    insect_side: PositiveFloat | None = None
    card_only: bool | None = None
    thresholds: tuple[Share, ...] | None = None
    nms_iou: Share | None = None
    stride: PositiveInt | None = None
    context: PositiveInt | None = None
    origin: str | None = None
    licence: str | None = None

    @field_validator("tile", mode="before")
    @classmethod
    def _bare_off(cls, value: object) -> object:
        return "off" if value is False else value  # which is how YAML reads the word


class Recipe(Section):
    architecture: Annotated[str, StringConstraints(to_lower=True)] = "ranger"
    switches: dict[str, Switch] = Field(default_factory=dict)
    weights: str | None = None  # a checkpoint to start from
    backbone: str | None = PUBLISHED_BACKBONE  # ranger's first weights: a name on the hub, a file or a folder

    size: Annotated[int, Field(ge=64, le=4096, multiple_of=32)] = (
        640  # left unset, it is lowered to suit the data
    )
    batch: Annotated[int, Field(ge=2)] = 16  # over all devices
    update_batch: PositiveInt | None = None  # gradients accumulate until they cover this many images
    epochs: PositiveInt = 100
    minutes: PositiveFloat | None = None  # in place of `epochs`
    patience: PositiveInt | None = None  # stop after this many epochs with no better mAP50-95
    validate_every: PositiveInt | None = None  # epochs; by default, as often as a tenth of the time allows
    seed: NonNegativeInt = 0
    split: tuple[PositiveFloat, PositiveFloat, NonNegativeFloat] | None = None  # of a set that has none

    optimizer: Literal["adamw", "muon", "sgd"] = "muon"
    learning_rate: PositiveFloat | None = (
        None  # by default, the optimiser's own: see `learner.RATE_AND_DECAY`
    )
    pretrained_rate: Share = 0.125  # of `learning_rate`, for kernels that come from `weights` or `backbone`
    weight_decay: NonNegativeFloat | None = None
    momentum: Annotated[float, Field(gt=0, lt=1)] = 0.937
    schedule: Literal["linear", "cosine"] = "linear"
    final_rate: Share = 0.01  # of `learning_rate`
    warmup_epochs: NonNegativeFloat = 3  # at most a fifth of the run
    warmup_bias_rate: NonNegativeFloat = 0

    box_loss: BoxLossName = "ciou"
    loss_weights: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = (7.5, 1.5, 1.5)
    enlarge_small_boxes: bool = True  # to the second stride, so that a tiny insect still gets cells

    source: str = "photos"  # a key of `batches.SAMPLERS`
    augmentation: Augmentation = Augmentation()
    manifest: Deployment = Deployment()

    mixed_precision: bool = True
    workers: NonNegativeInt | None = None  # processes that prepare batches; by default, only for a GPU
    cache_gigabytes: NonNegativeFloat = 2

    @field_validator("backbone")
    @classmethod
    def _none_in_words(cls, value: str | None) -> str | None:
        return None if str(value).lower() == "none" else value


def load_recipe(name: str, overrides: Mapping[str, Any] = {}) -> Recipe:
    """From an architecture's name, a recipe file, or a checkpoint or the bundled model to fine-tune.

    An architecture brings its own recipe where configs/ has one. A key of `overrides` may be a dotted path.
    """
    if Path(name).suffix.lower() in (".yaml", ".yml"):
        settings = _parse(read_text(Path(name)), name)
        for key in ("weights", "backbone"):
            if isinstance(value := settings.get(key), str) and (key == "weights" or _is_local(name, value)):
                settings[key] = str(Path(name).parent / Path(value).expanduser())
    elif name in BUNDLED or is_checkpoint(Path(name)):
        settings = _fine_tuning(name, keep_scale=not any(f"manifest.{f}" in overrides for f in SCALE_FIELDS))
    else:
        settings = _own_settings(name.lower())
    return recipe_from(settings, overrides, name)


def recipe_from(settings: dict[str, Any], overrides: Mapping[str, Any], name: str) -> Recipe:
    """`name` is for errors."""
    settings = copy.deepcopy(settings)
    for path, value in overrides.items():
        _override(settings, path, copy.deepcopy(value))
    for key in ("weights", "backbone"):  # a run saves its recipe elsewhere
        if isinstance(value := settings.get(key), str) and (key == "weights" or Path(value).exists()):
            settings[key] = str(Path(value).absolute())
    try:
        recipe = Recipe.model_validate(settings)
    except ValidationError as error:
        raise PestwatchError(
            f"{name}, {first_problem(error)}; see the settings in docs/training.md"
        ) from error
    if recipe.backbone not in (None, PUBLISHED_BACKBONE) and (
        recipe.architecture != "ranger" or recipe.weights
    ):
        raise PestwatchError("only ranger takes a backbone, and not together with weights; drop the backbone")
    return recipe


def _is_local(recipe_file: str, backbone: str) -> bool:
    return (Path(recipe_file).parent / Path(backbone).expanduser()).exists()


def _fine_tuning(name: str, keep_scale: bool) -> dict[str, Any]:
    file = BUNDLED[name].with_suffix(".safetensors") if name in BUNDLED else Path(name)
    start = load_checkpoint(file)
    settings = _own_settings(start.design.architecture)
    settings |= {"switches": dict(start.design.switches), "weights": str(file)}
    if name in BUNDLED:  # its framing suits any photo; another model's suits only its own data
        kept = ("tile", "context", "nms_iou", *(SCALE_FIELDS if keep_scale else ()))
        settings["manifest"] = {field: getattr(start.manifest, field) for field in kept}
    return settings


def _override(settings: dict[str, Any], path: str, value: Any) -> None:
    *groups, key = path.split(".")
    for step in groups:
        settings = settings.setdefault(step, {})
        if not isinstance(settings, dict):
            raise PestwatchError(f"'{step}' is a single setting, so there is no '{path}'; correct the name")
    settings[key] = value


def _own_settings(architecture: str) -> dict[str, Any]:
    """A variant such as `kma-three-level` follows its family's recipe, with its own switches."""
    defaults = default_switches(architecture)
    file = files("pestwatch.configs") / f"{architecture.partition('-')[0]}.yaml"
    settings = _parse(file.read_text("utf-8"), architecture) if file.is_file() else {}
    if settings.get("architecture") != architecture:
        settings |= {"architecture": architecture, "switches": defaults}
    return settings


def parse_yaml(text: str, where: str) -> Any:
    try:
        value = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise PestwatchError(f"{where}: {' '.join(str(error).split())}; repair the YAML") from error
    return value


def _parse(text: str, where: str) -> dict[str, Any]:
    settings = parse_yaml(text, where)
    if not isinstance(settings, dict):
        raise PestwatchError(f"{where} is no recipe; write a setting a line, such as `architecture: ranger`")
    return settings
