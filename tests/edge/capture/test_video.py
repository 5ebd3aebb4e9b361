import subprocess
from datetime import datetime, timezone

import av
import numpy as np
import pytest
from dots import card
from rtsp import program
from videos import write_video

from pestwatch.edge import Detector
from pestwatch.edge.capture.frame import Frame, Gap
from pestwatch.edge.capture.sources import open_source
from pestwatch.edge.core.resizing import resize


def ffmpeg(*arguments):
    subprocess.run([program("ffmpeg"), "-v", "error", *arguments], check=True)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_frames_keep_their_true_times(tmp_path, suffix):
    video = write_video(tmp_path / f"vidéo 1.{suffix}", [card([])] * 4, times_ms=[0, 40, 80, 2000])
    frames = list(open_source(str(video)))
    assert [frame.position for frame in frames] == pytest.approx([0, 0.04, 0.08, 2])
    assert frames[3].time - frames[0].time == pytest.approx(2, abs=1e-4)


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_turned_video_is_read_as_ffmpeg_shows_it(tmp_path, dots_onnx, degrees):
    video = write_video(tmp_path / "v.mp4", [card([(100, 40)])] * 2)
    ffmpeg("-i", video, "-c", "copy", "-metadata:s:v", f"rotate={degrees}", tmp_path / "turned.mp4")
    ffmpeg("-i", tmp_path / "turned.mp4", "-frames:v", "1", tmp_path / "shown.png")
    detector = Detector(dots_onnx)
    first, _ = detector.stream(tmp_path / "turned.mp4")
    assert first.detections.xyxy.tolist() == detector(tmp_path / "shown.png").xyxy.tolist()


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_video_cut_short_gives_what_it_has_and_then_says_so(tmp_path, suffix):
    write_video(tmp_path / "v.mp4", [card([(5 * n, 40)]) for n in range(60)])
    path = tmp_path / f"cut.{suffix}"
    ffmpeg("-i", tmp_path / "v.mp4", "-c", "copy", "-movflags", "faststart", path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    *frames, last = open_source(str(path))
    assert 10 < len(frames) < 60
    assert isinstance(last, Gap) and path.name in last.reason


@pytest.mark.parametrize(
    "colours", [[], ["-colorspace", "bt709"], ["-color_range", "pc"], ["-pix_fmt", "yuv444p"]]
)
def test_a_frame_decoded_small_has_the_colours_of_the_whole(tmp_path, colours):
    ffmpeg("-i", write_video(tmp_path / "v.mp4", [card([(100, 40)])]), *colours, tmp_path / "tagged.mp4")
    (frame,) = open_source(str(tmp_path / "tagged.mp4"))
    small = resize(frame.picture.render((213, 160)), (213, 160))
    assert np.abs(small.astype(int) - resize(frame.image, (213, 160))).mean() < 0.5


def damaged_video(tmp_path, name, codec, lost, damage):
    """20 frames at 10 a second, in each of which a dot low in the picture says which it is."""
    clean = write_video(tmp_path / "clean.mp4", [card([(20 * n + 20, 400)]) for n in range(20)], fps=10)
    ffmpeg("-i", clean, "-c:v", *codec.split(), path := tmp_path / name)
    with av.open(path) as container:
        packets = [bytes(packet) for packet in container.demux()]
    content, at = bytearray(path.read_bytes()), 0
    for number, packet in enumerate(packets[:20]):
        at = content.index(packet, at) + len(packet)
        if number in lost:
            content[at - len(packet) : at] = damage(packet)
    path.write_bytes(content)
    return path


def zeros(packet):
    return bytes(len(packet))


def half_zeros(packet):
    return packet[: len(packet) // 2].ljust(len(packet), b"\0")


@pytest.mark.parametrize("lost", [[0], [5], [5, 6, 7], [10], [19]], ids=str)
@pytest.mark.parametrize(
    ("name", "codec", "damage"),
    [("v.avi", "mjpeg", zeros), ("v.mkv", "mjpeg", half_zeros), ("v.mp4", "libx264 -g 1", zeros)],
)
def test_damaged_frames_are_reported_and_the_rest_keep_their_times(
    tmp_path, monkeypatch, name, codec, damage, lost
):
    # What threads do to damage at the very end has a test of its own.
    monkeypatch.setattr("pestwatch.edge.capture.video.usable_cores", lambda: 1 if 19 in lost else 8)
    items = list(open_source(str(damaged_video(tmp_path, name, codec, lost, damage))))
    (gap,), frames = ([item for item in items if isinstance(item, Gap) == kind] for kind in (True, False))
    kept = [number for number in range(20) if number not in lost]
    assert [frame.position for frame in frames] == pytest.approx([number / 10 for number in kept])
    assert [frame.index for frame in frames] == kept
    assert (
        gap.goes_on and f"{name}: at least {len(lost)} damaged" in gap.reason and items.index(gap) == lost[0]
    )


def test_a_video_with_reordered_frames_goes_on_after_damage(tmp_path):
    items = list(open_source(str(damaged_video(tmp_path, "v.mp4", "libx264 -g 10 -bf 2", [3], zeros))))
    positions = [item.position for item in items if not isinstance(item, Gap)]
    assert positions[-10:] == pytest.approx([number / 10 for number in range(10, 20)])
    assert [item.goes_on for item in items if isinstance(item, Gap)] == [True]


@pytest.mark.parametrize("lost", [17, 19])
def test_frames_that_the_decoders_threads_lose_at_the_end_are_reported(tmp_path, monkeypatch, lost):
    monkeypatch.setattr("pestwatch.edge.capture.video.usable_cores", lambda: 8)
    items = list(open_source(str(damaged_video(tmp_path, "v.mp4", "libx264 -g 1", [lost], zeros))))
    (gap,) = (item for item in items if isinstance(item, Gap))
    assert gap.goes_on and f" {20 - (len(items) - 1)} damaged" in gap.reason


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("v.avi", "-c:v libx264 -bf 2"),
        ("v.avi", "-c:v mpeg4 -bf 2"),
        ("v.ts", "-c:v mpeg2video -bf 2 -flags +ildct"),
        ("v.h264", "-bf 2"),
        ("v.mjpeg", ""),
        ("v.mov", "-ss 0.25 -c copy -copyinkf"),
    ],
)
def test_a_sound_video_has_no_gap(tmp_path, name, options):
    clean = write_video(tmp_path / "clean.mp4", [card([(20 * n + 20, 400)]) for n in range(20)], fps=25)
    ffmpeg("-i", clean, *options.split(), tmp_path / name)
    with av.open(tmp_path / name) as container:
        expected = [Frame] * len(list(container.decode()))
    assert [type(item) for item in open_source(str(tmp_path / name))] == expected


