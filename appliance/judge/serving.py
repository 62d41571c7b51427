"""What a run's serving rows show: throughput against speed for each user, and the best within limits."""

from collections.abc import Sequence
from dataclasses import dataclass

from appliance.groups import group_by
from appliance.hardware.peaks import whole_card
from appliance.judge.comparability import device_count
from appliance.results.families import family_name
from appliance.results.measures import SeriesSummary
from appliance.results.model import Result, Row
from appliance.results.requests import param

SERVING = "serving"  # the tag
UNIT = "tokens/s"
WITHOUT_A_QUEUE = ("benchmarks.llm.", "benchmarks.hub.")  # the workloads' packages
MAX_RATE = 1e50  # beyond it, or below its inverse, a figure is damaged


@dataclass(frozen=True)
class LatencyLimits:
    """On the 99th percentiles of the time to the first token, and of the time for each later one."""

    ttft_ms: float
    tpot_ms: float


# MLPerf Inference's limits for Llama-3.1-8B, in its server and interactive scenarios.
LOOSE = LatencyLimits(ttft_ms=2000, tpot_ms=100)
TIGHT = LatencyLimits(ttft_ms=500, tpot_ms=30)


@dataclass(frozen=True)
class Tail:
    """A series' 99th percentile. With too few observations for one, the largest stands in as its bound."""

    ms: float
    is_bound: bool


@dataclass(frozen=True)
class ServingPoint:
    """One row. It has no figures unless it passed."""

    row: Row
    tokens_per_s: float | None = None  # for each GPU, or of a whole server
    user_tokens_per_s: float | None = None
    ttft: Tail | None = None
    tpot: Tail | None = None
    joules_per_token: float | None = None
    bandwidth_pct: float | None = None


@dataclass(frozen=True)
class ServingCurve:
    family: str
    points: list[ServingPoint]  # the fewest requests first

    def best_within(self, limits: LatencyLimits) -> ServingPoint | None:
        within = [point for point in self.points if point.tokens_per_s and meets(point.row, limits)]
        return max(within, key=lambda point: point.tokens_per_s or 0, default=None)


def is_serving(row: Row) -> bool:
    return SERVING in row.tags and row.unit == UNIT


def family_of(row: Row) -> str:
    return family_name(row, "batch_size")


def has_queue(row: Row) -> bool:
    """Whether its `ttft` includes waiting for a turn. A request of a built-in row starts as it arrives."""
    return not str(row.definition.get("workload")).startswith(WITHOUT_A_QUEUE)


def meets(row: Row, limits: LatencyLimits) -> bool:
    """A row that lacks a series meets no limit. With no queue, `ttft` can only rule a row out."""
    if row.requests and row.requests.too_many_failed:
        return False
    ttft, tpot = _tail(row, "ttft"), _tail(row, "tpot")
    return bool(ttft and tpot and ttft.ms <= limits.ttft_ms and tpot.ms <= limits.tpot_ms)


def total_rate(row: Row, result: Result) -> float | None:
    """Of all the GPUs that ran the row. None unless it passed on every one."""
    if row.status != "ok" or not row.perf or not 1 / MAX_RATE < row.perf < MAX_RATE:
        return None
    if row.on_endpoint:
        return row.perf
    if not (count := device_count(row, result)):
        return None
    return row.perf * count if row.plan == "each" else row.perf


def curves(result: Result) -> list[ServingCurve]:
    """One for each family of which a row passed."""
    found = (
        ServingCurve(family, [_point(row, result) for row in sorted(own, key=_load)])
        for family, own in group_by(filter(is_serving, result.rows), family_of).items()
    )
    return [curve for curve in found if any(point.tokens_per_s for point in curve.points)]


def requests(row: Row) -> int | None:
    """In flight: on each GPU under the plan `each`, and otherwise in the whole job."""
    return row.batch_size or row.requested_batch_size


def arrival_rate(row: Row) -> float | None:
    """The requests a second that a server was offered, if they arrived at a rate."""
    rate = param(row, "rate") if row.on_endpoint else None
    return rate if isinstance(rate, int | float) else None


def asked_limits(ttft_ms: float | None, tpot_ms: float | None) -> LatencyLimits:
    return LatencyLimits(ttft_ms or LOOSE.ttft_ms, tpot_ms or LOOSE.tpot_ms)


def limits_of(result: Result) -> tuple[LatencyLimits, ...]:
    """The limits that the run was asked to meet, or else the usual two."""
    asked = asked_limits(result.settings.max_ttft_ms, result.settings.max_tpot_ms)
    return (LOOSE, TIGHT) if asked == LOOSE else (asked,)


def _load(row: Row) -> tuple[float, float]:
    return arrival_rate(row) or 0, requests(row) or 0


def _point(row: Row, result: Result) -> ServingPoint:
    rate, count = total_rate(row, result), 1 if row.on_endpoint else device_count(row, result)
    if not rate or not count:
        return ServingPoint(row)
    tpot = _in_ms(row, "tpot")
    return ServingPoint(
        row,
        tokens_per_s=rate / count,
        user_tokens_per_s=1000 / tpot.mean if tpot and tpot.mean > 1 / MAX_RATE else None,
        ttft=_tail(row, "ttft"),
        tpot=_tail(row, "tpot"),
        joules_per_token=row.energy_per_item_j,
        bandwidth_pct=_bandwidth_pct(row, result, count),
    )


def _in_ms(row: Row, name: str) -> SeriesSummary | None:
    series = row.series.get(name)
    return series if series and series.unit == "ms" else None


def _tail(row: Row, name: str) -> Tail | None:
    if not (series := _in_ms(row, name)):
        return None
    if series.p99 is not None:
        return Tail(series.p99, is_bound=False)
    return None if series.max is None else Tail(series.max, is_bound=True)


def _bandwidth_pct(row: Row, result: Result, count: int) -> float | None:
    moved = row.metrics.get("memory_gb_s")
    peak_gb_s = _peak_gb_s(result, [worker.device for worker in row.devices] or result.settings.devices)
    if not moved or not peak_gb_s or row.plan == "nodes":
        return None
    return 100 * (moved.value if row.plan == "each" else moved.value / count) / peak_gb_s


def _peak_gb_s(result: Result, used: Sequence[int]) -> float | None:
    """None unless all these GPUs have one and the same peak."""
    cards = {gpu.index: whole_card(gpu) for gpu in result.machine.gpus}
    figures = [card.peak.get("memory-bandwidth") if (card := cards.get(index)) else None for index in used]
    peaks = {figure.value if figure else None for figure in figures}
    return peaks.pop() if len(peaks) == 1 else None
