"""Video files, through PyAV."""

from collections.abc import Generator
from datetime import tzinfo
from pathlib import Path
from typing import Any

import av

from ..core.errors import PestwatchError
from ..core.machine import usable_cores
from .decoding import Damage, decoded_frames, picture_of, video_stream
from .frame import Frame, Gap
from .times import DateOrders, Taken, file_time

_PIXELS_FOR_THREADS = 500_000  # a smaller frame is decoded sooner than it is handed over


def video_frames(path: Path, zone: tzinfo | None, orders: DateOrders) -> Generator[Frame | Gap, None, None]:
    try:
        if path.is_fifo():  # opening it would wait for ever
            raise PestwatchError(f"{path} is a pipe; give a file or an address")
        # The prefix keeps a colon in the name from being read as a protocol.
        with av.open(f"file:{path}", metadata_errors="replace") as container:
            start = file_time(path, container.metadata.get("creation_time", ""), zone, orders)
            if start.origin == "file":  # a file is last written when its recording ends
                start = start._replace(time=start.time - (container.duration or 0) / av.time_base)
            yield from timed_frames(container, str(path), start)
    except (av.FFmpegError, OSError) as error:
        raise PestwatchError(f"{path} cannot be read as video ({error.strerror}); copy it again") from None


def timed_frames(container: Any, name: str, start: Taken) -> Generator[Frame | Gap, None, None]:
    """Every frame at its true time, and a Gap for each damaged stretch. One that breaks off then raises."""
    stream = video_stream(container, name)
    threads = min(usable_cores(), 8) if stream.width * stream.height > _PIXELS_FOR_THREADS else 1
    stream.thread_type, stream.thread_count = "AUTO", threads
    interval = 1 / float(stream.guessed_rate or 25)
    promised = _promised_seconds(stream)
    first_time, position, index, skipped, read = None, -interval, -1, 0, 0
    for index, decoded in enumerate(decoded_frames(container, stream)):
        if first_time is None:
            first_time = decoded.time
        if isinstance(decoded, Damage):
            skipped += 1
            continue
        # A raw stream has no timestamps, and a joined one starts them again.
        stamped = -1.0 if decoded.time is None else decoded.time - first_time
        previous, position = position, stamped if stamped > position else position + (1 + skipped) * interval
        if skipped:
            yield _skipped(name, skipped, f"between {max(previous, 0):.2f} and {position:.2f} s")
        skipped, read = 0, read + 1
        yield Frame(
            name,
            index,
            start.time + position,
            picture_of(decoded, stream),
            start.doubtful,
            position,
            progress=min(position / promised, 1) if promised else 0,
            time_origin=start.origin,
        )
    # The last frame of a variable-rate video may stay on screen for long, so a full count of frames wins.
    lead = (first_time or 0) - float(
        (stream.start_time or 0) * stream.time_base
    )  # before its first key frame
    is_short = (
        index + 1 != stream.frames and max(lead, 0) + position + (3 + skipped) * interval < 0.95 * promised
    )
    # A half-copied file has its full size, and zeros where its last frames belong.
    if not read or is_short or skipped * interval > 1:
        raise PestwatchError(f"{name} breaks off after {read} frames; copy it again")
    if skipped:
        yield _skipped(name, skipped, f"after {position:.2f} s")


def _skipped(name: str, count: int, where: str) -> Gap:
    """A reader that has lost its way passes over frames without counting them."""
    frames = "1 damaged frame was" if count == 1 else f"{count} damaged frames were"
    return Gap(name, f"{name}: at least {frames} skipped {where}", goes_on=True)


def _promised_seconds(stream: Any) -> float:
    """How long the file's header says that the video runs; 0 where it does not say."""
    if stream.duration:
        return float(stream.duration * stream.time_base)
    # Matroska gives the time of the track's end, in a tag.
    hours, minutes, seconds = map(float, stream.metadata.get("DURATION", "0:0:0").split(":"))
    return 3600 * hours + 60 * minutes + seconds - float((stream.start_time or 0) * stream.time_base)
