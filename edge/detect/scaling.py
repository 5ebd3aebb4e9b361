"""Choosing the scale at which a picture's insects are of the size that the model learnt.

A scale is the usual one for the picture, times a whole number of steps. The usual one follows the card's
area, so a step means the same at any resolution, and however much of the picture the card fills.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats, Size

_STEPS_A_DOUBLING = 3
_FEWEST_STEPS, _FEWEST_VIDEO_STEPS, _MOST_VIDEO_STEPS = -4, -2, 2
_LARGEST_SCALE = 3.3  # further enlarging shows nothing more
_MOST_PIXELS = 12e6
_SHORTEST_LONG_SIDE = 250  # shrinking a picture further saves nothing
_CLOSE_UP = 800  # a picture no longer than this is enlarged only if its insects prove small
_DOUBT = 2  # insects; so many are taken to be of the right size already, and a lone one decides little
_SMALLEST_SEEN = 0.55  # of the learnt side; shrinking stops before the smallest insects go below it

# Steps by which the insects must be off, to enlarge and to shrink. Too large an insect is still found.
_FRESH = (1.3, 1.9)
_HELD = (1.8, 2.5)
_HELD_BY_VIDEO = (1.8, 1.3)  # every frame pays for its pixels


@dataclass
class SteadyScale:
    """What one trap or camera keeps from picture to picture, so that its counts do not jump."""

    step: int | None = None
    """None until a picture has shown insects."""


@dataclass(frozen=True)
class Scales:
    """Those that one picture may have."""

    usual: float
    steps: range
    held_margins: tuple[float, float] = _HELD

    @classmethod
    def of_photo(cls, size: Size, card_share: float | None, long_side: int) -> "Scales":
        pixels = size[0] * size[1] * (card_share or 1)
        most = 2.5 if max(size) > _CLOSE_UP else 1
        usual = min(long_side * math.sqrt(0.75 / pixels), most)
        largest = min(_LARGEST_SCALE, math.sqrt(_MOST_PIXELS / pixels))
        fewest = min(max(_FEWEST_STEPS, math.ceil(_steps(_SHORTEST_LONG_SIDE / max(size) / usual))), 0)
        return cls(usual, range(fewest, math.floor(_steps(largest / usual)) + 1))

    @classmethod
    def of_video(cls, size: Size, long_side: int) -> "Scales":
        """A narrower choice, since every frame pays for it."""
        steps = range(_FEWEST_VIDEO_STEPS, _MOST_VIDEO_STEPS + 1)
        return cls(min(long_side / max(size), 1), steps, _HELD_BY_VIDEO)

    def at(self, step: int) -> float:
        return self.usual * float(2 ** (self.nearest(step) / _STEPS_A_DOUBLING))

    @property
    def for_a_close_up(self) -> int | None:
        """The least step, if it is much less than the usual one."""
        return self.steps[0] if self.steps[0] < -1 else None

    def nearest(self, step: int) -> int:
        return min(max(step, self.steps[0]), self.steps[-1])

    def better(self, step: int, sides: Floats, learnt_side: float, is_held: bool) -> int:
        """The step to go on with, having seen insects of these sides, in scaled pixels, at `step`."""
        if not len(sides):
            return step
        smallest, median = np.quantile(sides, (0.05, 0.5)).tolist()
        change = max(_steps(learnt_side / median), min(_steps(_SMALLEST_SEEN * learnt_side / smallest), 0))
        change *= len(sides) / (len(sides) + _DOUBT)
        to_enlarge, to_shrink = self.held_margins if is_held else _FRESH
        return step if -to_shrink < change < to_enlarge else self.nearest(self.nearest(step) + round(change))


def _steps(ratio: float) -> float:
    return _STEPS_A_DOUBLING * math.log2(ratio)
