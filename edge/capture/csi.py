"""Cameras on a board's ribbon connector: a Raspberry Pi's or a Jetson's."""

from collections.abc import Generator
from dataclasses import dataclass

from ..core.arrays import Size
from ..core.errors import PestwatchError
from . import gstreamer, libcamera
from .address import CSI_ADDRESS, source_name
from .frame import Picture

_VIDEO_SIZE, _VIDEO_FPS = (1920, 1080), 30
_LARGE_MODE_FPS = 10  # a sensor's largest modes are slow


@dataclass
class CsiCamera:
    number: int
    size: Size | None
    """None stands for the largest, until the camera has said what that is."""
    fps: int

    @classmethod
    def at(cls, address: str, full_resolution: bool) -> "CsiCamera":
        """For `csi://0`, `csi://0?3280x2464` or `csi://0?3280x2464@21`."""
        found = CSI_ADDRESS.fullmatch(address)
        size = (int(found[2]), int(found[3])) if found and found[2] else None
        if not found or (size and not gstreamer.is_unpadded(size)):
            raise PestwatchError(
                f"{source_name(address)} is no CSI camera; "
                "give csi://0, or with a sensor's mode csi://0?3280x2464@21"
            )
        if size or full_resolution:
            return cls(int(found[1]), size, int(found[4] or _LARGE_MODE_FPS))
        return cls(int(found[1]), _VIDEO_SIZE, _VIDEO_FPS)

    def pictures(self, timeout_seconds: float) -> Generator[Picture, None, None]:
        """One connection."""
        if libcamera.program():
            self.size = self.size or libcamera.largest_size(self.number, timeout_seconds)
            return libcamera.camera_pictures(self.number, self.size, self.fps, timeout_seconds)
        if not gstreamer.has_element(gstreamer.ELEMENTS.camera.split()[0]):
            raise PestwatchError(
                "nothing here reads a CSI camera: a Raspberry Pi needs rpicam-vid (apt install "
                "rpicam-apps-lite), and a Jetson nvarguscamerasrc (apt install nvidia-l4t-gstreamer)"
            )
        if not self.size:
            self.size, fastest = gstreamer.largest_mode(self.number, timeout_seconds)
            self.fps = min(self.fps, fastest)
        return gstreamer.camera_pictures(self.number, self.size, self.fps, timeout_seconds)
