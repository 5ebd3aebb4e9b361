"""A real RTSP camera on loopback: MediaMTX, fed by FFmpeg."""

import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest
import yaml


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def program(name):
    """A program on PATH or in .tools/bin. Without it a test is skipped, except in CI."""
    found = shutil.which(name) or shutil.which(name, path=Path(__file__).parents[2] / ".tools" / "bin")
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return found


class RtspCamera:
    """Plays an H.264 file in a loop at its own rate. It can be stopped and started on the same address."""

    def __init__(self, video, folder, user="any", password="", transport="tcp"):
        self.video, self.port, self.processes = video, free_port(), []
        self.transport, rtp_port = transport, free_port() & ~1  # RTP's port is even
        self.url = f"rtsp://127.0.0.1:{self.port}/camera"
        self.settings = Path(folder) / f"mediamtx-{self.port}.yml"
        self.log = self.settings.with_suffix(".log")
        settings = {
            "logDestinations": ["file"],
            "logFile": str(self.log),
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": [transport],
            "rtpAddress": f"127.0.0.1:{rtp_port}",
            "rtcpAddress": f"127.0.0.1:{rtp_port + 1}",
            **dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False),
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": user, "pass": password, "permissions": [{"action": "read"}]},
            ],
            "paths": {"camera": {}},
        }
        self.settings.write_text(yaml.safe_dump(settings))

    def start(self):
        self.log.write_text("")
        self._spawn(program("mediamtx"), self.settings)
        wait_until(lambda: is_listening(self.port))
        feed = [
            "-re",
            "-stream_loop",
            "-1",
            "-i",
            self.video,
            "-c",
            "copy",
            "-rtsp_transport",
            self.transport,
        ]
        self._spawn(program("ffmpeg"), "-v", "quiet", *feed, "-f", "rtsp", self.url)
        wait_until(lambda: "is publishing" in self.log.read_text())
        return self

    def stop(self):
        while self.processes:
            process = self.processes.pop()
            process.kill()
            process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def _spawn(self, *command):
        self.processes.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, cwd=self.settings.parent))
