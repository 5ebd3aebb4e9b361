"""Imports run one way: cli and benchmarks -> export -> models -> edge."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = {"edge": 0, "models": 1, "export": 2, "benchmarks": 3, "cli": 3}
PEERS = {"ultralytics", "sahi", "trackers", "supervision"}


def imported(file):
    """Our folders and the outside packages that a file imports, at any depth."""
    depth = len(file.relative_to(ROOT).parts)
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level in (0, depth):
            yield from (
                [node.module.partition(".")[0]] if node.module else (alias.name for alias in node.names)
            )


@pytest.mark.parametrize("folder", LAYERS)
def test_imports_run_one_way(folder):
    forbidden = {"pestwatch", *(other for other, layer in LAYERS.items() if layer > LAYERS[folder])}
    forbidden |= {"edge": {"torch", *PEERS}, "benchmarks": set()}.get(folder, PEERS)
    files = list((ROOT / folder).rglob("*.py"))
    assert files
    assert [(file.name, name) for file in files for name in imported(file) if name in forbidden] == []
