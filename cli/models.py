"""`pestwatch models`."""

from typing import Any

import click

from .console import print_table, write_json
from .options import json_option

_HEADERS = (
    "architecture", "classes", "parameters", "GFLOPs", "paper: M / GFLOPs", "deployed: parameters", "GFLOPs",
)  # fmt: skip


@click.command()
@click.argument("architecture", required=False, metavar="[ARCHITECTURE|RECIPE]")
@click.option("--classes", type=click.IntRange(1, 10_000), metavar="N", help="Default: the paper's, or 80.")
@json_option
def command(architecture: str | None, classes: int | None, json_file: str | None) -> None:
    """List the networks' sizes beside the papers'. GFLOPs are at 640x640."""
    from ..models import catalogue

    entries = catalogue.entries(architecture, classes)
    if json_file:
        write_json(entries[0] if architecture else entries, json_file)
    if json_file != "-":
        print_table(_HEADERS, map(_row, entries))
        click.echo(
            "\nThe first figures are counted as the paper does. The deployed ones have BatchNorm folded,"
            "\nleave out layers that feed nothing, and include attention's matrix products."
        )


def _row(entry: dict[str, Any]) -> list[str]:
    paper = entry["paper"]
    comparable = paper and paper["classes"] == entry["classes"]
    return [
        entry["architecture"],
        entry["classes"],
        f"{entry['parameters']:,}",
        f"{entry['gflops']:.2f}",
        f"{paper['million_parameters']} / {paper['gflops']}" if comparable else "-",
        f"{entry['deployed_parameters']:,}",
        f"{entry['deployed_gflops']:.2f}",
    ]
