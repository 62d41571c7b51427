"""How often the 95% interval holds the truth under the stop rule, by simulation."""

import itertools
import math
import random
from collections.abc import Iterator

import numpy as np

from appliance.results.statistics import estimate
from scripts.kinds import Figure
from tests.support.replay import replay

TRIALS = 400
GOAL = 0.9
# Step time in seconds, lag-one correlation, and the steps' deviation as a share of their mean.
CELLS = [
    *itertools.product((0.01, 0.05, 0.2), (0, 0.5, 0.9), (0.01, 0.025, 0.05)),
    *itertools.product((1,), (0, 0.5), (0.01, 0.025, 0.05)),
]


def ar1(step_s: float, rho: float, spread: float, chance: random.Random) -> Iterator[float]:
    level = chance.gauss()
    while True:
        yield step_s * (1 + spread * level)
        level = rho * level + math.sqrt(1 - rho**2) * chance.gauss()


def coverage(step_s: float, rho: float, spread: float, trials: int = TRIALS) -> tuple[float, float, float]:
    """The shares of trials in which our interval and a naive one hold the true rate, and the mean time."""
    chance, ours, naive, spent_s = random.Random(f"{step_s} {rho} {spread}"), 0, 0, 0
    for _ in range(trials):
        samples = replay(ar1(step_s, rho, spread, chance))[1]["measure"]
        items, seconds = np.array([(sample.items, sample.seconds) for sample in samples]).T
        found, rates = estimate(items, seconds), items / seconds
        ours += found.ci95[0] <= 1 / step_s <= found.ci95[1]
        naive += abs(found.rate - 1 / step_s) <= 1.96 * rates.std(ddof=1) / math.sqrt(len(rates))
        spent_s += seconds.sum()
    return ours / trials, naive / trials, spent_s / trials


def measure() -> Iterator[Figure]:
    found = {cell: coverage(*cell) for cell in CELLS}
    for (step_s, rho, spread), (ours, naive, spent_s) in found.items():
        case = f"{1000 * step_s:5g} ms  rho {rho:<3}  spread {spread:5.1%}"
        print(f"  {case}  ours {ours:5.1%}  naive {naive:5.1%}  {spent_s:4.1f} s")
    ours, naive = (min(shares[side] for shares in found.values()) for side in (0, 1))
    yield (
        f"The interval holds the truth, worst of {len(CELLS)} cases",
        f"{ours:.1%}",
        f"naive: {naive:.1%}",
        ours >= GOAL,
    )
