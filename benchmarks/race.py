"""Contenders on one job, taking turns, so that a drifting machine treats them alike."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from ..edge.core.arrays import Boxes
from ..edge.core.boxes import match

Contender = Callable[[], Iterable[Boxes]]
"""Does the whole job, and gives each frame's boxes."""

# A small go-between: a child's peak memory starts from that of the process that starts it.
_WATCHER = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
sys.exit(status != 0)
"""


@dataclass(frozen=True)
class Finish:
    per_second: float
    boxes: list[Boxes]


def race(contenders: Mapping[str, Contender], rounds: int) -> dict[str, Finish]:
    """The median over the rounds, after one round that loads, compiles and warms up."""
    boxes = {name: list(run()) for name, run in contenders.items()}
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            start = time.perf_counter()
            rates[name].append(len(list(run())) / (time.perf_counter() - start))
    return {name: Finish(median(rates[name]), boxes[name]) for name in contenders}


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    """At the peak."""


def watch_command(command: Sequence[object]) -> Cost:
    done = subprocess.run(
        [sys.executable, "-c", _WATCHER, *map(str, command)], capture_output=True, check=True
    )
    return Cost(*map(float, done.stdout.split()))


def race_commands(commands: Mapping[str, Sequence[object]], rounds: int) -> dict[str, Cost]:
    """Each command's medians, from start to exit, after one unmeasured run."""
    costs = [{name: watch_command(command) for name, command in commands.items()} for _ in range(1 + rounds)]
    return {
        name: Cost(*map(median, zip(*(each[name] for each in costs[1:]), strict=True))) for name in commands
    }


def f1(found: Sequence[Boxes], truth: Sequence[Boxes], min_iou: float = 0.5) -> float:
    matched = sum(len(match(a, b, min_iou)[0]) for a, b in zip(found, truth, strict=True))
    return 2 * matched / max(sum(map(len, found)) + sum(map(len, truth)), 1)
