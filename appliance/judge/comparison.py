"""A comparison of two runs, as `bench compare --json` gives it."""

import math
from collections.abc import Sequence

from appliance.judge.comparability import Difference
from appliance.judge.milabench import Relation
from appliance.judge.model import Finding
from appliance.judge.ratio import ONE_LAUNCH, RowVerdict, interval
from appliance.results.part import Part


class SeriesComparison(Part):
    """The means of one series."""

    verdict: RowVerdict
    ratio: float
    """Above 1 when better than the base."""
    ci95: tuple[float, float]
    base_mean: float
    other_mean: float
    unit: str


class SlowGpu(Part):
    """A GPU that has fallen behind the others of its node."""

    index: int
    label: str
    uuid: str | None
    ratio: float
    """To the median of the others of its model."""


class RowComparison(Part):
    name: str
    verdict: RowVerdict = "not-comparable"
    ratio: float | None = None
    """Other over base, and above 1 when faster. Per GPU in a comparable row whose GPU counts differ."""
    ci95: tuple[float, float] | None = None
    per_gpu_ratio: float | None = None
    machine_ratio: float | None = None
    """These two are null unless the GPU counts differ."""
    worse: bool = False
    """It, one of its series or one of its GPUs is slower, or it was ok and now is not, or is missing."""
    regression: bool = False
    """It is worse, on the same machine."""
    reason: str | None = None
    relation: Relation | None = None
    """Between our row and that of milabench or nccl-tests."""
    indicative: bool = False
    """It is part of the indicative mean."""
    base_perf: float | None = None
    other_perf: float | None = None
    unit: str
    weight: float
    launches: tuple[int, int] | None = None
    repeat_to_settle: int | None = None
    series: dict[str, SeriesComparison] = {}
    slow_gpus: list[SlowGpu] = []


class Mean(Part):
    """A geometric mean of ratios, with the base's weights."""

    ratio: float
    machine_ratio: float | None
    """Null unless the GPU counts differ; `ratio` is then per GPU."""
    rows: int
    weighted_rows: int
    """With none, all rows count equally."""


class Comparison(Part):
    base: str
    run: str
    same_machine: bool | None = None
    """Null if a run has neither a host name nor a GPU's UUID."""
    reference: str | None = None
    """The key of the published card that is the base."""
    margin_pct: float
    comparable: int
    overall: Mean | None
    indicative: Mean | None
    """Against milabench or nccl-tests: the rows that count the same thing. It is no verdict."""
    worse: list[str] = []
    regressions: list[str]
    differences: list[Difference]
    notes: list[str]
    rows: list[RowComparison]
    base_faults: list[Finding] = []
    faults: list[Finding] = []
    """The other run's faults: what `qualify` finds with no spec."""


def exit_code(comparisons: Sequence[Comparison]) -> int:
    if any(comparison.worse for comparison in comparisons):
        return 1
    return 0 if all(one.indicative if one.reference else one.comparable for one in comparisons) else 4


def mean_of(rows: Sequence[RowComparison]) -> Mean | None:
    if not rows:
        return None
    counts_differ = any(row.machine_ratio for row in rows)
    return Mean(
        ratio=_weighted(rows, [row.per_gpu_ratio or row.ratio for row in rows]),
        machine_ratio=_weighted(rows, [row.machine_ratio or row.ratio for row in rows])
        if counts_differ
        else None,
        rows=len(rows),
        weighted_rows=sum(row.weight > 0 for row in rows),
    )


def uncertainty_of(rows: Sequence[RowComparison]) -> float:
    """The factor by which the rows' mean may be off, if their errors all go the same way."""
    assumed = interval(1, ONE_LAUNCH, ONE_LAUNCH)
    return _weighted(rows, [math.sqrt(high / low) for low, high in (row.ci95 or assumed for row in rows)])


def _weighted(rows: Sequence[RowComparison], ratios: Sequence[float | None]) -> float:
    """The geometric mean of a ratio for each row."""
    heaviest = max(row.weight for row in rows)
    weights = [row.weight / heaviest if heaviest else 1 for row in rows]
    logs = [weight * math.log(ratio) for weight, ratio in zip(weights, ratios, strict=True) if ratio]
    return math.exp(math.fsum(logs) / math.fsum(weights))


def rows_in_common(comparisons: Sequence[Comparison]) -> list[list[RowComparison]]:
    """Each run's rows that count in all. A run with no such row of its own is left out, and gets none."""
    counted = [
        {row.name: row for row in one.rows if row.verdict != "not-comparable" or row.indicative}
        for one in comparisons
    ]
    shared = set.intersection(*map(set, filter(None, counted))) if any(counted) else set()
    return [[row for name, row in rows.items() if name in shared] for rows in counted]
