"""Printing. Results go to standard output; notes, progress and errors to standard error."""

from __future__ import annotations

import json
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from ..edge.capture.address import redact
from ..edge.core.files import atomic_path

if TYPE_CHECKING:
    from collections.abc import Callable


@lru_cache(4096)  # a table's cells repeat
def printable(text: str) -> str:
    """The text with no password, and with nothing that a terminal would act on."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in redact(text))


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


class NoteHandler(logging.Handler):
    """Shows the runtime's log as notes."""

    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], title: str = "", file: TextIO | None = None
) -> None:
    """The first column is aligned left and the rest right. No cell is wrapped or cut."""
    from rich.cells import cell_len

    lines = [[printable(str(cell)) for cell in row] for row in (headers, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    if title:
        click.secho(printable(title), file, bold=True)
    aligned = []
    for first, *rest in lines:
        cells = [first + " " * (widths[0] - cell_len(first))]
        cells += [" " * (width - cell_len(cell)) + cell for cell, width in zip(rest, widths[1:], strict=True)]
        aligned.append("  ".join(cells).rstrip())
    click.echo("\n".join([click.style(aligned[0], bold=True), *aligned[1:]]), file)


def write_json(value: Any, destination: str) -> None:
    """To a file, or for `-` to standard output."""
    text = json.dumps(value, indent=2) + "\n"
    if destination == "-":
        click.echo(text, nl=False)
        return
    with atomic_path(Path(destination)) as partial:
        partial.write_text(text)


@contextmanager
def progress(description: str, total: float | None) -> Iterator[Callable[..., None]]:
    """A bar on a terminal, and nothing elsewhere. Yields `update(completed, description=None)`."""
    if not sys.stderr.isatty():
        yield lambda completed, description=None: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn() if total else bars.TimeElapsedColumn(),
    )
    with bars.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task(printable(description), total=total)
        yield lambda completed, description=None: bar.update(
            task, completed=completed, description=description and printable(description)
        )
