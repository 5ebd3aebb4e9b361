"""YUV planes in the first kernel, against FFmpeg's conversion."""

from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
from av.video.reformatter import Interpolation
from emulated_gpu import EmulatedDevice

from pestwatch.edge.capture.frame import Picture
from pestwatch.edge.capture.planes import planes_of
from pestwatch.edge.engines.gpu import staging
from pestwatch.edge.engines.gpu.checks import USUAL, FixedOutput
from pestwatch.edge.engines.gpu.pipeline import PLANES
from pestwatch.edge.model.layout import inputs, letterbox

LIMITED, FULL = 1, 2
BT709, UNTAGGED, BT601, BT2020 = 1, 2, 6, 9


def noise(size, kind, colorspace=UNTAGGED, color_range=LIMITED):
    """With colours that no camera gives, short of those at which FFmpeg's own sums overflow."""
    frame, random = av.VideoFrame(*size, kind), np.random.default_rng(0)
    for plane in frame.planes:
        plane.update(random.integers(0, 241, plane.buffer_size, np.uint8))
    frame.colorspace, frame.color_range = colorspace, color_range
    return frame


def by_ffmpeg(frame):
    """Through 4:4:4, which FFmpeg converts at full precision."""
    planes = planes_of(frame)
    chroma = (
        planes.chroma if len(planes.chroma) == 2 else (planes.chroma[0][:, ::2], planes.chroma[0][:, 1::2])
    )
    full = [planes.luma, *(plane.repeat(2, 0).repeat(2, 1) for plane in chroma)]
    wide = av.VideoFrame.from_ndarray(np.stack([p[: frame.height, : frame.width] for p in full]), "yuv444p")
    wide.colorspace = frame.colorspace
    wide.color_range = FULL if frame.format.name == "yuvj420p" else frame.color_range
    return wide.reformat(format="bgr24", interpolation=Interpolation.POINT).to_ndarray()


def first_input(engine, picture, layout):
    engine.detect(picture, layout, USUAL)
    return engine.last_inputs(layout.shape)[0]


@pytest.fixture
def engine():
    return FixedOutput(EmulatedDevice(), np.zeros((5, 8), np.float32), input_type="uint8")


@pytest.mark.parametrize("colorspace", [BT709, UNTAGGED, BT601, BT2020])
@pytest.mark.parametrize(
    ("kind", "color_range"),
    [("yuv420p", LIMITED), ("yuv420p", FULL), ("yuvj420p", 0), ("nv12", LIMITED), ("nv12", FULL)],
)
def test_an_input_from_planes_is_ffmpegs_picture_resized(engine, kind, colorspace, color_range):
    for size, limit in (((100, 60), 100), ((192, 108), 64), ((131, 77), 96), ((40, 30), 64)):
        frame, layout = noise(size, kind, colorspace, color_range), letterbox(size, (limit, limit), 4)
        found = first_input(engine, Picture(size, None, planes_of(frame)), layout)
        error = cv2.absdiff(found, inputs(by_ffmpeg(frame), layout)[0])
        assert error.max() <= 2 and error.mean() < 0.3, size


@pytest.mark.parametrize(("kind", "colorspace"), [("yuv444p", BT601), ("yuv420p10le", BT709), ("yuv420p", 8)])
def test_other_pixels_have_no_planes(kind, colorspace):
    assert planes_of(noise((64, 48), kind, colorspace)) is None


def test_wrong_colours_are_noticed_and_the_cpu_converts(engine, monkeypatch, caplog, request):
    right = staging.colour_factors
    monkeypatch.setattr(staging, "colour_factors", lambda *given: right(*given) | {"black": 12})
    staging._packing.cache_clear()
    request.addfinalizer(staging._packing.cache_clear)
    frame, layout = noise((64, 48), "yuv420p"), letterbox((64, 48), (64, 48))
    picture = replace(Picture.of(by_ffmpeg(frame)), planes=planes_of(frame))
    np.testing.assert_array_equal(first_input(engine, picture, layout), by_ffmpeg(frame))
    assert "colours differ" in engine.fallbacks[PLANES] and not engine.takes_planes
    assert caplog.text.count("runs without YUV planes") == 1


@pytest.mark.parametrize("in_place_seconds", [0.5, 2])
def test_a_jetson_reads_frames_in_the_way_that_measures_quicker(monkeypatch, in_place_seconds):
    device, clock = EmulatedDevice(shares_host_memory=True), [0.0]

    def launch(*_):
        clock[0] += 1 if device.uploaded_bytes > 1000 else in_place_seconds
        device.uploaded_bytes = 0

    device.launch = launch
    monkeypatch.setattr(staging.time, "perf_counter", lambda: clock[0])
    with device.activated():
        assert staging.reads_in_place(device) is (in_place_seconds < 1)
