import os
import struct
import subprocess
import sys
import zlib
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from pestwatch.edge import Gap, PestwatchError
from pestwatch.edge.capture import photo
from pestwatch.edge.capture.listing import list_files
from pestwatch.edge.capture.photo import frame_from_bytes, photo_frame, read_photo
from pestwatch.edge.capture.sources import open_source

RGB = np.full((40, 100, 3), (240, 220, 60), np.uint8)
RGB[:16, :32] = (200, 30, 30)
BGR = RGB[..., ::-1]


def assert_close(image, expected, levels=3):
    assert image.shape == expected.shape
    assert np.abs(image.astype(int) - expected).mean() < levels


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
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


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "bmp", "avif"])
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


def test_folders_and_globs_are_in_natural_order_without_litter(tmp_path):
    wanted = ["card2.JPG", "card10.jpg", "piège [1]/粘虫板.jpg"]
    for name in [*wanted, "._card2.JPG", "Thumbs.db", "notes.txt", "__MACOSX/x.jpg", "@eaDir/x.jpg"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(RGB).save(tmp_path / name, "JPEG")
    for pattern in ("", "/*", "/**/*"):
        assert list_files(f"{tmp_path}{pattern}") == [tmp_path / name for name in wanted]
    assert_close(read_photo(*list_files(str(tmp_path / "piège [1]"))), BGR)


def saved(pixels, form="JPEG", **options):
    Image.fromarray(pixels).save(file := BytesIO(), form, **options)
    return file.getvalue()


NOISE = np.random.default_rng(0).integers(0, 255, (200, 200, 3), np.uint8)
THUMBNAIL = b"Exif\0\0" + Image.Exif().tobytes()[6:] + saved(RGB)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"optimize": True}, {"exif": THUMBNAIL}])
@pytest.mark.parametrize("trailer", [b"", b"maker's notes", saved(RGB)[:300]], ids=len)
def test_a_jpeg_with_a_trailer_and_padding_is_whole(options, trailer):
    content = saved(NOISE, **options)
    padded = frame_from_bytes(content + trailer + bytes(5000))
    np.testing.assert_array_equal(padded.image, frame_from_bytes(content).image)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"optimize": True}])
