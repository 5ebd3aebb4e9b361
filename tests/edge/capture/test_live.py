import math
import re
import socket
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.client import parse_headers
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from socketserver import StreamRequestHandler

import cv2
import httpx
import numpy as np
import pytest
from dots import card
from rtsp import RtspCamera
from videos import write_video

from pestwatch.edge import Detector, PestwatchError
from pestwatch.edge.capture.camera import camera_pictures
from pestwatch.edge.capture.frame import Frame, Gap
from pestwatch.edge.capture.network import stream_pictures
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
    assert frame.source.startswith(camera.url.replace("//", "//***@") + "#") and "rd" not in frame.source


def test_a_camera_that_refuses_tcp_is_read_over_udp(clip, tmp_path):
    with RtspCamera(clip, tmp_path, transport="udp") as camera, closing(open_source(camera.url)) as source:
        assert [frame.size for frame in islice(source, 3)] == [(640, 480)] * 3


def test_an_rtsp_camera_that_wants_sha_256_gets_that_as_its_cause():
    class Handler(StreamRequestHandler):
        def handle(self):
            while self.rfile.readline():
                challenge = 'WWW-Authenticate: Digest realm="r", nonce="n", algorithm="SHA-256"'
                number = parse_headers(self.rfile)["CSeq"]
                self.wfile.write(
                    f"RTSP/1.0 401 Unauthorized\r\nCSeq: {number}\r\n{challenge}\r\n\r\n".encode()
                )

    with serving(Handler) as host, closing(open_source(f"rtsp://viewer:right@{host}/live")) as source:
        assert "digest to MD5" in next(iter(source)).reason


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


JPEG = cv2.imencode(".jpg", card([(50, 400)]))[1].tobytes()
BOUNDARY = b"\r\n--frame\r\n"


def part(jpeg, length=None):
    return b"Content-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s" % (length or len(jpeg), jpeg)


BAD_PARTS = {
    "zeros": part(bytes(len(JPEG))),
    "cut": part(JPEG[: len(JPEG) // 2]),
    "half-filled": part(JPEG[: len(JPEG) // 2].ljust(len(JPEG), b"\0")),
    "wrong-length": part(JPEG, 900),
    "text": b"Content-Type: text/plain\r\n\r\nbusy",
}


@pytest.fixture
def requests():
    return []


@pytest.fixture
def web_camera(clip, requests):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            kind, _, detail = self.path[1:].partition("?")
            if detail.startswith("SHA") and not self.is_signed(detail):
                self.send_response(401)
                fields = f'realm="a, b", qop="auth,auth-int", nonce="n", opaque="o", algorithm={detail}'
                self.send_header("WWW-Authenticate", f"Digest {fields}")
                self.send_header("Content-Length", "0")
                self.end_headers()
                return
            self.send_response(200)
            with suppress(OSError):
                if kind not in ("mjpeg", "esp32", "endless"):
                    body = {"clip.mp4": clip.read_bytes(), "login": b"<html>Sign in</html>"}.get(kind, JPEG)
                    self.send_header("Content-Length", str(len(body)))
                    self.end_headers()
                    self.wfile.write(body)
                    return
                self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
                self.end_headers()
                good = part(JPEG[:-2] if kind == "endless" else JPEG)
                for number in range(600):
                    sent = BAD_PARTS.get(detail, good) if number % 3 == 1 else good
                    self.wfile.write(sent + BOUNDARY if kind == "esp32" else BOUNDARY + sent)
                    time.sleep(0.01)

        def is_signed(self, algorithm):
            """By httpx's own sums."""
            given = dict(re.findall(r'(\w+)="?([^",]*)', self.headers.get("Authorization", "")))
            reference = httpx.DigestAuth("viewer", "p@ss:/")
            reference._get_client_nonce = lambda *_: given.get("cnonce", "").encode()
            flow = reference.auth_flow(request := httpx.Request("GET", f"http://127.0.0.1{self.path}"))
            next(flow)
            challenge = f'Digest realm="a, b", qop="auth", nonce="n", algorithm={algorithm}'
            signed = flow.send(httpx.Response(401, headers={"WWW-Authenticate": challenge}, request=request))
            right = f'response="{given.get("response")}"' in signed.headers["Authorization"]
            return right and given["opaque"] == "o"

        def log_message(self, *_):
            pass

    with serving(Handler) as host:
        yield f"http://{host}"


@pytest.mark.parametrize("path", ["/mjpeg", "/snapshot.jpg", "/snapshot", "/esp32", "/endless"])
def test_http_cameras(web_camera, dots_onnx, path):
    with closing(Detector(dots_onnx).stream(web_camera + path)) as results:
        assert [(len(r.detections), r.frame.live) for r in islice(results, 3)] == [(1, True)] * 3


@pytest.mark.parametrize("path", [*(f"/mjpeg?{bad}" for bad in BAD_PARTS), "/esp32?zeros", "/esp32?cut"])
def test_a_bad_frame_is_never_counted_and_costs_no_reconnection(web_camera, requests, path):
    with closing(stream_pictures(web_camera + path, 10)) as pictures:
        first, connections = next(pictures).render((640, 480)), len(requests)
        assert all((picture.render((640, 480)) == first).all() for picture in islice(pictures, 30))
        assert next(pictures) and len(requests) == connections


def test_a_web_page_is_no_camera(web_camera):
    with closing(open_source(f"{web_camera}/login")) as source:
        assert "no picture" in next(iter(source)).reason


@pytest.mark.parametrize("path", ["/snapshot?SHA-256", "/mjpeg?SHA-256-sess", "/esp32?SHA-256"])
def test_a_sha_256_digest_is_answered(web_camera, path):
    with closing(open_source(web_camera.replace("//", "//viewer:p@ss:/@") + path)) as source:
        assert [frame.size for frame in islice(source, 2)] == [(640, 480)] * 2
    with closing(open_source(web_camera.replace("//", "//viewer:wrong@") + path)) as source:
        assert "401" in next(iter(source)).reason


def test_a_recording_on_a_web_server_is_read_once_and_whole(web_camera):
    assert [frame.index for frame in islice(open_source(f"{web_camera}/clip.mp4"), 99)] == list(range(30))


def test_the_usb_reader_reports_a_camera_that_stops(clip):
    pictures = camera_pictures(str(clip))  # OpenCV reads a file through the calls that it uses for a device
    assert [picture.size for picture in islice(pictures, 30)] == [(640, 480)] * 30
    with pytest.raises(PestwatchError, match="no picture"):
        next(pictures)


@pytest.mark.parametrize(("full_resolution", "size"), [(False, (1920, 1080)), (True, (4656, 3496))])
def test_a_usb_camera_gives_its_largest_mode_when_asked(monkeypatch, full_resolution, size):
    class Driver(dict):
        """Takes the mode that overlaps best with what is asked for, as Linux's uvcvideo does."""

        set, isOpened, release = dict.__setitem__, lambda _: True, lambda _: None

        def read(self):
            asked = self[cv2.CAP_PROP_FRAME_WIDTH], self[cv2.CAP_PROP_FRAME_HEIGHT]
            modes = [(640, 480), (1920, 1080), (3840, 2160), (4656, 3496)]
            width, height = min(
                modes, key=lambda mode: math.prod(mode) - 2 * math.prod(map(min, mode, asked))
            )
            time.sleep(0.05)
            return True, np.zeros((height, width, 3), np.uint8)

    monkeypatch.setattr(cv2, "VideoCapture", lambda _: Driver())
    with closing(open_source("0", full_resolution=full_resolution)) as source:
        assert next(iter(source)).size == size
