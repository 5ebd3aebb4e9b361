"""Following live insects: their visits, and how many are present."""

from ...core.regions import Regions
from .present import PresentCounter
from .tracker import Tracker
from .visits import LineCrossed, VisitBegan, VisitCounter, VisitEnded, ZoneEntered

__all__ = [
    "LineCrossed",
    "PresentCounter",
    "Regions",
    "Tracker",
    "VisitBegan",
    "VisitCounter",
    "VisitEnded",
    "ZoneEntered",
]
