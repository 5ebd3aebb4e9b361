"""A camera's program as a process of its own, so that a crash in a driver ends only one connection."""

import os
import signal
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

from ..core.errors import PestwatchError

_STOP_SECONDS = 3.0


class NoPictureError(PestwatchError):
    """The program ended, or fell silent."""


class Running(NamedTuple):
    intake: IO[bytes]
    pictures: socket.socket
    """Unlike a pipe, it can time out."""
    complaints: Callable[[], list[str]]
    """The first lines of its standard error."""


@contextmanager
def launched(
    command: Callable[[int], Sequence[str]], timeout_seconds: float, from_stdout: bool = False
) -> Iterator[Running]:
    """`command` gets the file descriptor that the pictures go to."""
    ours, theirs = socket.socketpair()
    ours.settimeout(timeout_seconds)
    with ours, tempfile.TemporaryFile() as log:
        with theirs:
            process = subprocess.Popen(
                command(theirs.fileno()),
                stdin=subprocess.PIPE,
                stdout=theirs.fileno() if from_stdout else subprocess.DEVNULL,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # so that Ctrl-C is no outage
            )

        def complaints() -> list[str]:
            return os.pread(log.fileno(), 16384, 0).decode(errors="replace").strip().splitlines()

        assert process.stdin
        try:
            yield Running(process.stdin, ours, complaints)
        finally:
            with suppress(OSError):
                ours.shutdown(socket.SHUT_RDWR)
            process.send_signal(signal.SIGINT)  # killed outright, it would leave the camera's daemon stuck
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_SECONDS)
            process.kill()
            process.wait()


def output_of(command: Sequence[str], timeout_seconds: float) -> str:
    try:
        done = subprocess.run(command, capture_output=True, timeout=timeout_seconds, stdin=subprocess.DEVNULL)
    except subprocess.TimeoutExpired:
        raise NoPictureError(f"{os.path.basename(command[0])} does not answer") from None
    return (done.stdout + done.stderr).decode(errors="replace")
