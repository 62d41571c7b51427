"""How sure a ratio of two rates is, and what it then shows."""

import math
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean
from typing import Literal

from appliance.results.measures import SeriesSummary
from appliance.results.model import Row
from appliance.results.statistics import t95

RowVerdict = Literal["faster", "slower", "same", "inconclusive", "not-comparable"]

DEFAULT_MARGIN_PCT = 2.0
ASSUMED_LAUNCH_PCT = 1.0  # the deviation between launches, which one launch cannot show
Z95 = 1.959964
REPEATS = (3, 4, 5, 6, 8, 10, 15, 20)  # those worth suggesting

_t95 = lru_cache(maxsize=10_000)(t95)


@dataclass(frozen=True)
class Noise:
    """How one side's launches scatter."""

    variance: float  # of one launch, relative to the rate
    launches: int

    @classmethod
    def of(cls, row: Row) -> "Noise":
        """`row` has a positive perf."""
        if len(row.launches) > 1 and (mean := fmean(row.launches)) > 0:
            squares = sum((launch / mean - 1) ** 2 for launch in row.launches)
            return cls(squares / (len(row.launches) - 1), len(row.launches))
        within = (row.sem_pct or 0) / 100
        if row.ci95 and row.perf:  # wider than the sem implies where the samples were few
            within = max(within, (row.ci95[1] - row.ci95[0]) / 2 / row.perf / Z95)
        return cls((ASSUMED_LAUNCH_PCT / 100) ** 2 + within * within, 1)

    @classmethod
    def of_series(cls, series: SeriesSummary, row: Row) -> "Noise":
        """Of a positive mean. Observations move together with the row's pace, so its noise is added."""
        if len(series.launches) > 1:
            return cls.of(row.model_copy(update={"launches": series.launches}))
        own = (series.sem_pct or 0) / 100
        return cls(cls.of(row).variance + own * own, 1)


ONE_LAUNCH = Noise((ASSUMED_LAUNCH_PCT / 100) ** 2, 1)


def interval(ratio: float, base: Noise, other: Noise) -> tuple[float, float]:
    """Welch's 95% interval, on the logarithm. An assumed variance counts as known."""
    sides = [(side.variance / side.launches, side.launches - 1) for side in (base, other)]
    variance = sum(share for share, _ in sides)
    doubt = sum((share / variance) ** 2 / freedom for share, freedom in sides if freedom and share)
    half_width = (_t95(round(1 / doubt, 2)) if doubt else Z95) * math.sqrt(variance)
    factor = math.exp(min(half_width, 50))  # finite even for absurd figures
    return ratio / factor, ratio * factor


def verdict(bounds: tuple[float, float], margin_pct: float) -> RowVerdict:
    (low, high), floor, ceiling = bounds, 1 - margin_pct / 100, 1 + margin_pct / 100
    if low > ceiling:
        return "faster"
    if high < floor:
        return "slower"
    return "same" if floor <= low and high <= ceiling else "inconclusive"


def repeats_to_settle(ratio: float, base: Noise, other: Noise, margin_pct: float) -> int | None:
    """The launches a side that would give a verdict, if the ratio and the scatter stayed as they are."""
    for count in REPEATS:
        if count > min(base.launches, other.launches):
            bounds = interval(ratio, Noise(base.variance, count), Noise(other.variance, count))
            if verdict(bounds, margin_pct) != "inconclusive":
                return count
    return None
