"""Network cameras, and recordings on web servers, through PyAV."""

import errno
import logging
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import dropwhile, islice
from typing import Any

import av

from ..core.errors import PestwatchError
from . import digest, gstreamer, nvdec
from .address import Address, source_name
from .decoding import Damage, decoded_frames, picture_of, video_stream
from .frame import Frame, Gap, Picture
from .process import NoPictureError
from .times import Taken
from .video import timed_frames

_SHORT_PROBE = {"analyzeduration": "500000", "fpsprobesize": "0"}  # since frames wait meanwhile
_refused_by_hardware: set[str] = set()
_wants_sha_digest: set[Address] = set()
_log = logging.getLogger(__name__)


def recording_frames(url: str, timeout_seconds: float, now: float) -> Generator[Frame | Gap, None, None]:
    """Every frame of a recording that a web server offers."""
    name = source_name(url)
    try:
        with _open(url, timeout_seconds) as container:
            yield from timed_frames(container, name, Taken(now, "clock", True))
    except (av.FFmpegError, OSError) as error:
        raise PestwatchError(f"{name} broke off ({error.strerror}); download it first") from None


def is_recording(url: str, timeout_seconds: float) -> bool:
    """Whether the address holds a video with an end, and not a camera or its latest snapshot."""
    try:
        with _open(url, timeout_seconds) as container:
            form = container.format.name
            return bool(container.duration) and form not in ("image2", "mjpeg") and not form.endswith("_pipe")
    except (av.FFmpegError, OSError):
        return False


def stream_pictures(url: str, timeout_seconds: float) -> Generator[Picture, None, None]:
    """One connection to a network camera."""
    try:
        with _open(url, timeout_seconds) as container:
            yield from camera_pictures(container, source_name(url), timeout_seconds)
    except av.ExitError:
        raise PestwatchError(f"no picture for {timeout_seconds:g} s") from None
    except av.FFmpegError as error:
        raise PestwatchError(error.strerror) from None  # its full text holds the address


def camera_pictures(container: Any, name: str, timeout_seconds: float) -> Generator[Picture, None, None]:
    """A damaged frame is passed over: the next is on its way."""
    stream, opened, last_good = video_stream(container, name), time.monotonic(), None
    with closing(_frames(container, stream, name, timeout_seconds)) as frames:
        for decoded in frames:
            if not isinstance(decoded, Damage):
                yield picture_of(decoded, stream)
                last_good = time.monotonic()
            elif time.monotonic() - (last_good or opened) > timeout_seconds:
                raise PestwatchError(f"only damaged pictures for {timeout_seconds:g} s")
    if last_good is None:
        raise PestwatchError("what it sends is no picture")


def _frames(container: Any, stream: Any, name: str, timeout_seconds: float) -> Generator[Any, None, None]:
    if name not in _refused_by_hardware and (frames := _from_hardware(container, stream, timeout_seconds)):
        with closing(frames):
            try:
                yield from islice(frames, 1)
            except NoPictureError as error:
                _refused_by_hardware.add(name)
                _log.warning("%s is decoded on the CPU, since %s", name, error)
            else:
                yield from frames
                return
    yield from decoded_frames(container, stream)


def _from_hardware(container: Any, stream: Any, timeout_seconds: float) -> Generator[Any, None, None] | None:
    codec = stream.codec_context
    # Their packets carry the start codes that a hardware decoder needs.
    if container.format.name not in ("rtsp", codec.name) or codec.name not in gstreamer.PARSERS:
        return None
    if nvdec.has_hardware_decoder():
        return nvdec.decoded_frames(codec, _packets(container, stream))
    if gstreamer.is_unpadded((codec.width, codec.height)) and gstreamer.has_hardware_decoder():
        return gstreamer.decoded_frames(codec, _packets(container, stream), timeout_seconds)
    return None


def _packets(container: Any, stream: Any) -> Iterator[bytes]:
    """From the first key frame on, after the parameter sets, which a camera may send only when asked."""
    yield stream.codec_context.extradata or b""
    packets = dropwhile(lambda packet: not packet.is_keyframe, container.demux(stream))
    yield from (bytes(packet) for packet in packets if packet.size)


def _open(url: str, timeout_seconds: float) -> Any:
    address = Address.parse(url)
    try:
        return _open_either_way(address, timeout_seconds)
    except av.HTTPUnauthorizedError:
        if address in _wants_sha_digest or not digest.sha_challenge(address, timeout_seconds):
            _wants_sha_digest.discard(address)
            raise
    if address.scheme.startswith("rtsp"):  # each of its requests needs an answer, and FFmpeg makes them
        raise PestwatchError(
            "it asks for a SHA-256 digest, which works only over HTTP; set its RTSP digest to MD5"
        )
    _wants_sha_digest.add(address)
    return _open_either_way(address, timeout_seconds)


def _open_either_way(address: Address, timeout_seconds: float) -> Any:
    def attempt(form: str | None = None, **options: str) -> Any:
        url = address.url
        if address in _wants_sha_digest and (challenge := digest.sha_challenge(address, timeout_seconds)):
            url = address._replace(credentials="").url
            options["headers"] = f"Authorization: {digest.answer(challenge, address)}\r\n"
        options |= _SHORT_PROBE
        return av.open(url, format=form, options=options, timeout=timeout_seconds, metadata_errors="replace")

    try:
        return attempt(rtsp_transport="tcp")  # since a lost UDP packet smears the picture
    except av.FFmpegError as error:
        if not (isinstance(error, av.InvalidDataError) or error.errno == errno.EPROTONOSUPPORT):
            raise
    if address.scheme.startswith("rtsp"):
        return attempt(rtsp_transport="udp", buffer_size=str(4 << 20))
    # An ESP32-CAM sends each boundary after its picture. The JPEGs' own marks part them as well.
    return attempt("mjpeg", probesize="32")
