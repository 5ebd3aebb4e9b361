"""The Jetson's pipelines, with GStreamer's software elements in the place of NVIDIA's."""

import subprocess
from contextlib import closing
from dataclasses import replace
from itertools import islice

import av
import psutil
import pytest
from dots import card
from rtsp import RtspCamera, program, wait_until
from videos import write_video

from pestwatch.edge import Detector, Gap, PestwatchError
from pestwatch.edge.capture import gstreamer
from pestwatch.edge.capture.decoding import picture_of
from pestwatch.edge.capture.process import output_of
from pestwatch.edge.capture.sources import open_source

SOFTWARE = gstreamer.Elements(
    "videotestsrc is-live=true pattern={number} ! video/x-raw,format=NV12",
    "avdec_h264",
    "videoconvert ! video/x-raw,colorimetry=bt601 ! identity",
)


@pytest.fixture
def elements(monkeypatch):
    program("gst-launch-1.0")
    monkeypatch.setattr(gstreamer, "has_hardware_decoder", lambda: True)

    def use(**changes):
        monkeypatch.setattr(gstreamer, "ELEMENTS", replace(SOFTWARE, **changes))

    use()
    return use


@pytest.fixture
def clip(tmp_path):
    return write_video(tmp_path / "v.mp4", [card([(9 + n, 40), (90, 90)]) for n in range(30)])


def pipelines():
    return [child for child in psutil.Process().children() if child.name() == "gst-launch-1.0"]


def first_result(results):
    return next(item for item in islice(results, 20) if not isinstance(item, Gap))


def test_a_csi_camera_gives_its_mode_and_colours(elements):
    with closing(open_source("csi://4?648x486@20")) as source:  # pattern 4 is red
        frames = list(islice(source, 3))
    assert [frame.size for frame in frames] == [(648, 486)] * 3
    assert frames[0].image.mean(axis=(0, 1)) == pytest.approx((0, 0, 255), abs=4)
    wait_until(lambda: not pipelines())


def test_a_trap_gets_the_largest_mode_that_the_sensor_lists(elements, monkeypatch):
    modes = ["1920 x 1080 FR = 29,999999", "2596 x 1944 FR = 7,000000", "2600 x 1000 FR = 60,000000"]
    listing = "".join(f"GST_ARGUS: {mode} fps Duration = 1 ;\n" for mode in modes)
    monkeypatch.setattr(gstreamer, "output_of", lambda *asked: output_of(*asked) and listing)
    with closing(open_source("csi://0", full_resolution=True)) as source:
        assert next(iter(source)).size == (2592, 1944)
        assert "framerate=7/1" in " ".join(pipelines()[0].cmdline())
    wait_until(lambda: not pipelines())


def test_a_full_range_stream_has_the_same_colours_from_either_decoder(elements, clip, tmp_path):
    tags = ["-vf", "scale=out_color_matrix=bt709:out_range=pc", "-colorspace", "bt709", "-color_range", "pc"]
    tagged = tmp_path / "tagged.h264"
    subprocess.run(
        [program("ffmpeg"), "-v", "error", "-i", clip, *tags, "-frames:v", "3", tagged], check=True
    )
    with av.open(tagged) as container:
        codec = container.streams.video[0].codec_context
        with closing(gstreamer.decoded_frames(codec, [tagged.read_bytes()], 10)) as frames:
            image = picture_of(next(frames)).render((640, 480))
    on_the_cpu = next(iter(open_source(str(tagged)))).image
    assert image.mean(axis=(0, 1)) == pytest.approx(on_the_cpu.mean(axis=(0, 1)), abs=3)


def test_a_crashed_pipeline_is_a_gap_and_starts_again(elements):
    with closing(open_source("csi://0")) as source:
        items = iter(source)
        next(items)
        pipelines()[0].kill()
        assert "GStreamer gives no picture" in next(item for item in items if isinstance(item, Gap)).reason
        assert first_result(items).size == (1920, 1080)


def test_a_silent_camera_times_out(elements):
    elements(camera="videotestsrc is-live=true ! valve drop=true ! video/x-raw")
    with pytest.raises(PestwatchError, match="it is silent"):
        next(gstreamer.camera_pictures(0, (1920, 1080), 30, 0.5))
    assert not pipelines()


def test_with_no_jetson_the_missing_element_is_named(pestwatch):
    program("gst-launch-1.0")
    done = pestwatch("detect", "csi://0")
    assert done.returncode == 1 and "nvarguscamerasrc" in done.stderr


@pytest.mark.parametrize(
    "address", ["csi://", "csi://front", "csi://0 ! filesink location=x", "csi://0?big", "csi://0?101x99"]
)
def test_an_address_is_never_read_as_a_pipeline(address):
    with pytest.raises(PestwatchError, match="no CSI camera"):
        open_source(address)


@pytest.mark.parametrize("codec", ["h264", "h265"])
def test_rtsp_is_decoded_by_gstreamer_which_never_sees_the_password(
    elements, clip, tmp_path, dots_onnx, codec
):
    elements(decoder=f"avdec_{codec}")
    if codec == "h265":
        recoding = ["-v", "error", "-i", clip, "-c:v", "libx265", "-x265-params", "keyint=10:bframes=0"]
        subprocess.run([program("ffmpeg"), *recoding, clip := tmp_path / "hevc.mp4"], check=True)
    with RtspCamera(clip, tmp_path, "admin", "s3cret") as camera:
        with closing(open_source(camera.url.replace("//", "//admin:s3cret@"))) as source:
            results = Detector(dots_onnx).stream(source)
            assert [len(result.detections) for result in islice(results, 12)] == [2] * 12
            (command,) = (" ".join(pipeline.cmdline()) for pipeline in pipelines())
            assert f"avdec_{codec}" in command and "s3cret" not in command
            camera.stop()
            assert "GStreamer" not in next(item for item in results if isinstance(item, Gap)).reason
            camera.start()
            assert len(first_result(results).detections) == 2 and len(pipelines()) == 1
        wait_until(lambda: not pipelines())


def test_a_decoder_that_does_not_work_leaves_it_to_the_cpu(elements, clip, tmp_path, dots_onnx, caplog):
    elements(decoder="nosuchdecoder")
    with RtspCamera(clip, tmp_path) as camera, closing(open_source(camera.url)) as source:
        assert len(first_result(Detector(dots_onnx).stream(source)).detections) == 2
    assert "decoded on the CPU" in caplog.text and "nosuchdecoder" in caplog.text
