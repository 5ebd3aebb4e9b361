import os
from datetime import datetime, timedelta, timezone
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from PIL import ExifTags, Image

from pestwatch.edge.capture.listing import list_files
from pestwatch.edge.capture.photo import frame_from_bytes, photo_frame
from pestwatch.edge.capture.sources import open_source
from pestwatch.edge.capture.times import stated_time

RGB = np.zeros((16, 16, 3), np.uint8)
JULY = datetime(2026, 7, 1, 6, 10, tzinfo=timezone.utc)
COPIED = datetime(2026, 12, 24, tzinfo=timezone.utc)


def test_time_comes_from_exif_then_the_name_then_the_file(tmp_path):
    exif, paris = Image.Exif(), ZoneInfo("Europe/Paris")
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2026:07:01 12:00:00"
    Image.fromarray(RGB).save(tmp_path / "20200101_000000.jpg", exif=exif)
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.OffsetTimeOriginal] = "-05:00"
    Image.fromarray(RGB).save(tmp_path / "offset.jpg", exif=exif)
    for name in ("trap.2026-07-01_09-00-00.jpg", "IMG_0042.jpg"):
        Image.fromarray(RGB).save(tmp_path / name)
        os.utime(tmp_path / name, (0, datetime(2026, 7, 1, 3, tzinfo=timezone.utc).timestamp()))
    frames = [photo_frame(path, paris) for path in list_files(str(tmp_path))]
    hours = [(datetime.fromtimestamp(frame.time, timezone.utc).hour, frame.time_origin) for frame in frames]
    assert hours == [(10, "exif"), (3, "file"), (17, "exif"), (7, "name")]
    assert [frame.time_doubtful for frame in frames] == [False, True, False, False]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("IMG_20260708_104838", "2026-07-08 10:48:38"),
        ("PXL_20260708_104838123", "2026-07-08 10:48:38"),
        ("20260708104838", "2026-07-08 10:48:38"),
        ("08038ade.2026-07-08_10-48-38", "2026-07-08 10:48:38"),
        ("WhatsApp Image 2026-07-08 at 10.48.38 PM", "2026-07-08 22:48:38"),
        ("Screenshot 2026-07-08 at 9.48.38\u202fPM", "2026-07-08 21:48:38"),
        ("cam2_2026-07-08T10:48:38+02:00", "2026-07-08 08:48:38"),
        ("trap3 2026-07-08", "2026-07-08 12:00:00"),
        ("20260708_9999", "2026-07-08 12:00:00"),
        ("trap_01_02_2026-07-08", "2026-07-08 12:00:00"),
        ("trap_01_02_2026_07_08_10_48_38", "2026-07-08 10:48:38"),
        ("2026-7-8 10.48.38", "2026-07-08 10:48:38"),
        ("2026-07-08 10 48 38", "2026-07-08 10:48:38"),
        ("13-07-2026_03-10-00", "2026-07-13 03:10:00"),
        ("13_07_2026_03_10_00", "2026-07-13 03:10:00"),
        ("cam 2 13.7.2026 03.10", "2026-07-13 03:10:00"),
        ("20072026_031000", "2026-07-20 03:10:00"),
        ("7-13-2026 3-10-00 pm", "2026-07-13 15:10:00"),
        ("07-07-2026", "2026-07-07 12:00:00"),
        ("02_Jul_2026_03_10_00", "2026-07-02 03:10:00"),
        ("Photo July 2, 2026, 03 10 00", "2026-07-02 03:10:00"),
        ("02-juil-2026_03-10-00", None),
        ("19700101_000512", None),
        ("DSC_20269999", None),
        ("0000:00:00 00:00:00", None),
    ],
)
def test_timestamps_in_names(name, expected):
    taken = stated_time(Path(f"{name}.jpg"), "", timezone.utc)
    assert (taken and f"{datetime.fromtimestamp(taken.time, timezone.utc):%Y-%m-%d %H:%M:%S}") == expected
    assert not (taken and taken.doubtful)


def write_series(folder, form, hours, written=COPIED):
    """Photos with no EXIF, and their true times. With no `written`, each file has its true time."""
    moments = [JULY + timedelta(hours=hour) for hour in hours]
    for moment in moments:
        path = folder / f"{moment:{form}}.jpg"
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(RGB).save(path)
        os.utime(path, (0, (written or moment).timestamp()))
    return [moment.timestamp() for moment in moments]


def times_in(folder):
    return sorted((frame.time, frame.time_doubtful) for frame in open_source(str(folder), timezone.utc))


@pytest.mark.parametrize(
    "form",
    ["%d-%m-%Y_%H-%M-%S", "%m-%d-%Y_%H-%M-%S", "a_%d_%m_%Y_%H_%M_%S", "%m%d%Y%H%M%S", "%j/%m.%d.%Y %H.%M"],
)
@pytest.mark.parametrize(
    ("hours", "written"),
    [([0, 24, 12 * 24], COPIED), ([0, 24], None), (range(0, 48, 6), COPIED)],
    ids=["a 13th", "the files' times", "overnight"],
)
def test_the_folder_settles_whether_the_day_or_the_month_is_first(tmp_path, form, hours, written):
    truth = write_series(tmp_path, form, hours, written)
    assert times_in(tmp_path) == [(time, False) for time in truth]


@pytest.mark.parametrize("form", ["%d-%m-%Y_%H-%M-%S", "%m-%d-%Y_%H-%M-%S"])
def test_names_that_nothing_settles_get_the_closer_dates_in_doubt(tmp_path, form):
    # Copied on a day that is one of the names, read the wrong way round.
    truth = write_series(tmp_path, form, [7 * 24, 9 * 24, 11 * 24], JULY.replace(month=10, day=7))
    assert times_in(tmp_path) == [(time, True) for time in truth]


def test_a_name_whose_year_may_end_or_begin_its_date_is_in_doubt():
    assert stated_time(Path("13_07_2026_06_10.jpg"), "", timezone.utc).doubtful


def test_two_cameras_in_one_folder_may_differ(tmp_path):
    truth = write_series(tmp_path, "eu %d-%m-%Y %H%M", [24, 400])
    truth += write_series(tmp_path, "us %m-%d-%Y %H%M", [48, 500])
    assert times_in(tmp_path) == [(time, False) for time in sorted(truth)]


@pytest.mark.parametrize("unset", ["1970-01-01T00:00:07Z", "2000:01:01 00:03:00", "2015:01:02 04:00:00"])
def test_a_clock_that_was_never_set_does_not_outrank_the_name(unset):
    taken = stated_time(Path("20260701_061000.mp4"), unset, timezone.utc)
    assert taken == (JULY.timestamp(), "name", False)


def test_a_photo_in_memory_has_its_stated_time_or_else_a_doubtful_one(tmp_path):
    Image.fromarray(RGB).save(path := tmp_path / "a.png")
    named = frame_from_bytes(path.read_bytes(), "IMG_20260701_061000.png", timezone.utc)
    unnamed = frame_from_bytes(path.read_bytes())
    assert (named.time, named.time_origin, named.time_doubtful) == (JULY.timestamp(), "name", False)
    assert (unnamed.time_origin, unnamed.time_doubtful) == ("clock", True)
