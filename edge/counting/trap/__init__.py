"""Counting what is stuck on a trap's cards, as a function of observations and statements."""

from .archive import Archive, MemoryArchive
from .conclusions import Card, CardUpdate, Catch, CatchKey, Changes, Conclusions, Placement
from .counter import TrapCounter, count_trap
from .observation import SCORE_FLOOR, Observation, series_of
from .observing import Observed, observations, observe
from .statements import CardChange, MarkedInsect, PhotoTime, SameCard, Statement
from .version_1 import inherit

__all__ = [
    "SCORE_FLOOR", "Archive", "Card", "CardChange", "CardUpdate", "Catch", "CatchKey", "Changes",
    "Conclusions", "MarkedInsect", "MemoryArchive", "Observation", "Observed", "PhotoTime", "Placement",
    "SameCard", "Statement", "TrapCounter", "count_trap", "inherit", "observations", "observe", "series_of",
]  # fmt: skip
