"""The Score and the failure rate, by milabench's formula of 2023 and 2024."""

import math
from collections.abc import Iterable, Sequence

from appliance.results.model import Coverage, Row

MAX_FAILURE_RATE = 0.01  # the most that is still a PASS


def row_score(perf: float | None, jobs: int, n: int, fail: int) -> float | None:
    """`jobs` is how many ran side by side, each at `perf`."""
    return None if perf is None else perf * jobs * (1 - fail / n)


def total_score(rows: Iterable[tuple[float | None, float]]) -> tuple[float | None, Coverage]:
    """The Score of (row score, weight) pairs. A row without a score keeps its weight in the divisor."""
    pairs = list(rows)
    scored = [(score, weight) for score, weight in pairs if score is not None and score > 0]
    total, covered = math.fsum(w for _, w in pairs), math.fsum(w for _, w in scored)
    logs = math.fsum(weight * math.log(score) for score, weight in scored)
    coverage = Coverage(
        weight=total,
        weight_covered=covered,
        partial=covered < total,
        completed_score=math.exp(logs / covered) if covered else None,
    )
    return (math.exp(logs / total) if covered else None), coverage


def failure_rate(rows: Sequence[Row]) -> float | None:
    jobs = sum(row.n for row in rows)
    return sum(row.fail for row in rows) / jobs if jobs else None
