import csv
import io
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from pestwatch.edge import Detections
from pestwatch.edge.capture.frame import Frame, Picture
from pestwatch.edge.capture.sources import open_source
from pestwatch.edge.detect.detector import Result
from pestwatch.edge.output.annotated import AnnotatedWriter
from pestwatch.edge.output.drawing import annotate
from pestwatch.edge.output.records import CsvWriter, PeakCounts, as_record

GREY = np.full((240, 320, 3), 128, np.uint8)
FLIES = Detections(
    np.array([[60, 100, 80, 120], [300, 0, 320, 20]], np.float32),
    np.ones(2),
    np.zeros(2, int),
    classes=("fly",),
)


def result(index=0, time=0.0, found=FLIES, source="door.avi", **more):
    return Result(Frame(source, index, time, Picture.of(GREY), **more), found)


def test_a_picture_that_shows_nothing_is_no_zero():
    dark, peak = result(found=replace(FLIES[:0], problem="too dark")), PeakCounts()
    record = as_record(dark, ["fly"])
    assert (record["counts"], record["problem"]) == ({}, "too dark")
    CsvWriter(file := io.StringIO(), ["fly"]).write(dark)
    assert list(csv.reader(file.getvalue().splitlines()))[1][3:] == ["", "", "too dark"]
    peak.add(dark)
    assert (peak.frames, peak.problems) == (0, {"too dark": 1})
    assert (annotate(GREY, dark.detections, ["fly"]) != annotate(GREY, FLIES[:0], ["fly"])).any()


@pytest.mark.parametrize(("row", "beside"), [(0, np.s_[80:100, 60:100]), (1, np.s_[20:40, 280:])])
def test_a_tracks_number_stands_beside_its_box_and_inside_the_picture(row, beside):
    one, other = (annotate(GREY, FLIES, ["fly"], [None] * row + [number]) for number in (123, 124))
    assert (one[beside] != other[beside]).any()
    one[beside] = (plain := annotate(GREY, FLIES, ["fly"]))[beside]
    assert (one == plain).all()


def test_a_video_keeps_its_times_and_track_numbers(tmp_path):
    with closing(AnnotatedWriter(tmp_path, ["fly"])) as writer:
        for index, time in [(1, 0.1), (2, 0.2), (9, 0.9)]:
            writer.write(result(index, time, position=time), [7, None])
    frames = list(open_source(str(tmp_path / "door.mp4")))
    assert [frame.position for frame in frames] == pytest.approx([0, 0.1, 0.8])
    errors = [
        np.abs(frames[2].image.astype(int) - annotate(GREY, FLIES, ["fly"], [n])).sum() for n in range(10)
    ]
    assert np.argmin(errors) == 7


def test_a_camera_gives_a_file_an_hour_and_a_restart_replaces_none(tmp_path):
    for times in ([0, 3000, 3700], [9000]):
        with closing(AnnotatedWriter(tmp_path, ["fly"])) as writer:
            for time in times:
                writer.write(result(0, time, source="rtsp://***@cam/***#9aab8c", live=True))
    lengths = {path.name: len(list(open_source(str(path)))) for path in tmp_path.glob("*.mp4")}
    assert lengths == {"cam-9aab8c.mp4": 2, "cam-9aab8c-2.mp4": 1, "cam-9aab8c-3.mp4": 1}
