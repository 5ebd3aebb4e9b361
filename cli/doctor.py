"""`pestwatch doctor`."""

from pathlib import Path

import click

from ..edge.core.errors import PestwatchError
from .console import note, printable, write_json
from .options import json_option, model_option

_COLOURS = {"ok": "green", "absent": None, "problem": "red"}


@click.command()
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@model_option
@json_option
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Also check the GPU's kernels and time each engine, into a file that holds no secrets.",
)
def command(sources: tuple[str, ...], model: Path | None, json_file: str | None, report: Path | None) -> None:
    """Check engines, drivers, libraries and cameras.

    It runs the model on every engine, takes a picture from each SOURCE, and gives each problem's remedy.
    """
    from ..edge.app.doctor import examine
    from ..edge.app.doctor_report import examine_and_report

    findings = []
    for finding in examine_and_report(sources, model, report) if report else examine(sources, model):
        findings.append(finding)
        state = click.style(f"{finding.state:8}", _COLOURS[finding.state])
        click.echo(f"{state} {printable(finding.subject):23} {printable(finding.text)}", err=json_file == "-")
    if json_file:
        write_json([finding.to_dict() for finding in findings], json_file)
    if report:
        note(f"The report is in {report}.")
    if problems := [finding.subject for finding in findings if finding.state == "problem"]:
        raise PestwatchError(f"there is a problem with: {', '.join(dict.fromkeys(problems))}; see above")
