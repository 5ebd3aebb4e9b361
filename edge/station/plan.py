"""What a camera's settings leave open: its name, its way of counting and how often it is looked at."""

import glob
import itertools
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..capture.frame import Frame, Gap
from ..capture.listing import is_video
from ..capture.sources import FileSource, open_source
from ..core.errors import PestwatchError
from ..store.records import Mode
from .settings import Camera
from .trap_recorder import TRAP_INTERVAL_SECONDS


@dataclass(frozen=True)
class Plan:
    camera: Camera
    kind: Literal["files", "live", "given"]
    name: str
    mode: Mode
    items: Iterable[Frame | Gap] = ()

    @property
    def period(self) -> float:
        """Seconds from one frame that is looked at to the next; 0 for every frame."""
        interval = self.camera.interval or TRAP_INTERVAL_SECONDS * (
            self.kind == "live" and self.mode == "trap"
        )
        return max(interval, 1 / self.camera.max_fps if self.camera.max_fps else 0)


def plan_camera(camera: Camera, given: Iterable[Frame | Gap] | None) -> Plan:
    """Refuses a source that is not there, before anything is written."""
    plan = (
        _plan(camera)
        if given is None
        else Plan(camera, "given", camera.name or "", camera.count or "trap", items=given)
    )
    if plan.mode == "visits" and camera.interval:
        raise PestwatchError(
            f"{plan.name}: visits cannot be followed at an interval; count trap, or give max_fps"
        )
    if plan.mode == "trap" and (camera.zones or camera.lines):
        raise PestwatchError(f"{plan.name}: zones and lines are for counting visits or present; drop them")
    return plan


def _plan(camera: Camera) -> Plan:
    path = _without_pattern(camera.source)
    try:
        source = open_source(camera.source)
    except PestwatchError:
        if not (camera.watch and path.is_dir()):
            raise
        source = FileSource(camera.source, [])  # the folder is still empty
    if not isinstance(source, FileSource):
        name = f"camera {source.name}" if source.name.isdecimal() else source.name
        return Plan(camera, "live", camera.name or name, camera.count or "visits")
    has_photos = not source.files or any(
        isinstance(file, Path) and not is_video(file) for file in source.files
    )
    mode = camera.count or ("trap" if has_photos else "visits")
    if "://" in camera.source:
        return Plan(camera, "files", camera.name or source.name, mode)
    # Photos that are given one by one are of one trap.
    named_after = path.parent if has_photos and path.is_file() else path
    name = named_after.name.encode(errors="replace").decode() or "photos"
    return Plan(camera, "files", camera.name or name, mode)


def _without_pattern(source: str) -> Path:
    path = Path(os.path.abspath(os.path.expanduser(source)))
    if os.path.exists(path):
        return path
    return Path(*itertools.takewhile(lambda part: glob.escape(part) == part, path.parts))
