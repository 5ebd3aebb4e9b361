"""Compiled networks on disk: the cache of those built on first use, and the layout of `.engine` files."""

import hashlib
import json
import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..core.files import atomic_path, cache_folder

MOST_PLANS = 32

_log = logging.getLogger(__name__)


def plan_folder(engine: str = "tensorrt") -> Path:
    return cache_folder() / engine


def pack(metadata: Mapping[str, Any], plan: bytes) -> bytes:
    """As Ultralytics lays an engine out: a length, that much JSON, and the plan."""
    header = json.dumps({**metadata, "plan_sha256": hashlib.sha256(plan).hexdigest()}).encode()
    return len(header).to_bytes(4, "little") + header + plan


def unpack(content: bytes) -> tuple[dict[str, Any], bytes]:
    """A file with no header is a bare plan."""
    end = 4 + int.from_bytes(content[:4], "little")
    with suppress(ValueError):
        if end < len(content) and isinstance(metadata := json.loads(content[4:end].decode()), dict):
            return metadata, content[end:]
    return {}, content


def is_damaged(metadata: Mapping[str, Any], plan: bytes) -> bool:
    """An engine checks little of a plan, and may crash on a damaged one."""
    return "plan_sha256" in metadata and metadata["plan_sha256"] != hashlib.sha256(plan).hexdigest()


class CacheEntry:
    """A file in the cache. Its stamp says all that the content depends on: model, shape, device, version."""

    def __init__(self, kind: str, stamp: Mapping[str, str], engine: str = "tensorrt") -> None:
        self._stamp = dict(stamp)
        key = hashlib.sha256(json.dumps(self._stamp, sort_keys=True).encode()).hexdigest()[:24]
        self.path = plan_folder(engine) / f"{key}.{kind}"

    def read(self) -> bytes | None:
        """None if it is absent, stale or damaged."""
        try:
            metadata, content = unpack(self.path.read_bytes())
        except OSError:
            return None
        if not self._stamp.items() <= metadata.items() or is_damaged(metadata, content):
            return None
        with suppress(OSError):
            self.path.touch()  # the least recently used go first
        return content

    def save(self, content: bytes) -> None:
        with atomic_path(self.path) as partial:
            partial.write_bytes(pack(self._stamp, content))
        for old in sorted(self.path.parent.glob("[!.]*.plan"), key=_last_used)[:-MOST_PLANS]:
            old.unlink()

    def write(self, content: bytes) -> None:
        """Saves it, or warns."""
        try:
            self.save(content)
        except OSError as error:
            _log.warning(
                "%s cannot be written (%s), so each start builds again; set PESTWATCH_CACHE elsewhere.",
                self.path.parent,
                error.strerror,
            )


def _last_used(path: Path) -> float:
    return path.stat().st_mtime
