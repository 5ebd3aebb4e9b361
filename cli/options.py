"""Options that several commands share."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..edge.engines import ENGINE_NAMES
from .console import note

if TYPE_CHECKING:
    from ..edge.detect.detector import Detector


class _Number(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return self.fail(f"{value} is no number.", param, ctx) if math.isnan(number) else number


def _parse_tile(_context: click.Context, _option: click.Parameter, text: str | None) -> int | str | None:
    if text is None or text in ("auto", "off"):
        return text
    if not text.isdecimal():
        raise click.BadParameter("give a number of pixels, auto or off")
    return int(text)


model_option = click.option(
    "--model", type=click.Path(path_type=Path), metavar="FILE", help="Default: the bundled model."
)
engine_choice = click.Choice([*ENGINE_NAMES, "torch"])
engine_option = click.option(
    "--engine", type=engine_choice, default="auto", help="Default: the fastest that works."
)
conf_option = click.option("--conf", type=_Number(0, 1), metavar="X", help="The score that a box must pass.")
tile_option = click.option(
    "--tile", callback=_parse_tile, metavar="PIXELS|auto|off", help="Default: as the model was trained."
)
scale_option = click.option(
    "--scale", type=_Number(0, 16, min_open=True), metavar="X", help="Resize each frame by X before tiling."
)
names_option = click.option(
    "--names", metavar="FILE|greenhouse", help="Name the species, as `pestwatch teach` taught them."
)
json_option = click.option("--json", "json_file", metavar="FILE|-", help="Write the result as JSON.")


def open_detector(model: Path | None, engine: str, **settings: Any) -> Detector:
    """The detector for any model file, with a note of what runs where."""
    from ..edge.detect.detector import Detector
    from ..edge.model.description import is_checkpoint

    if model and (engine == "torch" or is_checkpoint(model)):
        from ..models.torch_engine import open_detector as open_any

        detector = open_any(model, engine, **settings)
    else:
        detector = Detector(model, engine, **settings)
    note(f"Running {detector.description} on {detector.engine.name}.")
    return detector
