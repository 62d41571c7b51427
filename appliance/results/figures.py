"""Works out a row's figures from its workers' traces."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from appliance.catalog.model import Timing
from appliance.hardware.telemetry import summarize
from appliance.results import details, pace
from appliance.results.jobs import NO_ITEMS, first_failed, joined
from appliance.results.links import fill_link_row
from appliance.results.model import DeviceResult, Row, RowFinding
from appliance.results.requests import with_requests
from appliance.results.score import row_score
from appliance.results.series import summaries
from appliance.results.statistics import Estimate, across_launches, deviation, estimate
from appliance.results.trace import Failure, Sample, Trace, grouped
from appliance.results.warnings import WarningCode, finding_keys

AS_RUN = {"precision", "input_shapes", "parameters", "strategy", "library_settings"}


@dataclass(frozen=True)
class _Timed:
    """Measured samples by column. Built once for each trace, since a fleet's verdict recomputes every row."""

    items: NDArray[np.float64]
    seconds: NDArray[np.float64]
    steps: int
    with_passes: list[Sample]  # all of a latency row's samples, and none of another's

    @classmethod
    def of(cls, trace: Trace) -> "_Timed":
        samples = trace.during("measure")
        _, steps, items, seconds, _, passes = zip(*samples, strict=True) if samples else [()] * 6
        return cls(
            np.array(items, float), np.array(seconds, float), sum(steps), list(compress(samples, passes))
        )

    @classmethod
    def together(cls, each: Sequence["_Timed"]) -> "_Timed":
        return cls(
            np.concatenate([one.items for one in each]),
            np.concatenate([one.seconds for one in each]),
            sum(one.steps for one in each),
            [sample for one in each for sample in one.with_passes],
        )

    @cached_property
    def total_items(self) -> float:
        return float(self.items.sum())

    @cached_property
    def total_s(self) -> float:
        return float(self.seconds.sum())

    @cached_property
    def estimate(self) -> Estimate:
        return estimate(self.items, self.seconds)


def fill_row(row: Row, traces: Sequence[Trace], label: Callable[[int], str]) -> Row:
    """Add the measured figures to `row`, which holds only its settings. A failed job adds no figure."""
    if row.of_links:
        return fill_link_row(row, traces)
    timed = {id(trace): _Timed.of(trace) for trace in traces}
    first = first_failed(traces)
    workers = [
        _device_result(row, trace, timed[id(trace)], first.failure if first else None) for trace in traces
    ]
    if row.plan == "each":
        jobs, counted = list(traces), [trace.failure is None for trace in traces]
    else:
        jobs = [joined(ranks) for ranks in grouped(traces, lambda trace: trace.launch)]
        counted = [any(job.launch == trace.launch and not job.failure for job in jobs) for trace in traces]
    good = [job for job in jobs if job.failure is None]
    n, fail = len(jobs), len(jobs) - len(good)
    values: dict[str, Any] = {
        "status": "failed" if fail else "ok",
        "reason": _reason(traces, label if row.uses_gpu else lambda _: "host" if row.host_only else "storage")
        or (NO_ITEMS.reason if fail else None),
        "n": n,
        "fail": fail,
        "wrong_result": any(trace.failure and trace.failure.kind == "wrong-result" for trace in traces),
        "devices": workers,
    }
    requests = [trace.facts.requests for trace in traces if trace.facts.requests]
    if not good:
        return with_requests(row.model_copy(update=values), requests)

    sound, passed = list(compress(traces, counted)), list(compress(workers, counted))
    timed |= {id(job): _Timed.of(job) for job in good if id(job) not in timed}
    facts, each = good[0].facts, [timed[id(job)] for job in good]
    measured, perf = _Timed.together(each), _perf(good, timed)
    launches = [_perf(group, timed) for group in grouped(good, lambda trace: trace.launch)]
    total = across_launches(perf, launches) if len(launches) > 1 else _side_by_side(perf, each)
    cases = details.cases(sound, summed=row.plan != "each")
    findings = [*row.findings, *(one for trace in sound for one in _own_findings(trace))]
    if not row.is_pulsed:
        findings += _doubts(total, row.timing or Timing(), repeated=len(launches) > 1)
    findings += _throttled(passed, label)
    findings += details.job_findings(sound, cases, row.unit)
    findings += pace.host_bound_finding(row, passed, findings, lambda worker: _who(worker, passed, label))
    values |= facts.model_dump(include=AS_RUN)
    values |= {key: all(getattr(trace.facts, key) for trace in sound) for key in ("compiled", "captured")}
    values |= _figures(total, measured)
    values |= {
        "interval": "between-launches" if len(launches) > 1 else "within-run",
        "launches": launches,
        "launch_summary": details.launch_summary(launches, measured.with_passes),
        "metrics": details.metrics(total.rate, facts.rates, latency=values["latency_ms"] is not None)
        | (details.endurance(good, row.unit) if row.is_soak and not row.is_pulsed else {}),
        "cases": cases,
        "kernels": _kernels(sound),
        "storage": facts.storage,
        "series": summaries([[t.facts.series for t in own] for own in grouped(sound, lambda t: t.launch)]),
        "loss": details.loss(sound),
        "transports": sorted({name for trace in sound for name in trace.facts.transports}),
        "score": row_score(total.rate, len({job.device for job in jobs}), n, fail),
        "peak_memory_mib": max((w.peak_memory_mib for w in passed if w.peak_memory_mib), default=None),
        "energy_per_item_j": _energy_per_item_j(sound, passed, measured),
        "gpu_busy_pct": pace.busy_pct(passed),
        **finding_keys(findings),
    }
    return with_requests(row.model_copy(update=values), requests)


