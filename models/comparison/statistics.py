"""A measure over repeats, and its difference from the baseline's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

CONFIDENCE = 0.95
_NO_SPREAD = 1e-12


@dataclass(frozen=True)
class Estimate:
    """One value has no deviation, and no interval."""

    mean: float
    deviation: float | None = None
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class PairedTest:
    """Differences that are all alike allow no t-test."""

    difference: Estimate
    t: float | None = None
    p: float | None = None
    p_bonferroni: float | None = None
    effect_size: float | None = None  # Cohen's d of the paired differences

    @property
    def is_significant(self) -> bool:
        return self.p_bonferroni is not None and self.p_bonferroni < 1 - CONFIDENCE


def estimate(values: Sequence[float]) -> Estimate:
    mean = float(np.mean(values))
    if len(values) < 2:
        return Estimate(mean)
    deviation = float(np.std(values, ddof=1))
    margin = float(stats.t.ppf((1 + CONFIDENCE) / 2, len(values) - 1)) * deviation / math.sqrt(len(values))
    return Estimate(mean, deviation, (mean - margin, mean + margin))


def paired_test(values: Sequence[float], baseline: Sequence[float], comparisons: int) -> PairedTest:
    """Two-sided. `comparisons` is how many contenders meet this baseline."""
    difference = estimate(np.subtract(values, baseline).tolist())
    if difference.deviation is None or difference.deviation < _NO_SPREAD:
        return PairedTest(difference)
    test = stats.ttest_rel(values, baseline)
    t, p = float(test.statistic), float(test.pvalue)
    return PairedTest(difference, t, p, min(p * comparisons, 1), difference.mean / difference.deviation)
