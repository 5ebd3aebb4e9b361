"""Where a counter finds one trap's observations, and the working state that it has saved."""

from collections.abc import Iterable
from typing import Protocol

from .observation import Observation


class Archive(Protocol):
    def ids(self) -> Iterable[int]: ...

    def observation(self, id: int, /) -> Observation: ...

    def cached(self, key: str, /) -> bytes | None:
        """What `Changes.cache` last gave for the key. If it is lost, it is worked out again."""


class MemoryArchive:
    def __init__(self, observations: Iterable[Observation] = ()) -> None:
        self.observations = {observation.id: observation for observation in observations}
        self.cache: dict[str, bytes | None] = {}

    def ids(self) -> Iterable[int]:
        return self.observations.keys()

    def observation(self, id: int, /) -> Observation:
        return self.observations[id]

    def cached(self, key: str, /) -> bytes | None:
        return self.cache.get(key)
