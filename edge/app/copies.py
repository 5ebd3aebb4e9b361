"""Annotated copies of what a station counts."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..detect.detector import Result
from ..output.annotated import AnnotatedWriter
from ..station.recorder import Recorder


class AnnotatedCopies:
    """A writer holds one video open, so each camera has its own; and with several, its own folder."""

    def __init__(self, folder: Path, classes: Sequence[str], several: bool) -> None:
        self._folder, self._classes, self._several = folder, classes, several
        self._writers: dict[str, AnnotatedWriter] = {}

    def write(self, result: Result, recorder: Recorder) -> None:
        if recorder.name not in self._writers:
            self._writers[recorder.name] = AnnotatedWriter(
                self._folder / re.sub(r"\W+", "-", recorder.name) if self._several else self._folder,
                self._classes,
            )
        self._writers[recorder.name].write(result, recorder.track_numbers)

    def close(self) -> None:
        for writer in self._writers.values():
            writer.close()
