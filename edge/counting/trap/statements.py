"""What a user says of a trap. To undo a statement, count without it."""

from dataclasses import dataclass

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, in a photo's own pixels."""


@dataclass(frozen=True)
class CardChange:
    """A fresh card was hung at this time, or will be."""

    time: float


@dataclass(frozen=True)
class SameCard:
    """These two observations, and so all others of their cards, show one card."""

    first: int
    second: int


@dataclass(frozen=True)
class PhotoTime:
    observation: int
    time: float


@dataclass(frozen=True)
class MarkedInsect:
    """An insect that the model missed on this photo, or boxed badly."""

    observation: int
    box: Box
    label: str
    replaces: Box | None = None


Statement = CardChange | SameCard | PhotoTime | MarkedInsect
