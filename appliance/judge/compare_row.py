"""One row against the row of that name in a base run."""

from typing import Any

from appliance.groups import unique
from appliance.judge.comparability import device_count, is_bandwidth, method, mismatch
from appliance.judge.comparison import RowComparison, SeriesComparison
from appliance.judge.milabench import Relation, milabench_obstacle, relation
from appliance.judge.nccl_tests import nccl_obstacle, nccl_relation
from appliance.judge.ratio import Noise, interval, repeats_to_settle, verdict
from appliance.results.model import Result, Row
from appliance.results.warnings import WarningCode

MAX_RATIO = 1e100  # beyond it a figure is damaged, and products of ratios would overflow


def compare_row(
    base: Row | None, other: Row | None, base_run: Result, other_run: Result, margin_pct: float
) -> RowComparison:
    """One row against the base's. At least one of the two is given."""
    known = base or other
    assert known is not None
    values: dict[str, Any] = {
        "name": known.name,
        "unit": " → ".join(unique(row.unit for row in (base, other) if row and row.unit)),
        "weight": known.weight,
        "base_perf": base.perf if base else None,
        "other_perf": other.perf if other else None,
    }
    related, methods = None, {method(base_run), method(other_run)}
    if base and other:
        related = _relation(known.name, methods)
        values |= _ratios(base, other, base_run, other_run) | {"relation": related and related[0]}

    if not (base and other and base.status == other.status == "ok" and "ratio" in values):
        # Another tool or size has other rows, so their absence says nothing about the machine.
        alike = len(methods) == 1 and base_run.settings.size == other_run.settings.size
        lost = alike and base is not None and base.status == "ok" and (not other or other.status != "ok")
        if base and not other and base.requests and base.requests.seeks_overload:
            lost = False  # a search takes other steps on a faster server too
        return RowComparison(**values, worse=lost, reason=_why_unmeasured(base, other))

    if reason := mismatch(base, other, base_run, other_run):
        if related and base.size == other.size:
            ours, our_run = (other, other_run) if base_run.source else (base, base_run)
            if "nccl-tests" in methods:
                obstacle = nccl_obstacle(ours, our_run, base if base_run.source else other)
            else:
                obstacle = milabench_obstacle(base, other, ours, our_run)
            values["indicative"] = related[0] in ("same-work", "tuned") and not obstacle
            reason = f"another tool: {related[1]}" + (f"; {obstacle}" if obstacle else "")
        if any(row.has_finding(WarningCode.MISLABELLED_BATCH) for row in (base, other)):
            reason += "; Phoronix's batch size is only a label"
        return RowComparison(**values, reason=reason)

    ratio, noises = values.get("per_gpu_ratio", values["ratio"]), (Noise.of(base), Noise.of(other))
    bounds = interval(ratio, *noises)
    found, series = verdict(bounds, margin_pct), _compare_series(base, other, margin_pct)
    if base.precision != other.precision and base.precision and other.precision:
        values["reason"] = f"ran {base.precision} against {other.precision}: one side has no TF32"
    can_repeat = found == "inconclusive" and "nccl-tests" not in methods
    return RowComparison(
        **values | {"ratio": ratio},
        verdict=found,
        ci95=bounds,
        worse="slower" in (found, *(one.verdict for one in series.values())),
        series=series,
        launches=(noises[0].launches, noises[1].launches),
        repeat_to_settle=repeats_to_settle(ratio, *noises, margin_pct) if can_repeat else None,
    )


def _relation(name: str, methods: set[str]) -> tuple[Relation, str] | None:
    if methods == {"bench", "milabench"}:
        return relation(name)
    return nccl_relation(name) if methods == {"bench", "nccl-tests"} else None


def _ratio(base: float | None, other: float | None, *, higher_is_better: bool) -> float | None:
    """Above 1 when `other` is better. None if a figure is missing or damaged."""
    if not (base and other and base > 0 and 1 / MAX_RATIO < other / base < MAX_RATIO):
        return None
    return other / base if higher_is_better else base / other


def _compare_series(base: Row, other: Row, margin_pct: float) -> dict[str, SeriesComparison]:
    found = {}
    for name, mine in base.series.items():
        theirs = other.series.get(name)
        if not theirs or (mine.unit, mine.higher_is_better) != (theirs.unit, theirs.higher_is_better):
            continue
        ratio = _ratio(mine.mean, theirs.mean, higher_is_better=mine.higher_is_better)
        if ratio is None or min(mine.count, theirs.count) < 2:
            continue
        bounds = interval(ratio, Noise.of_series(mine, base), Noise.of_series(theirs, other))
        found[name] = SeriesComparison(
            verdict=verdict(bounds, margin_pct),
            ratio=ratio,
            ci95=bounds,
            base_mean=mine.mean,
            other_mean=theirs.mean,
            unit=mine.unit,
        )
    return found


def _ratios(base: Row, other: Row, base_run: Result, other_run: Result) -> dict[str, float]:
    if (ratio := _ratio(base.perf, other.perf, higher_is_better=base.higher_is_better)) is None:
        return {}
    mine, theirs = device_count(base, base_run), device_count(other, other_run)
    if not mine or not theirs or mine == theirs or is_bandwidth(base):
        return {"ratio": ratio}
    # perf is one device's under `each`, and otherwise the whole job's.
    machine = ratio * (theirs if other.plan == "each" else 1) / (mine if base.plan == "each" else 1)
    return {"ratio": ratio, "machine_ratio": machine, "per_gpu_ratio": machine * mine / theirs}


def _why_unmeasured(base: Row | None, other: Row | None) -> str:
    def state(row: Row | None) -> str:
        if row is None:
            return "missing"
        return row.status + (f" ({row.reason})" if row.reason else "")

    if base is None:
        return "not in the base" + ("" if other and other.status == "ok" else f"; now {state(other)}")
    if other and base.status == other.status == "ok":
        return "one side has no figure"
    return f"was {state(base)}, now {state(other)}"
