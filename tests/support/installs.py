"""What pestwatch asks of pip on another machine, and Pythons like that machine's."""

import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from rtsp import program

ROOT = Path(__file__).parents[2]
PROJECT = pytest.importorskip("tomllib").loads((ROOT / "pyproject.toml").read_text())["project"]
JETSON_KERNEL = "5.15.148-tegra"


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{done.returncode}: {done.stdout[-2000:]}{done.stderr[-4000:]}"
    return done.stdout


def requirements(extras, markers):
    """Ours are settled here, since uv cannot be told another machine's kernel."""
    wanted, waiting = [], [*PROJECT["dependencies"], f"pestwatch[{','.join(extras)}]"]
    while waiting:
        need = Requirement(waiting.pop())
        applies, need.marker = not need.marker or need.marker.evaluate(markers), None
        if applies and need.name == "pestwatch":
            waiting += [line for extra in need.extras for line in PROJECT["optional-dependencies"][extra]]
        elif applies:
            wanted.append(str(need))
    return "\n".join(wanted)


def uv_pip(*arguments, **options):
    return call(sys.executable, "-m", "uv", "pip", *arguments, "--quiet", **options)


def python_3_10(folder, *options):
    create = "create", "-y", "-q", "--always-copy", "-c", "conda-forge", *options
    call(program("micromamba"), *create, "-p", folder, "python=3.10")
    return folder / "bin" / "python3.10"
