"""How long the page waits for its answers: on many traps with years of data, and for an uploaded photo.

python -m pestwatch.benchmarks.dashboard [--store DIR] [--photo FILE]...

The store is that of `benchmarks.overview`. Each photo is of a fresh card; by default they are simulated.
"""

import statistics
import tempfile
import time
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import click
import cv2
import numpy as np

from ..edge.app.simulation import SimulatedCard
from ..edge.dashboard.server import serve
from ..edge.dashboard.settings import Dashboard
from ..edge.dashboard.site import Site
from ..edge.station.uploads import PhotoCounter
from ..edge.store.store import Store
from .overview import fill

_VIEWS = (
    "overview?today_of=trap+7",
    "overview",
    "weeks?class=whitefly",
    "counts?source=trap+7&by=week&days=182",
    "catches?source=trap+7&limit=48",
    "review?source=trap+7",
)


def _seconds(address: str, path: str, photo: bytes | None = None) -> float:
    link, started = HTTPConnection(urlsplit(address).netloc), time.perf_counter()
    link.request("POST" if photo else "GET", f"/api/{path}", photo, {"Content-Type": "image/jpeg"})
    answer = link.getresponse()
    body = answer.read()
    if answer.status != 200:
        raise click.ClickException(f"{path}: {body.decode()}")
    return time.perf_counter() - started


def _simulated_photo(seed: int) -> bytes:
    """12 megapixels, with 100 insects."""
    card = SimulatedCard((4032, 3024), np.random.default_rng(seed))
    for _ in range(100):
        card.catch()
    return cv2.imencode(".jpg", card.photograph())[1].tobytes()


@click.command()
@click.option(
    "--store", "kept", type=click.Path(path_type=Path), help="Keep the store here, and use it again."
)
@click.option("--photo", "files", type=click.Path(exists=True, path_type=Path), multiple=True)
def main(kept: Path | None, files: tuple[Path, ...]) -> None:
    photos = [file.read_bytes() for file in files] or [_simulated_photo(seed) for seed in range(3)]
    with tempfile.TemporaryDirectory() as temporary:
        if not (folder := kept or Path(temporary) / "many").exists():
            with Store(folder, counting=True) as store:
                fill(store, traps=200, years=3, photos_a_day=1)
        with Store(folder) as store:
            ((now,),) = store.query("SELECT max(time) FROM looks")
            with serve(Site(store, "many", clock=lambda: now), Dashboard(port=0)) as address:
                for path in _VIEWS:
                    seconds = [_seconds(address, path) for _ in range(5)]
                    click.echo(
                        f"{path}: median {statistics.median(seconds):.3f} s, slowest {max(seconds):.3f} s"
                    )
        with (
            Store(Path(temporary) / "round", counting=True) as store,
            serve(Site(store, "round", count_photo=PhotoCounter(store)), Dashboard(port=0)) as address,
        ):
            seconds = [_seconds(address, "photos?source=door&fresh_card=true", photo) for photo in photos]
    click.echo(
        f"uploads, of which the first opens the model: {', '.join(f'{each:.2f} s' for each in seconds)}"
    )


if __name__ == "__main__":
    main()
