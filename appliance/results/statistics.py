"""A rate and its uncertainty from correlated samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

BATCHES = 10  # few and long, so that batch means are nearly independent
MIN_FOR_CORRELATION = 5  # the bias correction divides by n - 3
MAX_CORRELATION = 0.999
MAD_TO_DEVIATION = 1.4826  # for a normal distribution
PASSES_BEYOND = 2  # with fewer beyond it, a percentile is just the maximum


@dataclass(frozen=True)
class Estimate:
    """A rate. `sem` and `half_width` (of the 95% interval) are fractions of it; one sample has neither."""

    rate: float
    sem: float | None
    half_width: float | None
    effective_samples: float

    @property
    def ci95(self) -> tuple[float, float] | None:
        if self.half_width is None:
            return None
        return max(0.0, self.rate * (1 - self.half_width)), self.rate * (1 + self.half_width)


def estimate(items: ArrayLike, seconds: ArrayLike) -> Estimate:
    """Total items over total time, with the wider of two intervals that allow for correlation."""
    work, time = np.asarray(items, dtype=float), np.asarray(seconds, dtype=float)
    total_work, total_time = work.sum(), time.sum()
    count, rate = len(work), float(total_work / total_time)
    if count < 2 or rate <= 0:
        return Estimate(rate, None, None, count)
    # To first order, the relative error of a ratio of sums is the mean of these residuals.
    residuals = work / (total_work / count) - time / (total_time / count)

    rho = correlation(residuals)
    effective = max(count * (1 - rho) / (1 + rho), 1.0)
    # Correlated samples also understate their own variance, by about one effective sample.
    freedom = max(effective - 1, 1.0)
    sem = math.sqrt(float(np.square(residuals).sum()) / count / freedom)
    candidates = [(t95(freedom) * sem, sem)]

    if count >= 2 * BATCHES:
        edges = np.arange(BATCHES + 1) * count // BATCHES
        means = np.add.reduceat(residuals, edges[:-1]) / (edges[1:] - edges[:-1])
        sem = deviation(means) / math.sqrt(BATCHES)
        candidates.append((t95(BATCHES - 1) * sem, sem))
    half_width, sem = max(candidates)
    return Estimate(rate, sem, half_width, effective)


def deviation(values: NDArray[np.float64]) -> float:
    """The sample deviation, at a third of the cost of NumPy's on so few values."""
    return math.sqrt(float(np.square(values - values.sum() / len(values)).sum()) / (len(values) - 1))


def across_launches(rate: float, launches: Sequence[float]) -> Estimate:
    """`rate` with the uncertainty shown by the means of two or more separate launches."""
    sem = float(np.std(launches, ddof=1)) / math.sqrt(len(launches)) / rate
    return Estimate(rate, sem, t95(len(launches) - 1) * sem, len(launches))


def correlation(residuals: NDArray[np.float64]) -> float:
    """Lag-one correlation, corrected for its bias of -(1 + 3ρ)/n. A negative one earns no credit."""
    count, energy = len(residuals), float(np.square(residuals).sum())
    if count < MIN_FOR_CORRELATION or energy < 1e-18 * count:  # equal samples, apart from rounding
        return 0.0
    observed = float((residuals[:-1] * residuals[1:]).sum()) / energy
    return min(max((count * observed + 1) / (count - 3), 0.0), MAX_CORRELATION)


def passes_for(percent: int) -> int:
    return math.ceil(100 * PASSES_BEYOND / (100 - percent))


def percentiles(values: Sequence[float], percents: Sequence[int]) -> list[float | None]:
    """Each is interpolated between the two nearest values, or None if there are too few for it."""
    found = zip(percents, np.percentile(values, percents).tolist(), strict=True)
    return [value if len(values) >= passes_for(percent) else None for percent, value in found]


@lru_cache
def t95(freedom: float) -> float:
    from scipy.special import stdtrit  # takes 0.2 s, which commands that measure nothing need not pay

    return float(stdtrit(freedom, 0.975))
