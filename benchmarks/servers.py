"""The real camera and broker that the tests start on loopback. They need a checkout, not just the package."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))

from mosquitto import Mosquitto
from rtsp import RtspCamera, free_port, is_listening, wait_until
from videos import write_video

__all__ = ["Mosquitto", "RtspCamera", "free_port", "is_listening", "wait_until", "write_video"]
