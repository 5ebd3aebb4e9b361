import os
import struct
import zlib
from datetime import datetime, timezone
from zoneinfo import ZoneInfo

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from pestwatch.edge import PestwatchError
from pestwatch.edge.capture.listing import list_files
from pestwatch.edge.capture.photo import photo_frame, read_photo
from pestwatch.edge.capture.times import parse_time

RGB = np.full((40, 100, 3), (240, 220, 60), np.uint8)
RGB[:16, :32] = (200, 30, 30)
BGR = RGB[..., ::-1]


def assert_close(image, expected, levels=3):
    assert image.shape == expected.shape
    assert np.abs(image.astype(int) - expected).mean() < levels


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_read_upright(tmp_path, suffix, orientation):
    exif, stored = Image.Exif(), Image.fromarray(RGB)
    exif[ExifTags.Base.Orientation] = stored.getexif()[ExifTags.Base.Orientation] = orientation
    expected = np.asarray(ImageOps.exif_transpose(stored))[..., ::-1]
    Image.fromarray(RGB).save(tmp_path / f"a.{suffix}", exif=exif)
    frame = photo_frame(tmp_path / f"a.{suffix}")
    assert frame.size == expected.shape[1::-1]
    assert_close(frame.image, expected)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        ("CMYK", "jpg"),
        ("CMYK", "tif"),
        ("RGBA", "png"),
        ("RGBA", "webp"),
        ("P", "png"),
        ("RGB", "bmp"),
        ("L", "jpg"),
        ("LA", "png"),
    ],
)
def test_colour_modes(tmp_path, mode, suffix):
    saved = Image.fromarray(RGB).convert(mode, palette=Image.Palette.ADAPTIVE)
    saved.save(tmp_path / f"a.{suffix}")
    assert_close(read_photo(tmp_path / f"a.{suffix}"), np.asarray(saved.convert("RGB"))[..., ::-1])


@pytest.mark.parametrize("suffix", ["tif", "png"])
@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("channels", [slice(None), slice(1, 2)])
def test_deep_pixels_are_scaled_by_the_bits_that_they_use(tmp_path, suffix, bits, channels):
    cv2.imwrite(str(tmp_path / f"a.{suffix}"), BGR[..., channels].astype(np.uint16) << (bits - 8))
    np.testing.assert_array_equal(read_photo(tmp_path / f"a.{suffix}")[..., channels], BGR[..., channels])


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "bmp"])
@pytest.mark.parametrize("share", [0, 0.6, 0.95])
def test_a_photo_cut_short_is_refused_and_never_half_counted(tmp_path, suffix, share):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (200, 200, 3), np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(PestwatchError, match=path.name):
        read_photo(path)


@pytest.mark.parametrize("side", [15_000, 60_000])
def test_a_giant_is_refused_from_its_header(tmp_path, side):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))
    with pytest.raises(PestwatchError, match="210 megapixels"):
        photo_frame(tmp_path / "a.png")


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
    hours = [(datetime.fromtimestamp(frame.time, timezone.utc).hour, frame.time_doubtful) for frame in frames]
    assert hours == [(10, False), (3, True), (17, False), (7, False)]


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
        ("DSC_20269999", None),
        ("0000:00:00 00:00:00", None),
    ],
)
def test_timestamps_in_names(name, expected):
    time = parse_time(name, timezone.utc)
    assert (time and f"{datetime.fromtimestamp(time, timezone.utc):%Y-%m-%d %H:%M:%S}") == expected


def test_folders_and_globs_are_in_natural_order_without_litter(tmp_path):
    wanted = ["card2.JPG", "card10.jpg", "piège [1]/粘虫板.jpg"]
    for name in [*wanted, "._card2.JPG", "Thumbs.db", "notes.txt", "__MACOSX/x.jpg", "@eaDir/x.jpg"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(RGB).save(tmp_path / name, "JPEG")
    for pattern in ("", "/*", "/**/*"):
        assert list_files(f"{tmp_path}{pattern}") == [tmp_path / name for name in wanted]
    assert_close(read_photo(*list_files(str(tmp_path / "piège [1]"))), BGR)
