"""The networks' sizes, as `pestwatch models` lists them.

Counting them all takes ten seconds and PyTorch, so the counts for the usual classes are kept in a file.
After changing a network, write it anew: python -m pestwatch.models.catalogue
"""

from pathlib import Path
from typing import Any

import yaml

COUNTS_FILE = Path(__file__).with_suffix(".yaml")


def entries(name: str | None = None, classes: int | None = None) -> list[dict[str, Any]]:
    """Of every architecture, or of one architecture or recipe."""
    kept = {entry["architecture"]: entry for entry in yaml.safe_load(COUNTS_FILE.read_bytes())}
    return [
        kept[each] if each in kept and classes in (None, kept[each]["classes"]) else count(each, classes)
        for each in ([name] if name else kept)
    ]


def count(name: str, classes: int | None = None) -> dict[str, Any]:
    """By default, for the classes of the network's paper, or else 80."""
    from .architectures import Design, default_switches
    from .cost import PUBLISHED, Convention, deployed_cost, paper_cost
    from .training.recipe import load_recipe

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


if __name__ == "__main__":
    from .architectures import ARCHITECTURES

    counts = yaml.safe_dump(list(map(count, ARCHITECTURES)), sort_keys=False)
    COUNTS_FILE.write_text(f"# Written by catalogue.py.\n{counts}", "utf-8")
