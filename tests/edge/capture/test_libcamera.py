"""A Raspberry Pi's camera, with a script in the place of rpicam-vid."""

import os
import sys
from contextlib import closing
from itertools import islice

import psutil
import pytest
from rtsp import wait_until

from pestwatch.edge.capture.sources import open_source

RPICAM_VID = """
import argparse, io, sys, time
from PIL import Image

parser = argparse.ArgumentParser()
for name in ("camera", "width", "height", "framerate", "timeout", "buffer-count", "quality", "verbose"):
    parser.add_argument(f"--{name}", type=int)
for name in ("list-cameras", "nopreview", "flush"):
    parser.add_argument(f"--{name}", action="store_true")
parser.add_argument("--codec", choices=["mjpeg"])
parser.add_argument("--output", choices=["-"])
asked = parser.parse_args()
if asked.list_cameras:
    print("Available cameras\\n-----------------")
    print("0 : ov5647 [2592x1944 10-bit GBRG] (/base/i2c@1/ov5647@36)")
    print("    Modes: 'SGBRG10_CSI2P' : 640x480 [58.92 fps - (16, 0)/2560x1920 crop]")
    print("1 : imx296 [1456x1088] (/base/i2c@2/imx296@1a)")
    sys.exit()
if asked.camera > 1:
    sys.exit("ERROR: *** selected camera is not available ***")
Image.new("RGB", (asked.width, asked.height), "red").save(jpeg := io.BytesIO(), "JPEG")
while asked.timeout == 0:
    for piece in (jpeg.getvalue()[:-1], jpeg.getvalue()[-1:]):
        sys.stdout.buffer.write(piece)
        sys.stdout.flush()
        time.sleep(0.5 / asked.framerate)
"""


@pytest.fixture(autouse=True)
def rpicam_vid(tmp_path, monkeypatch):
    (script := tmp_path / "rpicam-vid").write_text(f"#!{sys.executable}{RPICAM_VID}")
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    before = set(psutil.Process().children())
    yield
    wait_until(lambda: set(psutil.Process().children()) <= before)


@pytest.mark.parametrize(
    ("address", "full_resolution", "size"),
    [
        ("csi://0", False, (1920, 1080)),
        ("csi://0", True, (2592, 1944)),
        ("csi://1", True, (1456, 1088)),
        ("csi://0?640x480@40", True, (640, 480)),
    ],
)
def test_a_camera_module_gives_its_mode_and_colours(address, full_resolution, size):
    with closing(open_source(address, full_resolution=full_resolution)) as source:
        frames = list(islice(source, 3))
    assert [(frame.source, frame.size) for frame in frames] == [(address, size)] * 3
    assert frames[-1].image[0, 0].tolist() == pytest.approx([0, 0, 255], abs=2)


@pytest.mark.parametrize(("full_resolution", "cause"), [(False, "is not available"), (True, "no camera 2")])
def test_a_missing_camera_is_a_gap_with_its_cause(full_resolution, cause):
    with closing(open_source("csi://2", full_resolution=full_resolution)) as source:
        assert cause in next(iter(source)).reason
