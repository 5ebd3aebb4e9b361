"""Annotated copies of what a station counts."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..detect.detector import Result
from ..naming.species import NOT_AN_INSECT
from ..output.annotated import AnnotatedWriter
from ..station.recorder import Recorder
from ..store.review import insects_among


class AnnotatedCopies:
    """A writer holds one video open, so each camera has its own; and with several, its own folder."""

    def __init__(self, folder: Path, classes: Sequence[str], several: bool) -> None:
        self._folder, self._classes, self._several = folder, list(classes), several
        self._writers: dict[str, AnnotatedWriter] = {}

    def write(self, result: Result, recorder: Recorder) -> None:
        if recorder.name not in self._writers:
            self._writers[recorder.name] = AnnotatedWriter(
                self._folder / re.sub(r"\W+", "-", recorder.name) if self._several else self._folder,
                self._classes,
            )
        self._writers[recorder.name].write(self._as_named(result, recorder), recorder.track_numbers)

    def _as_named(self, result: Result, recorder: Recorder) -> Result:
        """Each catch and visit under the name that it counts by. A name that is taught meanwhile is added."""
        class_id, insects = (
            result.detections.class_id.copy(),
            insects_among(recorder.store, recorder.events_in_view),
        )
        for row, event in enumerate(recorder.events_in_view):
            if insect := insects.get(event):
                name = NOT_AN_INSECT if insect.verdict == "rejected" else insect.label
                self._classes += [name] * (name not in self._classes)
                class_id[row] = self._classes.index(name)
        return Result(result.frame, replace(result.detections, class_id=class_id))

    def close(self) -> None:
        for writer in self._writers.values():
            writer.close()
