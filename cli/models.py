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
    from ..models.architectures import ARCHITECTURES

    entries = [_entry(name, classes) for name in ([architecture] if architecture else ARCHITECTURES)]
    if json_file:
        write_json(entries[0] if architecture else entries, json_file)
    if json_file != "-":
        print_table(_HEADERS, map(_row, entries))
        click.echo(
            "\nThe first figures are counted as the paper does. The deployed ones have BatchNorm folded,"
            "\nleave out layers that feed nothing, and include attention's matrix products."
        )


def _entry(name: str, classes: int | None) -> dict[str, Any]:
    from ..models.architectures import Design, default_switches
    from ..models.cost import PUBLISHED, Convention, deployed_cost, paper_cost
    from ..models.training.recipe import load_recipe

    recipe = load_recipe(name)
    family = PUBLISHED.get(recipe.architecture) or PUBLISHED.get(recipe.architecture.partition("-")[0])
    design = Design(recipe.architecture, classes or (family.classes if family else 80), recipe.switches)
    counted, deployed = (
        paper_cost(design, family.convention if family else Convention()),
        deployed_cost(design),
    )
    unchanged = recipe.switches.items() <= default_switches(recipe.architecture).items()
    paper = PUBLISHED.get(recipe.architecture) if unchanged else None
    return {
        "architecture": design.architecture,
        "classes": design.classes,
        "parameters": counted.parameters,
        "gflops": round(counted.gflops, 3),
        "deployed_parameters": deployed.parameters,
        "deployed_gflops": round(deployed.gflops, 3),
        "paper": paper and {key: getattr(paper, key) for key in ("classes", "million_parameters", "gflops")},
    }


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