def workers_so_far(row: Row, traces: Sequence[Trace]) -> list[DeviceResult]:
    """Each worker's figures, while the row is still running."""
    return [_device_result(row, trace, _Timed.of(trace), None) for trace in traces]


def _kernels(traces: Sequence[Trace]) -> dict[str, str]:
    """The kernel of each part of the model. Each worker chooses its own, so a part may list several."""
    chosen = [trace.facts.kernels for trace in traces]
    return {part: ", ".join(sorted({own[part] for own in chosen if part in own})) for part in chosen[0]}


def _own_findings(trace: Trace) -> list[RowFinding]:
    return [one.model_copy(update={"devices": [trace.device]}) for one in trace.facts.findings]


def _energy_per_item_j(
    traces: Sequence[Trace], workers: Sequence[DeviceResult], measured: _Timed
) -> float | None:
    energies = [
        worker.telemetry.energy_j * _timed_share(trace, worker.measured_s or 0)
        for trace, worker in zip(traces, workers, strict=True)
        if worker.telemetry and worker.telemetry.energy_j is not None
    ]
    return sum(energies) / measured.total_items if len(energies) == len(workers) else None


def _timed_share(trace: Trace, measured_s: float) -> float:
    """The share of the window that was timed. Energy spent on checking results is not charged to items."""
    untimed_s = trace.facts.untimed_s.get("measure")
    return measured_s / (measured_s + untimed_s) if untimed_s else 1.0


def _perf(traces: Sequence[Trace], timed: dict[int, _Timed]) -> float:
    """Each device's total items over its total time, averaged, so that perf × devices is the machine's."""
    rates = []
    for group in grouped(traces, lambda trace: trace.device):
        own = [timed[id(trace)] for trace in group]
        rates.append(sum(one.total_items for one in own) / sum(one.total_s for one in own))
    return fmean(rates)


def _side_by_side(rate: float, devices: Sequence[_Timed]) -> Estimate:
    """Devices share power, cooling and CPUs, so their errors are not taken to cancel."""
    each = [device.estimate for device in devices]
    fewest = min(one.effective_samples for one in each)
    errors = [
        (one.sem * one.rate, one.half_width * one.rate)
        for one in each
        if one.sem is not None and one.half_width is not None
    ]
    if len(errors) < len(each):
        return Estimate(rate, None, None, fewest)
    sem, half_width = np.mean(errors, axis=0) / rate
    return Estimate(rate, float(sem), float(half_width), fewest)


