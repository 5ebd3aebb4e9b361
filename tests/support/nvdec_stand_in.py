"""PyNvVideoCodec's low-level decoder, with its names as in release 3.0.0, and FFmpeg in the hardware's place.

As in the library's source, a surface is NV12 with no padding, and the next call overwrites it.
"""

import ctypes
from types import SimpleNamespace

import av
import numpy as np

cudaVideoCodec = SimpleNamespace(H264="h264", HEVC="hevc")
DisplayDecodeLatencyType = SimpleNamespace(NATIVE=0, LOW=1, ZERO=2)
VideoPacketFlag = SimpleNamespace(ENDOFPICTURE=8)


class PacketData:
    __slots__ = ("bsl", "bsl_data", "decode_flag")

    def __init__(self):
        self.bsl = self.bsl_data = self.decode_flag = 0


class DecodedFrame:
    def __init__(self, surface):
        self._surface = surface

    def framesize(self):
        return self._surface.nbytes

    def GetPtrToPlane(self, plane):
        assert plane == 0
        return self._surface.ctypes.data


class PyNvDecoder:
    def __init__(self, codec):
        self._codec, self._surfaces = av.CodecContext.create(codec, "r"), []

    def Decode(self, packet):
        for surface in self._surfaces:
            surface[:] = 0
        content = av.Packet(ctypes.string_at(packet.bsl_data, packet.bsl)) if packet.bsl else None
        self._surfaces = [self._as_nv12(frame) for frame in self._codec.decode(content)]
        return [DecodedFrame(surface) for surface in self._surfaces]

    def GetWidth(self):
        return self._codec.width

    def _as_nv12(self, frame):
        planes = frame.to_ndarray()
        chroma = planes[frame.height :].reshape(2, -1).T.reshape(-1, frame.width)
        return np.concatenate([planes[: frame.height], chroma])


def CreateDecoder(*, codec, usedevicememory, latency):
    assert not usedevicememory and latency != DisplayDecodeLatencyType.ZERO  # which gives frames out of order
    return PyNvDecoder(codec)
