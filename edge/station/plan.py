"""What a camera's settings leave open: its way of counting, how often it is looked at, and a name."""

import glob
import itertools
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..capture.frame import Frame, Gap
from ..capture.listing import is_video, list_files
from ..capture.sources import FileSource, open_source
from ..core.errors import PestwatchError
from ..store.records import Mode
from .settings import Camera
from .trap_recorder import TRAP_INTERVAL_SECONDS


@dataclass(frozen=True)
class Plan:
    camera: Camera
    kind: Literal["files", "live", "given"]
    place: Path | str
    """The folder, video or address that it is named after."""
    mode: Mode | None
    """None while a watched folder is empty."""
    items: Iterable[Frame | Gap] = ()

    @property
    def period(self) -> float:
        """Seconds from one frame that is looked at to the next; 0 for every frame."""
        interval = self.camera.interval or TRAP_INTERVAL_SECONDS * (
            self.kind == "live" and self.mode == "trap"
        )
        return max(interval, 1 / self.camera.max_fps if self.camera.max_fps else 0)

    @property
    def folder(self) -> Path:
        return _without_pattern(self.camera.source)

    @property
    def name(self) -> str:
        return self.camera.name or self.place_names[0]

    @property
    def place_names(self) -> list[str]:
        """The names that its place suggests, the shortest first."""
        if isinstance(self.place, str):
            return [self.place]
        parts = [part.encode(errors="replace").decode() for part in self.place.parts[1:]] or ["photos"]
        return ["/".join(parts[-length:]) for length in range(1, len(parts) + 1)]

    def listing(self) -> list[Path]:
        """The photos and videos that are there now."""
        if self.camera.files:
            return [self.folder / name for name in self.camera.files]
        with suppress(PestwatchError):
            return list_files(self.camera.source) if isinstance(self.place, Path) else []
        return []


def plan_camera(camera: Camera, given: Iterable[Frame | Gap] | None = None) -> Plan:
    """Refuses a source that is not there, before anything is written."""
    plan = (
        _plan(camera)
        if given is None
        else Plan(camera, "given", camera.name or "", camera.count or "trap", given)
    )
    name = plan.name
    if plan.mode == "visits" and camera.interval:
        raise PestwatchError(f"{name}: visits cannot be followed at an interval; count trap, or give max_fps")
    if plan.mode == "trap" and (camera.zones or camera.lines):
        raise PestwatchError(f"{name}: zones and lines are for counting visits or present; drop them")
    return plan


def _plan(camera: Camera) -> Plan:
    path = _without_pattern(camera.source)
    try:
        source = FileSource("", [*map(Path, camera.files)]) if camera.files else open_source(camera.source)
    except PestwatchError:
        if not (camera.watch and path.is_dir()):
            raise
        return Plan(camera, "files", path, camera.count)
    if not isinstance(source, FileSource):
        address = f"camera {source.name}" if source.name.isdecimal() else source.name
        return Plan(camera, "live", address, camera.count or "visits")
    has_photos = any(isinstance(file, Path) and not is_video(file) for file in source.files)
    # Photos that are given one by one are of one trap.
    place = (
        source.name if "://" in camera.source else path.parent if has_photos and not path.is_dir() else path
    )
    return Plan(camera, "files", place, camera.count or ("trap" if has_photos else "visits"))


def _without_pattern(source: str) -> Path:
    path = Path(os.path.abspath(os.path.expanduser(source)))
    if os.path.lexists(path):
        return path
    return Path(*itertools.takewhile(lambda part: glob.escape(part) == part, path.parts))
