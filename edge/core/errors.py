"""The failure that users are expected to meet."""

from collections.abc import Sequence


class PestwatchError(Exception):
    """An expected failure. Its message is one line that names the cause and the remedy."""

    details: Sequence[str] = ()
    """A line for each fault, where there are several."""


def first_line(error: BaseException) -> str:
    """The gist of a library's error, which may run to many lines."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__