def test_a_half_copied_video_breaks_off(tmp_path):
    *frames, last = open_source(str(damaged_video(tmp_path, "v.avi", "mjpeg", range(8, 20), zeros)))
    assert len(frames) == 8 and not last.goes_on


@pytest.mark.parametrize(("stored", "aspect"), [("320:480", "2"), ("640:240", "1/2")])
@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_pixels_that_are_not_square_are_made_so(tmp_path, stored, aspect, suffix):
    square = write_video(tmp_path / "v.mp4", [card([(100, 40), (500, 400)])])
    ffmpeg("-i", square, "-vf", f"scale={stored},setsar={aspect}", tmp_path / f"squeezed.{suffix}")
    (expected,), (frame,) = open_source(str(square)), open_source(str(tmp_path / f"squeezed.{suffix}"))
    assert frame.size == (640, 480)
    for size in [(640, 480), (400, 300), (200, 150)]:
        assert np.abs(frame.picture.render(size).astype(int) - expected.picture.render(size)).mean() < 1


@pytest.mark.parametrize(
    ("stamp", "hour", "origin"),
    [("1970-01-01T00:00:09", 6, "name"), ("2000-01-01T00:00:00", 6, "name"), ("2026-07-01T04:00", 4, "exif")],
)
def test_a_videos_own_stamp_counts_unless_its_clock_was_never_set(tmp_path, stamp, hour, origin):
    path, clean = tmp_path / "20260701_060000.mp4", write_video(tmp_path / "v.mp4", [card([])])
    ffmpeg("-i", clean, "-c", "copy", "-metadata", f"creation_time={datetime.fromisoformat(stamp)}Z", path)
    (frame,) = open_source(str(path), timezone.utc)
    assert frame.time == datetime(2026, 7, 1, hour, tzinfo=timezone.utc).timestamp()
    assert (frame.time_origin, frame.time_doubtful) == (origin, False)
