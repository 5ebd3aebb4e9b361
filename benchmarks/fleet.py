"""Many stations publish through a broker that is killed in the middle. Does each event arrive exactly once?

python -m pestwatch.benchmarks.fleet [--stations 200] [--events 100000]
"""

import logging
import multiprocessing
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack
from multiprocessing.synchronize import Event as Flag
from pathlib import Path
from typing import Any

import click

from ..edge.core.faults import Faults
from ..edge.fleet.publisher import Publisher
from ..edge.fleet.settings import Mqtt
from ..edge.store.records import Batch, Event, Source
from ..edge.store.store import Store
from .servers import Mosquitto, wait_until

_STATIONS_A_PROCESS = 50  # select() takes no file descriptor above 1023
_BATCHES = 5
_START = 1.78e9


def _station(folder: Path, name: str, events: int, broker: str, stopping: threading.Event) -> None:
    """Counts its events in a few batches, while its publisher runs."""

    def health() -> dict[str, Any]:
        sizes = dict.fromkeys(("uptime_seconds", "disk_free_bytes", "store_bytes"), 0)
        return {"time": time.time(), "ok": True, "engine": "", "temperature_c": None, "faults": {},
                "cameras": [], **sizes}  # fmt: skip

    with Store(folder / name, counting=True) as store:
        store.commit(Batch([Source(store.new_id(), "trap", "trap", '["insect"]')]))
        publisher = Publisher(store, name, Mqtt(broker=broker), health, Faults())
        thread = threading.Thread(target=publisher.run, args=(stopping,))
        thread.start()
        for batch in range(_BATCHES):
            times = (_START + number for number in range(batch, events, _BATCHES))
            catches = (
                Event(store.new_id(), "trap", "catch", at, "insect", 0.9, 0, 0, 9, 9, "0" * 64)
                for at in times
            )
            store.commit(Batch(list(catches)))
            stopping.wait(2)
        thread.join()


def _stations(folder: Path, names: list[str], events: int, broker: str, stop: Flag) -> None:
    logging.disable(logging.WARNING)
    stopping = threading.Event()
    for name in names:
        threading.Thread(target=_station, args=(folder, name, events, broker, stopping)).start()
    stop.wait()
    stopping.set()


def exactly_once(folder: Path, stations: int, events_each: int) -> dict[str, float]:
    names = [f"station-{number}" for number in range(stations)]
    expected = Counter((f"{name}/trap", _START + number) for name in names for number in range(events_each))
    context = multiprocessing.get_context("spawn")
    stop = context.Event()
    with ExitStack() as stack:
        broker = stack.enter_context(Mosquitto(folder))
        Store(folder / "collector", counting=True).close()
        command = [
            "-m",
            "pestwatch.cli",
            "collect",
            broker.url,
            "--store",
            str(folder / "collector"),
            "--no-dashboard",
        ]
        collector = stack.enter_context(
            subprocess.Popen([sys.executable, *command], stderr=subprocess.DEVNULL)
        )
        stack.callback(collector.terminate)
        store = stack.enter_context(Store(folder / "collector"))
        start = time.monotonic()
        with ExitStack() as running:
            for first in range(0, stations, _STATIONS_A_PROCESS):
                arguments = folder, names[first : first + _STATIONS_A_PROCESS], events_each, broker.url, stop
                process = context.Process(target=_stations, args=arguments)
                process.start()
                running.callback(process.join)
            running.callback(stop.set)

            def arrived(at_least: float) -> int:
                time.sleep(0.2)
                ((count,),) = store.query("SELECT count(*) FROM events")
                return int(count >= at_least and count)

            before_restart = wait_until(lambda: arrived(0.3 * len(expected)), 600)
            broker.stop()
            time.sleep(2)
            broker.start()
            wait_until(lambda: arrived(len(expected)), 600)
            seconds = time.monotonic() - start
        found = Counter(store.query("SELECT source, time FROM events"))
    return {
        "sent": len(expected),
        "stored when the broker was killed": before_restart,
        "missing": (expected - found).total(),
        "extra": (found - expected).total(),
        "seconds": round(seconds),
    }


@click.command()
@click.option("--stations", default=200, show_default=True)
@click.option("--events", default=100_000, show_default=True)
def main(stations: int, events: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        result = exactly_once(Path(folder), stations, events // stations)
    for name, value in result.items():
        click.echo(f"{name}: {value}")
    sys.exit(bool(result["missing"] or result["extra"]))


if __name__ == "__main__":
    main()
