import socket
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice

import cv2
import pytest
from dots import card
from rtsp import RtspCamera
from videos import write_video

from pestwatch.edge import Detector, PestwatchError
from pestwatch.edge.capture.address import escape_password, redact
from pestwatch.edge.capture.camera import camera_pictures
from pestwatch.edge.capture.frame import Frame, Gap
from pestwatch.edge.capture.sources import open_source


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_video(
        tmp_path_factory.mktemp("clip") / "v.mp4", [card([(9 + n, 40), (90, 90)]) for n in range(30)]
    )


def next_of(kind, items):
    return next(item for item in items if isinstance(item, kind))


def test_a_slow_consumer_gets_the_newest_frame_and_drops_are_counted(clip, tmp_path):
    with RtspCamera(clip, tmp_path) as camera, closing(open_source(camera.url)) as source:
        indices = []
        for frame in islice(source, 8):
            indices.append(frame.index)
            dropped = source.dropped
            time.sleep(0.2)
    assert indices[-1] > 2 * len(indices)
    # Every frame before the last one taken was either taken or dropped: none waits in a queue.
    assert dropped >= indices[-1] + 1 - len(indices)


@pytest.mark.parametrize("seconds", [1, pytest.param(60, marks=pytest.mark.slow)])
def test_an_outage_is_a_gap_and_the_camera_comes_back(clip, tmp_path, dots_onnx, seconds):
    with RtspCamera(clip, tmp_path) as camera, closing(open_source(camera.url)) as source:
        results = Detector(dots_onnx).stream(source)
        assert len(next(results).detections) == 2
        camera.stop()
        assert camera.url in next_of(Gap, results).reason
        time.sleep(seconds)
        assert isinstance(next(results), Gap)
        camera.start()
        assert len(next(item for item in results if not isinstance(item, Gap)).detections) == 2


def test_a_camera_that_accepts_and_says_nothing_times_out():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        source = open_source(f"rtsp://127.0.0.1:{mute.getsockname()[1]}/camera", timeout_seconds=0.5)
        with closing(source):
            assert isinstance(next(iter(source)), Gap)


@pytest.mark.parametrize("typed", ["p@ss#w!rd", "p%40ss%23w%21rd"])
def test_a_password_works_as_typed_or_escaped_and_stays_hidden(clip, tmp_path, typed):
    with RtspCamera(clip, tmp_path, "scout", "p@ss#w!rd") as camera:
        source = open_source(camera.url.replace("//", f"//scout:{typed}@"))
        with closing(source):
            frame = next(iter(source))
    assert isinstance(frame, Frame)
    assert frame.source == camera.url.replace("//", "//scout:***@")


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://u:a@b%21/c d@cam:554/x", "rtsp://u:***@cam:554/x"),
        ("rtsp://me@farm.example:secret@cam/x", "rtsp://me@farm.example:***@cam/x"),
        ("rtsp:/u:secret@cam", "rtsp:/u:***@cam"),
        ("admin:secret@cam:554/x", "admin:***@cam:554/x"),
        ("http://cam/video?user=a&pwd=secret&x=1", "http://cam/video?user=a&pwd=***&x=1"),
        ("rtsp://cam:554/stream", "rtsp://cam:554/stream"),
        ("photos/card@2x.jpg", "photos/card@2x.jpg"),
    ],
)
def test_redaction(address, shown):
    assert redact(address) == shown


def test_an_at_sign_in_the_path_is_no_password():
    assert escape_password("rtsp://cam.example:554/a@b") == "rtsp://cam.example:554/a@b"


@pytest.fixture
def web_camera(clip):
    jpeg = cv2.imencode(".jpg", card([(50, 50)]))[1].tobytes()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            with suppress(OSError):
                if self.path != "/mjpeg":
                    body = clip.read_bytes() if self.path == "/clip.mp4" else jpeg
                    self.send_header("Content-Length", str(len(body)))
                    self.end_headers()
                    self.wfile.write(body)
                    return
                self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
                self.end_headers()
                for _ in range(600):
                    head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                    self.wfile.write(head.encode() + jpeg + b"\r\n")
                    time.sleep(0.03)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("path", ["/mjpeg", "/snapshot.jpg", "/snapshot"])
def test_http_cameras(web_camera, dots_onnx, path):
    with closing(Detector(dots_onnx).stream(web_camera + path)) as results:
        assert [(len(r.detections), r.frame.live) for r in islice(results, 3)] == [(1, True)] * 3


def test_a_recording_on_a_web_server_is_read_once_and_whole(web_camera):
    assert [frame.index for frame in islice(open_source(f"{web_camera}/clip.mp4"), 99)] == list(range(30))


def test_the_usb_reader_reports_a_camera_that_stops(clip):
    pictures = camera_pictures(str(clip))  # OpenCV reads a file through the calls that it uses for a device
    assert [picture.size for picture in islice(pictures, 30)] == [(640, 480)] * 30
    with pytest.raises(PestwatchError, match="no picture"):
        next(pictures)
