"""The `pestwatch` command."""

import difflib
import logging
import os
import sys
from importlib import import_module
from typing import NoReturn

import click

from ..edge.core.errors import PestwatchError
from ..edge.core.heap import share_heaps
from .console import NoteHandler, note

_COMMANDS = (
    "demo", "detect", "run", "recount", "report", "card", "dashboard", "collect",
    "teach", "train", "eval", "compare", "export", "models", "bench", "doctor",
)  # fmt: skip
_TRAINING_PACKAGES = (
    "torch",
    "safetensors",
    "matplotlib",
    "faster_coco_eval",
    "huggingface_hub",
    "scipy",
    "onnxruntime",
)


class _Commands(click.Group):
    """Each command is the `command` of the module of its name, loaded when it is called."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f".{cmd_name}", __package__).command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _COMMANDS and (near := difflib.get_close_matches(args[0], _COMMANDS, 1)):
            ctx.fail(f"No such command {args[0]!r}. Did you mean {near[0]!r}?")
        return super().resolve_command(ctx, args)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="pestwatch")
def pestwatch() -> None:
    """Find and count crop pests in photos, video and camera feeds, on the device."""


def main() -> NoReturn:
    """Exits with 0 when done, 1 when something failed, and 2 on wrong usage."""
    share_heaps()
    log = logging.getLogger("pestwatch")
    log.addHandler(NoteHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    # A name that the terminal's encoding lacks must not end a count.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = pestwatch.main(prog_name="pestwatch", args=sys.argv[1:] or ["--help"], standalone_mode=False)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "pestwatch"
        _fail(f"{' '.join(error.format_message().split())} See: {command} --help", 2)
    except click.ClickException as error:
        _fail(error.format_message())
    except click.Abort:
        _fail("interrupted", 130)
    except PestwatchError as error:
        for line in error.details:
            note(line)
        _fail(str(error))
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _TRAINING_PACKAGES:
            raise
        from ..edge.core.install import install_command

        _fail(f"this needs {error.name}; run: {install_command('train')}")
    except OSError as error:
        where = f"{os.fsdecode(error.filename2 or error.filename)}: " if error.filename else ""
        _fail(f"{where}{error.strerror or error}; check the path, its permissions and the free space")
    sys.exit(status or 0)


def _fail(message: str, status: int = 1) -> NoReturn:
    note(f"pestwatch: {message}")
    sys.exit(status)
