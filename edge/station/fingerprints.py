"""Knowing a file by its content."""

import hashlib
from contextlib import suppress
from itertools import islice
from pathlib import Path

_OPENING_PACKETS = 300  # raising it reads more of each video twice


def file_digest(path: Path, size: int | None = None) -> str:
    """Of the whole file, or of its first bytes."""
    digest, left = hashlib.sha256(), path.stat().st_size if size is None else size
    with path.open("rb") as file:
        while block := file.read(min(left, 1 << 20)):
            digest.update(block)
            left -= len(block)
    return digest.hexdigest()


def opening_of(video: Path) -> str:
    """The same however the recording grows, and whatever is done to its header."""
    digests = _running_digests(video)[:-1]  # the last packet may be half written
    return digests[-1] if digests else ""


def has_opening(video: Path, opening: str) -> bool:
    return opening in _running_digests(video)


def _running_digests(video: Path) -> list[str]:
    import av  # it loads only for video

    digest, digests = hashlib.sha256(), []
    with suppress(av.FFmpegError, IndexError), av.open(str(video)) as container:  # counting it will say why
        packets = (packet for packet in container.demux(container.streams.video[0]) if packet.size)
        for packet in islice(packets, _OPENING_PACKETS):
            digest.update(bytes(packet))
            digests.append(digest.hexdigest())
    return digests
