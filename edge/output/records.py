"""Results as JSON Lines, as CSV, and as counts per source."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TextIO

import numpy as np

from ..detect.detector import Result
from .spreadsheet import SpreadsheetWriter


def as_record(result: Result, classes: Sequence[str]) -> dict[str, Any]:
    frame, found = result.frame, result.detections
    notes = {
        "time_doubtful": frame.time_doubtful and frame.is_photo,
        "truncated": found.truncated,
        "problem": found.problem,
    }
    return {
        "source": frame.source,
        "frame": frame.index,
        "time": round(frame.time if frame.position is None else frame.position, 6),
        "width": frame.size[0],
        "height": frame.size[1],
        "detections": found.to_list(),
        "counts": {} if found.problem else found.counts(classes),
        **{name: note for name, note in notes.items() if note},
    }


class JsonLinesWriter:
    def __init__(self, file: TextIO, classes: Sequence[str]) -> None:
        self._file, self._classes = file, classes

    def write(self, result: Result) -> None:
        self._file.write(json.dumps(as_record(result, self._classes), separators=(",", ":")) + "\n")
        self._file.flush()


class CsvWriter:
    """A row a frame and a column a class, so that a photo with no insect has its row of zeros."""

    def __init__(self, file: TextIO, classes: Sequence[str]) -> None:
        self._file, self._rows, self._classes = file, SpreadsheetWriter(file), classes
        self._rows.write(["source", "frame", "time", *dict.fromkeys(classes), "total", "note"])

    def write(self, result: Result) -> None:
        frame, found = result.frame, result.detections
        time: float | str
        if frame.position is None:
            time = datetime.fromtimestamp(frame.time).astimezone().isoformat(" ", "seconds")
        else:
            time = round(frame.position, 3)
        notes = ["time doubtful"] * (frame.time_doubtful and frame.is_photo) + ["truncated"] * found.truncated
        counts: list[int | str] = [*found.counts(self._classes).values(), len(found)]
        if found.problem:
            counts, notes = [""] * len(counts), [*notes, found.problem]
        self._rows.write([frame.source, frame.index, time, *counts, "; ".join(notes)])
        self._file.flush()


@dataclass
class PeakCounts:
    """One source's counts. Over several frames: the most seen at once, since a sum would count repeats."""

    frames: int = 0
    total: int = 0
    by_class: dict[int, int] = field(default_factory=dict)
    truncated: bool = False
    problems: Counter[str] = field(default_factory=Counter)
    """The frames that showed nothing, by cause. They are not among `frames`."""

    def add(self, result: Result) -> None:
        found = result.detections
        if found.problem:
            self.problems[found.problem] += 1
            return
        self.frames += 1
        self.total = max(self.total, len(found))
        self.truncated |= found.truncated
        for class_id, count in enumerate(np.bincount(found.class_id).tolist()):
            if count > self.by_class.get(class_id, 0):
                self.by_class[class_id] = count
