"""Works out a row's figures from its workers' traces."""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from appliance.catalog.model import Timing
from appliance.hardware.telemetry import summarize
from appliance.results.model import DeviceResult, Row
from appliance.results.score import row_score
from appliance.results.statistics import Estimate, across_launches, estimate
from appliance.results.trace import Sample, Trace
from appliance.results.warnings import Caution, parts


def fill_row(row: Row, traces: Sequence[Trace], label: Callable[[int], str]) -> Row:
    """`row`, which holds what was asked for, with what was measured. A failed worker adds no figure."""
    workers = [_device_result(trace) for trace in traces]
    good = [trace for trace in traces if trace.failure is None]
    n, fail = len(traces), len(traces) - len(good)
    values: dict[str, Any] = {
        "status": "failed" if fail else "ok",
        "reason": _reason(traces, label),
        "n": n,
        "fail": fail,
        "wrong_result": any(trace.failure and trace.failure.kind == "wrong-result" for trace in traces),
        "devices": workers,
    }
    if good:
        passed = [worker for worker in workers if worker.status == "ok"]
        launches = [_perf(group) for group in _grouped(good, lambda trace: trace.launch)]
        total = across_launches(_perf(good), launches) if len(launches) > 1 else _side_by_side(good)
        energies = [worker.energy_per_item_j for worker in passed if worker.energy_per_item_j is not None]
        warnings = [*row.warnings, *(warning for trace in good for warning in trace.facts.warnings)]
        warnings += _doubts(total, passed, row.timing or Timing(), label, repeated=len(launches) > 1)
        values |= good[0].facts.model_dump() | _figures(total, [s for t in good for s in t.during("measure")])
        values |= {
            "interval": "between-launches" if len(launches) > 1 else "within-run",
            "launches": launches,
            "score": row_score(total.rate, len({trace.device for trace in traces}), n, fail),
            "peak_memory_mib": max((w.peak_memory_mib for w in passed if w.peak_memory_mib), default=None),
            "energy_per_item_j": fmean(energies) if len(energies) == len(passed) else None,
            "warnings": _one_of_each(warnings),
        }
    return row.model_copy(update=values)


def _perf(traces: Sequence[Trace]) -> float:
    """Each device's total items over its total time, averaged, so that perf × devices is the machine's."""
    rates = []
    for group in _grouped(traces, lambda trace: trace.device):
        samples = [sample for trace in group for sample in trace.during("measure")]
        rates.append(sum(sample.items for sample in samples) / sum(sample.seconds for sample in samples))
    return fmean(rates)


def _side_by_side(traces: Sequence[Trace]) -> Estimate:
    """Devices share power, cooling and CPUs, so their errors are not taken to cancel."""
    each = [_estimate(trace.during("measure")) for trace in traces]
    rate, fewest = _perf(traces), min(one.effective_samples for one in each)
    errors = [
        (one.sem * one.rate, one.half_width * one.rate)
        for one in each
        if one.sem is not None and one.half_width is not None
    ]
    if len(errors) < len(each):
        return Estimate(rate, None, None, fewest)
    sem, half_width = np.mean(errors, axis=0) / rate
    return Estimate(rate, float(sem), float(half_width), fewest)


def _device_result(trace: Trace) -> DeviceResult:
    measured, warmup, window = trace.during("measure"), trace.during("warmup"), trace.window()
    telemetry = summarize(trace.readings, *window) if window and trace.readings else None
    figures: dict[str, Any] = {}
    if trace.failure is None:
        own = _estimate(measured)
        figures = _figures(own, measured) | {"effective_samples": own.effective_samples}
        if telemetry and telemetry.energy_j is not None:
            figures["energy_per_item_j"] = telemetry.energy_j / sum(sample.items for sample in measured)
    return DeviceResult(
        device=trace.device,
        launch=trace.launch,
        status="failed" if trace.failure else "ok",
        reason=trace.failure.reason if trace.failure else None,
        samples=len(measured),
        steps=sum(sample.steps for sample in measured),
        measured_s=sum(sample.seconds for sample in measured) or None,
        warmup_steps=sum(sample.steps for sample in warmup),
        warmup_s=sum(sample.seconds for sample in warmup) or None,
        peak_memory_mib=trace.facts.peak_memory_mib,
        telemetry=telemetry,
        log=trace.log,
        **figures,
    )


def _estimate(samples: Sequence[Sample]) -> Estimate:
    return estimate([sample.items for sample in samples], [sample.seconds for sample in samples])


def _figures(total: Estimate, samples: Sequence[Sample]) -> dict[str, Any]:
    rates = [sample.items / sample.seconds for sample in samples if sample.seconds > 0]
    return {
        "perf": total.rate,
        "sem_pct": None if total.sem is None else 100 * total.sem,
        "std_pct": 100 * float(np.std(rates, ddof=1)) / total.rate if len(rates) > 1 else None,
        "ci95": total.ci95,
    }


def _doubts(
    total: Estimate,
    workers: Sequence[DeviceResult],
    timing: Timing,
    label: Callable[[int], str],
    *,
    repeated: bool,
) -> Iterable[str]:
    if total.half_width is not None and 100 * total.half_width > timing.target_ci_pct:
        between = " between launches" if repeated else ""
        yield Caution.WIDE_INTERVAL.say(f"the 95% interval is ±{100 * total.half_width:.1f}%{between}")
    if not repeated and total.effective_samples < timing.min_effective_samples:
        yield Caution.FEW_SAMPLES.say(f"{total.effective_samples:.1f} effective samples")
    slowed = {
        f"{label(worker.device)} reported {', '.join(worker.telemetry.slowdown_reasons)}": None
        for worker in workers
        if worker.telemetry and worker.telemetry.slowdown_reasons
    }
    if slowed:
        yield Caution.THROTTLED.say("; ".join(slowed))


def _reason(traces: Sequence[Trace], label: Callable[[int], str]) -> str | None:
    """The first failure, or the first wrong result, with the devices that share it if some do not."""
    failures = [trace.failure for trace in traces if trace.failure]
    if not failures:
        return None
    first = min(failures, key=lambda failure: failure.kind != "wrong-result")
    struck = {trace.device for trace in traces if trace.failure == first}
    if struck == {trace.device for trace in traces}:
        return first.reason
    return f"{', '.join(label(device) for device in sorted(struck))}: {first.reason}"


def _one_of_each(warnings: Iterable[str]) -> list[str]:
    by_code: dict[str, str] = {}
    for warning in warnings:
        by_code.setdefault(parts(warning)[0], warning)
    return list(by_code.values())


def _grouped(traces: Sequence[Trace], key: Callable[[Trace], int]) -> list[list[Trace]]:
    return [[trace for trace in traces if key(trace) == value] for value in sorted(set(map(key, traces)))]
