"""`pestwatch export`."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .console import note, print_table, progress, write_json
from .options import json_option, scale_option, tile_option

if TYPE_CHECKING:
    from ..export.proof import Proof


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.option(
    "--out", required=True, type=click.Path(path_type=Path), metavar="FILE", help="A .onnx or .engine file."
)
@click.option(
    "--precision", type=click.Choice(("fp32", "fp16", "int8")), default="fp32", help="Default: fp32."
)
@click.option(
    "--data",
    type=click.Path(path_type=Path),
    metavar="YAML|DIR",
    help="Photos to calibrate and prove on. INT8 needs them.",
)
@click.option(
    "--size", type=click.IntRange(64, 4096), metavar="PIXELS", help="The long side of an untiled input."
)
@tile_option
@scale_option
@click.option(
    "--target", type=click.Choice(("cpu", "tensorrt")), help="What INT8 is laid out for. Default: cpu."
)
@click.option(
    "--format", type=click.Choice(("onnx", "tensorrt")), default="onnx", help="tensorrt builds for this GPU."
)
@json_option
def command(model: Path, out: Path, json_file: str | None, **settings: Any) -> None:
    """Convert a model to ONNX or TensorRT, with a proof.

    MODEL is a checkpoint, an Ultralytics .pt or an ONNX file. An export that drifts is not written.
    """
    from ..export.exporter import DriftError, export_model

    try:
        with progress("Converting", 1) as update:
            proof = export_model(model, out, on_progress=update, **settings)
    except DriftError as error:
        _report(error.proof, False, json_file)
        raise
    _report(proof, True, json_file)
    if settings["data"] is None:
        note("The proof used a drawn card; --data proves it on your own photos.")
    note(f"Wrote {out}.")


def _report(proof: Proof, passed: bool, json_file: str | None) -> None:
    if json_file:
        write_json({"passed": passed, **asdict(proof)}, json_file)
    if json_file == "-":
        return
    print_table(
        ("class", "source", "export", "lost", "new", "box IoU"),
        [(c.name, c.source_count, c.export_count, c.lost, c.new, _figure(c.box_iou)) for c in proof.classes],
        "The best boxes below the threshold, which none passes"
        if proof.candidates
        else f"Counts on {proof.photos} photo{'s' * (proof.photos != 1)}",
    )
    click.echo()
    print_table(
        ("model", "engine", "MB", "ms a photo", "mAP50", "mAP50-95"),
        [
            (
                name,
                m.engine,
                f"{m.file_bytes / 1e6:.1f}",
                f"{m.milliseconds:.1f}",
                _figure(m.map50),
                _figure(m.map50_95),
            )
            for name, m in (("source", proof.source), ("export", proof.export))
        ],
    )


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
