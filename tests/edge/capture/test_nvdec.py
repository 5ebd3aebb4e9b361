"""A card's decoder, on a stand-in for its library."""

import subprocess
import sys
from contextlib import closing
from itertools import islice

import av
import cv2
import numpy as np
import nvdec_stand_in
import pytest
from dots import card
from rtsp import RtspCamera, program
from videos import write_video

from pestwatch.edge import Detector, PestwatchError
from pestwatch.edge.capture import network, nvdec
from pestwatch.edge.capture.sources import open_source

PROBLEM_AT_START = nvdec._problem_at_start.__wrapped__
FULL_BT709 = [
    "-vf",
    "scale=out_color_matrix=bt709:out_range=pc",
    "-colorspace",
    "bt709",
    "-color_range",
    "pc",
]


@pytest.fixture(autouse=True)
def library(monkeypatch):
    monkeypatch.setitem(sys.modules, "PyNvVideoCodec", nvdec_stand_in)
    monkeypatch.setattr(nvdec, "has_hardware_decoder", lambda: True)
    monkeypatch.setattr(nvdec, "_problem_at_start", lambda: "")
    monkeypatch.setattr(network, "_refused_by_hardware", set())


@pytest.fixture
def clip(tmp_path):
    return write_video(tmp_path / "v.mp4", [card([(9 + n, 40), (90, 90)], (200, 120)) for n in range(20)])


def recoded(clip, name, *options):
    subprocess.run(
        [program("ffmpeg"), "-v", "error", "-i", clip, *options, "-g", "10", clip.with_name(name)], check=True
    )
    return clip.with_name(name)


def pictures(file):
    with av.open(file) as container:
        return list(network.camera_pictures(container, "camera", 10))


def is_from_nvdec(picture):
    return picture.planes is not None and len(picture.planes.chroma) == 1


@pytest.mark.parametrize(("name", "options"), [("a.h264", []), ("a.h264", FULL_BT709), ("a.hevc", [])])
def test_every_frame_is_the_cpus_in_order_and_in_its_colours(clip, name, options):
    file = recoded(clip, name, *options)
    for picture, frame in zip(pictures(file), open_source(str(file)), strict=True):
        assert is_from_nvdec(picture) and picture.planes[3:] == frame.picture.planes[3:]
        np.testing.assert_array_equal(picture.planes.luma, frame.picture.planes.luma[:, :200])
        for size in (picture.size, (100, 60)):
            assert cv2.absdiff(picture.render(size), frame.picture.render(size)).mean() < 2


def fail(*_, **__):
    raise RuntimeError("Codec not supported on this GPU")


@pytest.mark.parametrize(
    ("name", "fault", "reason"),
    [
        ("__init__", fail, "not supported on this GPU"),
        ("Decode", fail, "not supported on this GPU"),
        ("Decode", lambda *_: [], "gives no picture"),
        ("_as_nv12", lambda _, frame: frame.to_ndarray(), "differs from FFmpeg's"),
    ],
)
def test_a_decoder_that_fails_or_is_wrong_leaves_it_to_the_cpu(
    clip, monkeypatch, caplog, name, fault, reason
):
    monkeypatch.setattr(nvdec_stand_in.PyNvDecoder, name, fault)
    monkeypatch.setattr(nvdec, "_MOST_HELD", 4)
    file = recoded(clip, "a.h264")
    first, second = pictures(file), pictures(file)
    assert len(first) >= 10 and len(second) == 20 and not any(map(is_from_nvdec, first + second))
    assert caplog.text.count("decoded on the CPU") == 1 and reason in caplog.text


def test_a_library_that_ends_its_process_does_not_end_ours(clip, tmp_path, monkeypatch, caplog):
    last_words = "[FATAL][14:03:36] CUDA driver API error CUDA_ERROR_NO_DEVICE at line 59"
    (tmp_path / "PyNvVideoCodec.py").write_text(f"def CreateDecoder(): print({last_words!r}); exit(1)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(nvdec, "_problem_at_start", PROBLEM_AT_START)
    assert len(pictures(recoded(clip, "a.h264"))) >= 10
    assert "decoded on the CPU" in caplog.text and "CUDA_ERROR_NO_DEVICE" in caplog.text


def test_ten_bits_are_left_to_the_cpu(clip, caplog):
    assert len(pictures(recoded(clip, "a.h264", "-pix_fmt", "yuv420p10le"))) >= 10
    assert "not 8-bit" in caplog.text


def test_a_new_size_ends_the_connection(clip):
    file = recoded(clip, "a.h264")
    file.write_bytes(file.read_bytes() + recoded(clip, "b.h264", "-s", "100x60").read_bytes())
    with pytest.raises(PestwatchError, match="size has changed"):
        pictures(file)


def test_an_rtsp_camera_is_counted_through_it(clip, tmp_path, dots_onnx):
    with RtspCamera(clip, tmp_path) as camera, closing(open_source(camera.url)) as source:
        results = list(islice(Detector(dots_onnx, scale=1.0).stream(source), 5))
    assert [(len(each.detections), is_from_nvdec(each.frame.picture)) for each in results] == [(2, True)] * 5