def _device_result(row: Row, trace: Trace, measured: _Timed, cause: Failure | None) -> DeviceResult:
    warmup, window = trace.during("warmup"), trace.window() if trace.readings else None
    telemetry = summarize(trace.readings, *window) if window else None
    figures: dict[str, Any] = {}
    if trace.failure is None and measured.total_items:  # a rank can be left idle
        own = measured.estimate
        figures = _figures(own, measured) | {"effective_samples": own.effective_samples}
        if telemetry and telemetry.energy_j is not None:
            energy_j = telemetry.energy_j * _timed_share(trace, measured.total_s)
            figures["energy_per_item_j"] = energy_j / measured.total_items
    return DeviceResult(
        device=trace.device,
        launch=trace.launch,
        node=trace.node,
        rank=trace.rank,
        status="failed" if trace.failure else "ok",
        reason=trace.failure.reason if trace.failure else None,
        failure_kind=trace.failure.kind if trace.failure else None,
        is_cause=cause is not None and trace.failure == cause,
        failure_is_shared=trace.failure is not None and trace.failure.shared,
        samples=len(measured.items),
        steps=measured.steps,
        measured_s=measured.total_s or None,
        rested_s=trace.facts.untimed_s.get("measure") if row.is_pulsed else None,
        warmup_steps=sum(sample.steps for sample in warmup),
        warmup_s=sum(sample.seconds for sample in warmup) or None,
        peak_memory_mib=trace.facts.peak_memory_mib,
        allocated_memory_mib=trace.facts.allocated_memory_mib,
        reserved_memory_mib=trace.facts.reserved_memory_mib,
        series=summaries([[trace.facts.series]]),
        cpus=trace.facts.cpus,
        numa_node=trace.facts.numa_node,
        network=trace.facts.network,
        telemetry=telemetry,
        digests=trace.facts.digests,
        log=trace.log,
        **figures,
    )


def _figures(total: Estimate, measured: _Timed) -> dict[str, Any]:
    took_time = measured.seconds > 0
    rates = measured.items[took_time] / measured.seconds[took_time]
    return {
        "perf": total.rate,
        "sem_pct": None if total.sem is None else 100 * total.sem,
        "std_pct": 100 * deviation(rates) / total.rate if len(rates) > 1 else None,
        "ci95": total.ci95,
        "step_ms": 1000 * measured.total_s / measured.steps,
        "latency_ms": details.latency(measured.with_passes),
    }


def _doubts(total: Estimate, timing: Timing, *, repeated: bool) -> Iterable[RowFinding]:
    if total.half_width is not None and 100 * total.half_width > timing.target_ci_pct:
        between = " between launches" if repeated else ""
        yield WarningCode.WIDE_INTERVAL.found(f"the 95% interval is ±{100 * total.half_width:.1f}%{between}")
    if not repeated and total.effective_samples < timing.min_effective_samples:
        yield WarningCode.FEW_SAMPLES.found(f"{total.effective_samples:.1f} effective samples")


def _throttled(workers: Sequence[DeviceResult], label: Callable[[int], str]) -> Iterable[RowFinding]:
    slowed = {
        f"{_who(worker, workers, label)} reported {', '.join(reasons)}": worker.device
        for worker in workers
        if worker.telemetry and (reasons := worker.telemetry.slowdown_reasons)
    }
    if slowed:
        yield WarningCode.THROTTLED.found("; ".join(slowed), slowed.values())


def _reason(traces: Sequence[Trace], label: Callable[[int], str]) -> str | None:
    """The reason of the likeliest cause. It names the devices that failed that way, unless all did."""
    first = first_failed(traces)
    if first is None or first.failure is None:
        return None
    struck = {_who(trace, traces, label): None for trace in traces if trace.failure == first.failure}
    if len(struck) == len({_who(trace, traces, label) for trace in traces}):
        return first.failure.reason
    return f"{', '.join(struck)}: {first.failure.reason}"


def _who(
    worker: Trace | DeviceResult, among: Sequence[Trace | DeviceResult], label: Callable[[int], str]
) -> str:
    if worker.rank is None:
        return label(worker.device)
    node = f"node {worker.node}, " if any(other.node for other in among) else ""
    return f"rank {worker.rank} ({node}{label(worker.device)})"
