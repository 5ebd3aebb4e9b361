"""One source's periods as stacked bars, in SVG."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats
from ..store.records import Statement
from .formats import series_name, treatment_name
from .tally import Series, Tally

_COLOURS = ("#1b7f5c", "#d9730d", "#3b6fd4", "#b5379a", "#8a6d1b", "#0f9bb0", "#c73a3a", "#6b54c7")
_WIDTH, _HEIGHT, _AXIS, _STRIP = 900, 160, 44, 6


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


class Limit(NamedTuple):
    label: str
    value: float


@dataclass(frozen=True)
class Chart:
    tally: Tally
    series: list[Series]
    """From the foot of the stack up."""
    colours: list[str]
    heights: Floats
    """A row for each series, and a column for each of the tally's periods."""
    periods: range
    """Those to draw."""
    limit: Limit | None
    treatments: Sequence[Statement]

    @property
    def highest(self) -> float:
        bars = float(self.heights[:, self.periods].sum(axis=0).max())
        return max(bars, self.limit.value if self.limit else 0, 1)

    def svg(self, highest: float) -> str:
        """The axis reaches at least to `highest`."""
        power = 10 ** np.floor(np.log10(highest))
        top = next(power * step for step in (1, 2, 4, 6, 8, 10) if power * step >= highest)
        slot = (_WIDTH - _AXIS) / len(self.periods)
        shapes = "".join([*self._bars(slot, top), *self._rules(top), *self._treatment_marks(slot)])
        box = f"0 -10 {_WIDTH} {_HEIGHT + 44}"
        return f'<svg viewBox="{box}" role="img" aria-label="Counts by {self.tally.by}">{shapes}</svg>'

    def _rules(self, top: float) -> Iterator[str]:
        for value in (0, top / 2, top):
            y = _HEIGHT * (1 - value / top)
            yield f'<path class="rule" d="M{_AXIS} {y:.1f}H{_WIDTH}"/>'
            yield f'<text x="{_AXIS - 8}" y="{y + 4:.1f}" text-anchor="end">{value:g}</text>'
        if self.limit:
            yield f'<path class="limit" d="M{_AXIS} {_HEIGHT * (1 - self.limit.value / top):.1f}H{_WIDTH}"/>'

    def _bars(self, slot: float, top: float) -> Iterator[str]:
        first, width = self.series[0], min(0.8 * slot, 60) if slot > 3 else slot
        names = [escape(series_name(one)) for one in self.series]
        for column, period in enumerate(self.periods):
            x, y, when = _AXIS + column * slot, float(_HEIGHT), self.tally.period_names[period]
            if column % -(-len(self.periods) // 5) == 0 and x + slot / 2 < _WIDTH - 60:
                yield f'<text x="{max(x + slot / 2, 70):.1f}" y="{y + 26}" text-anchor="middle">{when}</text>'
            if np.isnan(first.count[period]):  # under the axis, where it cannot pass for a bar
                yield f'<rect class="gap" x="{x:.2f}" y="{y + 2}" width="{slot:.2f}" height="{_STRIP}"/>'
            across = f'x="{x + (slot - width) / 2:.2f}" width="{width:.2f}"'
            for name, fill, amount in zip(names, self.colours, self.heights[:, period].tolist(), strict=True):
                if amount > 0:
                    y -= (height := _HEIGHT * amount / top)
                    title = f"<title>{when}: {round(amount, 2):g} {name}</title>"
                    yield f'<rect fill="{fill}" {across} y="{y:.1f}" height="{height:.1f}">{title}</rect>'
            if first.truncated[period]:
                yield f'<text x="{x + slot / 2:.1f}" y="{y - 2:.1f}" text-anchor="middle">+</text>'

    def _treatment_marks(self, slot: float) -> Iterator[str]:
        starts, ends = self.tally.starts, self.tally.ends
        for treatment in self.treatments:
            if (period := int(starts.searchsorted(at := treatment.at or 0, "right")) - 1) in self.periods:
                within = min((at - starts[period]) / (ends[period] - starts[period]), 1)
                x = _AXIS + (period - self.periods[0] + within) * slot
                title = f"<title>{escape(treatment_name(treatment))}</title>"
                yield f'<path class="treated" d="M{x:.1f} {_HEIGHT}V0l-5 -8h10l-5 8">{title}</path>'
