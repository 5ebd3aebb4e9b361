"""Gathers a set's bad labels, so that the user can correct them all in one go."""

from collections.abc import Iterator
from contextlib import contextmanager

from ...edge.core.errors import PestwatchError


class Mistakes:
    def __init__(self) -> None:
        self._lines: dict[str, None] = {}  # two splits may read one file

    def add(self, line: str) -> None:
        self._lines[line] = None

    @contextmanager
    def noted(self) -> Iterator[None]:
        """An error ends the block, and is kept for later."""
        try:
            yield
        except PestwatchError as error:
            self.add(str(error))

    def raise_any(self) -> None:
        lines = list(self._lines)
        if len(lines) == 1:
            raise PestwatchError(lines[0])
        if lines:
            error = PestwatchError(f"the data set has {len(lines)} mistakes; the first is {lines[0]}")
            error.details = lines
            raise error
