"""`pestwatch run`."""

from __future__ import annotations

import glob
import os
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..edge.core.errors import PestwatchError
from ..edge.engines import ENGINE_NAMES
from .console import note
from .dashboard import host_option, port_option
from .options import conf_option, model_option, names_option, scale_option, tile_option
from .report import print_tables
from .signals import on_stop_signal

if TYPE_CHECKING:
    from ..edge.app.settings import Settings

_CAMERA_OPTIONS = ("name", "count", "watch", "interval", "max_fps")


@click.command("run")
@click.argument("sources", nargs=-1, metavar="SOURCE...")
@click.option("--config", type=click.Path(path_type=Path), metavar="FILE", help="A station's YAML file.")
@click.option(
    "--count",
    type=click.Choice(["trap", "visits", "present"]),
    help="New catches on a card (the default for photos), visitors (for video), or how many are in view.",
)
@click.option("--store", type=click.Path(path_type=Path), metavar="DIR", help="Default: pestwatch-store.")
@click.option("--name", help="The camera's or trap's name in reports.")
@click.option("--watch", is_flag=True, default=None, help="Wait for more files in the folder.")
@click.option("--interval", metavar="TIME", help="Between a trap camera's photos. Default: 10min.")
@click.option("--max-fps", type=float, metavar="N", help="Look at no more frames a second than this.")
@click.option(
    "--timezone", metavar="ZONE", help="The site's, such as Europe/Madrid. Default: this machine's."
)
@model_option
@click.option("--engine", type=click.Choice(ENGINE_NAMES))
@conf_option
@tile_option
@scale_option
@names_option
@click.option(
    "--save",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Write annotated copies; a video's boxes have their visits' numbers.",
)
@host_option
@port_option
@click.option("--no-dashboard", is_flag=True)
def command(
    sources: tuple[str, ...],
    config: Path | None,
    save: Path | None,
    host: str | None,
    port: int | None,
    no_dashboard: bool,
    **options: Any,
) -> None:
    """Count the insects of cameras, videos or folders into a store.

    Each SOURCE is one trap or camera, named after it; photos given one by one are their folder's trap. It
    ends with a video or a folder, and otherwise on Ctrl-C or SIGTERM. Started again, it goes on where it left
    off, and counts nothing twice.
    """
    if (config is None) == (not sources):
        raise click.UsageError("Give either a SOURCE or --config.")
    settings = _settings(
        sources, config, {name: value for name, value in options.items() if value is not None}
    )

    from ..edge.app.copies import AnnotatedCopies
    from ..edge.app.services import services
    from ..edge.reports.tally import tally
    from ..edge.station.station import Station

    with ExitStack() as stack, Station(settings) as station:
        if save:
            station.on_result = stack.enter_context(
                closing(AnnotatedCopies(save, station.detector.classes, len(station.cameras) > 1))
            ).write
        on_stop_signal(station.stop)
        counting = ", ".join(f"{status.name} ({status.mode})" for status in station.cameras.values())
        note(f"Counting {counting} on {station.detector.engine.name}, into {settings.store}.")
        note(f"Running {station.detector.description}.")
        with services(station, settings, None if no_dashboard else settings.dashboard.at(host, port)):
            station.run()
        print_tables(station.store, tally(station.store), sys.stdout, latest=15)
        if station.store.damage:
            raise PestwatchError(station.store.damage)
        if station.unreadable:
            raise PestwatchError(f"files that could not be read: {station.unreadable}; the rest are counted")


def _cameras(sources: tuple[str, ...]) -> list[dict[str, Any]]:
    from ..edge.capture.listing import is_media, is_video

    expanded = []
    for source in sources:  # a shell may have left traps/* as it is
        folders = [] if os.path.lexists(source) else sorted(filter(os.path.isdir, glob.glob(source)))
        expanded += folders or [source]
    cameras: dict[str, dict[str, Any]] = {}
    for source in expanded:
        path = Path(source)
        if len(expanded) == 1 or not path.is_file() or is_video(path):
            cameras[source] = {"source": source}
        elif is_media(path.name):
            cameras.setdefault(str(path.parent), {"source": path.parent, "files": []}).get(
                "files", []
            ).append(path.name)
        else:
            note(f"{source} is no photo or video, and is left out.")
    return list(cameras.values())


def _settings(sources: tuple[str, ...], config: Path | None, given: dict[str, Any]) -> Settings:
    """Options outrank the file; those of a camera apply to all of its cameras."""
    from pydantic import ValidationError

    from ..edge.app.settings import Settings
    from ..edge.app.settings_file import explain, load_settings

    camera = {name: given.pop(name) for name in _CAMERA_OPTIONS if name in given}
    places = _cameras(sources) if sources else [{"source": "-"}]
    if "name" in camera and len(places) > 1:
        raise click.UsageError(
            "--name names one source, and here are several; put their files in one folder."
        )
    try:
        typed = Settings(cameras=[place | camera for place in places], **given)  # type: ignore[arg-type]
    except ValidationError as error:
        place, problem = explain(error)
        raise click.UsageError(
            f"--{str(place[-1]).replace('_', '-')}: {problem.partition(': ')[2]}."
        ) from None
    if config is None:
        return typed
    settings = load_settings(config)
    if "name" in camera and len(settings.cameras) > 1:
        raise click.UsageError(f"--name cannot name all the cameras of {config}.")
    overrides = {name: getattr(typed.cameras[0], name) for name in camera}
    cameras = tuple(one.model_copy(update=overrides) for one in settings.cameras)
    return settings.model_copy(update={"cameras": cameras} | {name: getattr(typed, name) for name in given})