def test_a_black_jpeg_is_whole_though_its_data_may_be_all_zeros(options):
    night = np.zeros((1200, 1600, 3), np.uint8)
    night[-8:, -8:] = 255
    assert_close(frame_from_bytes(saved(night, **options)).image, night)


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("JPEG", {}),
        ("JPEG", {"progressive": True}),
        ("JPEG", {"exif": THUMBNAIL}),
        ("PNG", {}),
        ("WEBP", {}),
        ("AVIF", {}),
    ],
)
def test_a_half_copied_photo_that_is_filled_with_zeros_is_refused(form, options):
    content = saved(NOISE, form, **options)
    with pytest.raises(PestwatchError, match="partly written"):
        frame_from_bytes(content[: len(content) // 2].ljust(len(content), b"\0")).picture.render((9, 9))


@pytest.mark.parametrize("options", [{}, {"optimize": True}])
def test_a_jpeg_with_a_hole_is_refused(options):
    content = bytearray(saved(NOISE, **options))
    content[4096:8192] = bytes(4096)
    with pytest.raises(PestwatchError, match="partly written"):
        frame_from_bytes(bytes(content)).picture.render((9, 9))


def test_each_bad_file_is_named_and_the_rest_go_on(tmp_path, monkeypatch):
    (tmp_path / "1 link.jpg").symlink_to(tmp_path / "gone.jpg")
    Image.new("RGB", (4000, 2)).save(tmp_path / "2 strip.png")
    os.mkfifo(tmp_path / "3 pipe.jpg")
    os.mkfifo(tmp_path / "4 pipe.mp4")
    (tmp_path / "5 raw.DNG").write_bytes(saved(RGB, "TIFF"))
    (tmp_path / "6 raw.tif").write_bytes(saved(RGB, "TIFF", tiffinfo={ExifTags.Base.NewSubfileType: 1}))
    (tmp_path / "7 other.jxl").write_bytes(b"\xff\x0a")
    (tmp_path / "8 locked").mkdir()
    pair = saved(RGB, "MPO", save_all=True, append_images=[Image.new("RGB", (8, 8))])
    (tmp_path / "9 pair.MPO").write_bytes(pair)

    def scandir(folder, unlocked=os.scandir):  # permissions do not bind root
        if Path(folder).name == "8 locked":
            raise PermissionError(13, "Permission denied", folder)
        return unlocked(folder)

    monkeypatch.setattr(os, "scandir", scandir)
    *gaps, last = open_source(str(tmp_path))
    assert [type(gap) for gap in gaps] == [Gap] * 8
    assert all(f"/{number} " in gap.reason for number, gap in enumerate(gaps, 1))
    assert_close(last.image, BGR)


def test_raw_plus_jpeg_is_one_photo_and_says_so_once(tmp_path, caplog):
    for name in ("a.JPG", "a.DNG", "b.DNG"):
        (tmp_path / name).touch()
    for pattern in ("", "/*"):
        assert [path.name for path in list_files(f"{tmp_path}{pattern}")] == ["a.JPG", "b.DNG"]
    assert caplog.text.count(".DNG") == 1


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_damaged_headers_give_only_errors_that_name_the_file():
    random = np.random.default_rng(1)
    for form in ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "AVIF"):
        good = np.frombuffer(saved(RGB, form), np.uint8)
        for _ in range(15):
            content = good.copy()
            content[random.integers(0, min(len(good), 200), 2)] = random.integers(0, 4, 2)
            try:
                frame = frame_from_bytes(content.tobytes(), "card")
                assert frame.image.shape[1::-1] == frame.size
            except PestwatchError as error:
                assert "card" in str(error)


@pytest.fixture
def decodings(monkeypatch):
    calls, decode = [], cv2.imdecode
    monkeypatch.setattr(cv2, "imdecode", lambda *arguments: calls.append(1) or decode(*arguments))
    return calls


def test_a_photo_is_decoded_again_only_for_finer_pixels(decodings):
    picture = frame_from_bytes(saved(NOISE)).picture
    assert [picture.render((side, side)).shape[0] for side in (100, 20, 100)] == [100] * 3
    assert [picture.render((side, side)).shape[0] for side in (101, 400, 20)] == [200] * 3
    assert len(decodings) == 2


def test_a_list_of_frames_keeps_only_the_latest_pixels(decodings, monkeypatch):
    monkeypatch.setattr(photo, "_KEPT_BYTES", 2 * NOISE.nbytes)
    pictures = [frame_from_bytes(saved(NOISE)).picture for _ in range(8)]
    for picture in [*pictures, *pictures[-3:]]:
        picture.render(picture.size)
    assert len(decodings) == 8
    pictures[0].render((200, 200))
    assert len(decodings) == 9


def test_pillow_is_left_as_it_was(tmp_path):
    Image.new("1", (14_000, 14_000)).save(tmp_path / "large.png")  # past Pillow's own limit
    script = f"""
import pathlib, warnings, PIL.Image
limit = PIL.Image.MAX_IMAGE_PIXELS
from pestwatch.edge.capture.photo import photo_frame
assert photo_frame(pathlib.Path({str(tmp_path / "large.png")!r})).size == (14_000, 14_000)
assert PIL.Image.MAX_IMAGE_PIXELS == limit and "Decompression" not in str(warnings.filters)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_heic_and_avif_are_upright_and_have_their_times(tmp_path):
    """Both hold RGB, to be turned to the right. pi-heif cannot write, so pillow-heif made the HEIC."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2026:07:01 12:00:00"
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.OffsetTimeOriginal] = "+02:00"
    (tmp_path / "a.avif").write_bytes(saved(RGB, "AVIF", exif=exif.tobytes()))
    (tmp_path / "b.HEIC").write_bytes(heic := Path(__file__).with_name("turned.heic").read_bytes())
    (tmp_path / "c misnamed.jpg").write_bytes(heic)
    frames = list(open_source(str(tmp_path)))
    assert [(frame.time, frame.time_origin, frame.size) for frame in frames] == [
        (1_782_900_000, "exif", (40, 100))
    ] * 3
    for frame in frames:
        assert_close(frame.image, np.rot90(BGR, -1))
    with pytest.raises(PestwatchError, match="cannot be read"):
        frame_from_bytes(heic[:-40]).picture.render((9, 9))
