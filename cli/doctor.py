"""`pestwatch doctor`."""

from dataclasses import asdict
from pathlib import Path

import click

from ..edge.core.errors import PestwatchError
from .console import printable, write_json
from .options import json_option, model_option

_COLOURS = {"ok": "green", "absent": None, "problem": "red"}


@click.command()
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@model_option
@json_option
def command(sources: tuple[str, ...], model: Path | None, json_file: str | None) -> None:
    """Check engines, drivers, libraries and cameras.

    It runs the model on every engine, takes a picture from each SOURCE, and gives each problem's remedy.
    """
    from ..edge.app.doctor import examine

    findings = []
    for finding in examine(sources, model):
        findings.append(finding)
        state = click.style(f"{finding.state:8}", _COLOURS[finding.state])
        click.echo(f"{state} {printable(finding.subject):23} {printable(finding.text)}", err=json_file == "-")
    if json_file:
        write_json([asdict(finding) for finding in findings], json_file)
    if problems := [finding.subject for finding in findings if finding.state == "problem"]:
        raise PestwatchError(f"there is a problem with: {', '.join(dict.fromkeys(problems))}; see above")
