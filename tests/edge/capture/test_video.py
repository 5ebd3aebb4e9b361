import subprocess

import numpy as np
import pytest
from dots import card
from rtsp import program
from videos import write_video

from pestwatch.edge import Detector
from pestwatch.edge.capture.frame import Gap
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
