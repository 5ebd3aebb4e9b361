"""Every command from a cold start, on small and large simulated inputs: does cost grow faster than work?

python -m pestwatch.benchmarks.wide [--only WORD] [--photos 10000]
"""

import os
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from itertools import count
from pathlib import Path

import click
import cv2
import numpy as np

from ..edge.app.simulation import scattered_card, simulated_trap
from ..edge.core.arrays import Size
from .race import watch_command
from .scenes import write_h264

_SIZES = {"VGA": (640, 480), "1080p": (1920, 1080), "4K": (3840, 2160)}
_FRAMES = 150


@cache
def _photo(size: Size, insects: int) -> str:
    cv2.imwrite(name := f"{size[0]}-{insects}.jpg", scattered_card(size, insects))
    return name


def _copies(photo: str, copies: int) -> Path:
    (folder := Path(f"{copies} of {photo}")).mkdir(exist_ok=True)
    for number in range(len(os.listdir(folder)), copies):
        (folder / f"{number}.jpg").hardlink_to(photo)
    return folder


def _video(size: Size) -> Path:
    card = np.asarray(cv2.imread(_photo(size, 30)))
    return write_h264(Path(f"{size[0]}.mp4"), (np.roll(card, 4 * n, axis=1) for n in range(_FRAMES)))


def _season(days: int) -> Path:
    (folder := Path(f"{days} days")).mkdir()
    for photo in simulated_trap(1.78e9, days, 10, 0):
        cv2.imwrite(str(path := folder / f"{photo.time:.0f}.jpg"), photo.image)
        os.utime(path, (photo.time, photo.time))
    return folder


def _jobs(most_photos: int) -> Iterator[tuple[str, list[object]]]:
    stores = (f"store-{number}" for number in count())
    yield "--help", ["--help"]
    for name, size in (_SIZES | {"48-megapixel": (8000, 6000)}).items():
        yield f"detect, a {name} photo", ["detect", _photo(size, 30)]
    for copies in (100, most_photos):
        yield f"detect, {copies:,} VGA photos", ["detect", _copies(_photo(_SIZES["VGA"], 30), copies)]
    hundred = _copies(_photo(_SIZES["VGA"], 30), 100)
    yield "detect --save, 100 VGA photos", ["detect", hundred, "--save", "seen"]
    for insects in (0, 500, 5000):
        card = _photo((5120, 3840), insects)
        yield f"detect --scale 1, 20 megapixels, {insects:,} insects", ["detect", card, "--scale", 1]
    for name, size in _SIZES.items():
        yield f"detect, {_FRAMES} frames of {name}", ["detect", _video(size)]
    yield f"detect --save, {_FRAMES} frames of 1080p", ["detect", _video(_SIZES["1080p"]), "--save", "seen"]
    for days in (3, 30):
        arguments = ["run", _season(days), "--store", store := next(stores), "--no-dashboard"]
        yield f"run, {10 * days} photos of a trap", arguments
    yield "run, the same 300 again", arguments
    yield "report of those, as HTML", ["report", "--store", store, "--format", "html"]
    yield "recount of those, with another threshold", ["recount", "--store", store, "--conf", 0.5]
    yield "card, to declare a change", ["card", "--store", store]
    arguments = ["run", _video(_SIZES["VGA"]), "--store", next(stores), "--no-dashboard"]
    yield f"run, {_FRAMES} frames of VGA", arguments
    yield "demo", ["demo", "--no-dashboard"]
    yield "doctor", ["doctor"]
    yield "models", ["models"]


@click.command(help=__doc__)
@click.option("--only", default="", help="Just the jobs with this in their name.")
@click.option("--photos", default=10_000, show_default=True, help="In the largest folder.")
def main(only: str, photos: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print("| | seconds | CPU seconds | peak MB |\n|---|--:|--:|--:|")
        for name, arguments in _jobs(photos):
            if only in name:
                cost = watch_command([sys.executable, "-m", "pestwatch.cli", *arguments])
                print(
                    f"| {name} | {cost.seconds:.2f} | {cost.cpu_seconds:.2f} | {cost.megabytes:.0f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
