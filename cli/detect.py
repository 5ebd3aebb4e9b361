"""`pestwatch detect`."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from ..edge.core.errors import PestwatchError
from . import options
from .console import note, print_table, progress
from .signals import on_stop_signal

if TYPE_CHECKING:
    from ..edge.capture.sources import FrameSource
    from ..edge.detect.detector import Detector, Result
    from ..edge.output.records import PeakCounts

_WIDEST_TABLE = 8  # classes; a model with more shows only those that it found


@click.command()
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@options.model_option
@options.engine_option
@options.conf_option
@options.tile_option
@options.scale_option
@options.names_option
@click.option("--skip-still", is_flag=True, help="In video, infer only where the picture changed.")
@click.option("--jsonl", metavar="FILE|-", help="Write a line of JSON a frame, with every box.")
@click.option("--csv", metavar="FILE|-", help="Write a row of counts a frame.")
@click.option("--save", type=click.Path(path_type=Path), metavar="DIR", help="Write annotated copies.")
@click.option("--show", is_flag=True, help="Show the frames in a window.")
def command(
    sources: tuple[str, ...],
    model: Path | None,
    engine: str,
    skip_still: bool,
    jsonl: str | None,
    csv: str | None,
    save: Path | None,
    show: bool,
    **settings: Any,
) -> int:
    """Find and count pests in photos, video or a camera feed.

    SOURCE is a photo, folder, glob, video, camera number or device, or an rtsp://, http:// or csi:// address.
    """
    if jsonl and jsonl == csv:
        raise click.UsageError("--jsonl and --csv cannot share one destination.")
    if settings["scale"] and settings["tile"] == "off":
        raise click.UsageError("--scale has no effect with --tile off.")
    job = _Job(sources)
    with ExitStack() as stack:
        detector = stack.enter_context(options.open_detector(model, engine, **settings))
        writers = _open_writers(stack, job, detector, jsonl, csv, save, show)
        # Ctrl-C ends the sources, so what is in flight is finished and every file is whole.
        job.on_stop.append(detector.engine.cancelled.set)
        on_stop_signal(job.stop)
        for result in job.results(detector, skip_still):
            for write in writers:
                write(result)
    _print_counts(job.peaks, detector.classes, sys.stderr if "-" in (jsonl, csv) else sys.stdout)
    if job.unfinished:
        note("Stopped early: the counts cover only the frames listed.")
    return 1 if job.failed else 130 if job.unfinished else 0


class _Job:
    """The sources in turn. What cannot be read is named, and the rest go on."""

    def __init__(self, texts: Sequence[str]) -> None:
        from ..edge.capture.sources import FileSource, open_source
        from ..edge.output.records import PeakCounts

        self.peaks: dict[str, PeakCounts] = defaultdict(PeakCounts)
        self.failed = self.unfinished = self._stopped = False
        self.on_stop: list[Callable[[], None]] = []
        opened = []
        for text in texts:
            try:
                opened.append(open_source(text))
            except PestwatchError as error:
                self._fail(str(error))
        if not opened:
            raise click.exceptions.Exit(1)
        if any(source.live for source in opened[:-1]):
            raise click.UsageError(
                "A camera never ends: name it last, or watch several with `pestwatch run`."
            )
        # A shell's *.jpg gives many sources; as one, their frames overlap in the engine.
        self.files = [file for source in opened if isinstance(source, FileSource) for file in source.files]
        self._sources: list[FrameSource] = [FileSource("", self.files)] if self.files else []
        self._sources += [source for source in opened if source.live]

    def results(self, detector: Detector, skip_still: bool) -> Iterator[Result]:
        from ..edge.capture.frame import Gap
        from ..edge.capture.live import camera_remedy

        for source in self._sources:
            total = None if source.live else len(self.files)
            with closing(source), progress(source.name or "Counting", total) as update:
                for item in detector.stream(source, skip_still):
                    if not isinstance(item, Gap):
                        self.peaks[item.frame.source].add(item)
                        frame = item.frame
                        update(
                            len(self.peaks) - 1 + frame.progress, f"{frame.source}: {len(item.detections)}"
                        )
                        yield item
                    elif not item.live:
                        self._fail(item.reason)
                    elif item.source in self.peaks:
                        note(f"{item.reason}; reconnecting")
                    else:
                        self._fail(f"{item.reason}; {camera_remedy(item.source)}")
                        break
            self.unfinished |= self._stopped and not source.live
            if dropped := getattr(source, "dropped", 0):
                note(f"{source.name}: {dropped} frames were dropped, to keep up with the camera.")

    def stop(self) -> None:
        self._stopped = True
        for end in (*(source.close for source in self._sources), *self.on_stop):
            end()

    def _fail(self, reason: str) -> None:
        self.failed = True
        note(f"pestwatch: {reason}")


def _open_writers(
    stack: ExitStack,
    job: _Job,
    detector: Detector,
    jsonl: str | None,
    csv: str | None,
    save: Path | None,
    show: bool,
) -> list[Callable[[Result], None]]:
    from ..edge.capture.listing import is_media
    from ..edge.output.records import CsvWriter, JsonLinesWriter
    from ..edge.output.spreadsheet import CSV_ENCODING

    for name in filter(None, (jsonl, csv)):
        # `--csv *.jpg`, with the file's name forgotten, would empty the first photo.
        if is_media(Path(name).name) or Path(name).resolve() == detector.model.path.resolve():
            raise click.UsageError(f"{name} would be overwritten with results; give another name.")

    def open_text(name: str, encoding: str) -> TextIO:
        if name == "-":
            return sys.stdout
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        return stack.enter_context(open(name, "w", encoding=encoding, errors="backslashreplace", newline=""))

    writers: list[Callable[[Result], None]] = []
    if show:
        from ..edge.output.preview import Preview

        preview = stack.enter_context(closing(Preview(detector.classes, job.stop)))
        job.on_stop.append(preview.stop_waiting)
        writers.append(preview.write)
    if save:
        from ..edge.output.annotated import AnnotatedWriter

        writers.append(stack.enter_context(closing(AnnotatedWriter(save, detector.classes))).write)
    if jsonl:
        writers.append(JsonLinesWriter(open_text(jsonl, "utf-8"), detector.classes).write)
    if csv:
        writers.append(CsvWriter(open_text(csv, CSV_ENCODING), detector.classes).write)
    return writers


def _print_counts(peaks: dict[str, PeakCounts], classes: Sequence[str], file: TextIO) -> None:
    if not peaks:
        return
    found = {class_id for peak in peaks.values() for class_id in peak.by_class}
    shown = sorted(found) if len(classes) > _WIDEST_TABLE else list(range(len(classes)))
    rows = [
        (
            name,
            peak.frames,
            [peak.by_class.get(class_id, 0) for class_id in shown] + [peak.total],
            peak.truncated,
        )
        for name, peak in peaks.items()
        if peak.frames
    ]
    if len(rows) > 1:
        _, frames, counts, capped = zip(*rows, strict=True)
        rows.append(
            ("total", sum(frames), [sum(column) for column in zip(*counts, strict=True)], any(capped))
        )
    headers = ["source", "frames", *(classes[class_id] for class_id in shown), "total"]
    cells = [[name, frames, *(f"{n}{'+' * capped}" for n in counts)] for name, frames, counts, capped in rows]
    width = len(headers) - (len(classes) == 1)  # one class is its own total
    missing = [[name, 0, *["-"] * (len(shown) + 1)] for name, peak in peaks.items() if not peak.frames]
    print_table(headers[:width], [row[:width] for row in missing + cells], file=file)
    for name, peak in peaks.items():
        for problem, number in peak.problems.items():
            note(f"{name}: {problem}, and so not counted" + f", on {number} frames" * (number > 1))
    if any(peak.frames > 1 for peak in peaks.values()):
        note("A video's count is the most in view at once; `pestwatch run` counts each visitor once.")
    if any(peak.truncated for peak in peaks.values()):
        note("+ is a truncated count: the model's graph caps its boxes. Use tiles, or export it without NMS.")
