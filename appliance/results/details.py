"""A row's figures beyond its rate: latency, other units, side measurements and the loss."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, stdev

import numpy as np

from appliance.results.jobs import joined_samples
from appliance.results.measures import CaseResult, Latency, LaunchSummary, Loss, Metric
from appliance.results.model import RowFinding
from appliance.results.statistics import estimate, percentiles
from appliance.results.trace import CaseTrace, Rate, Sample, Trace, grouped
from appliance.results.warnings import WarningCode
from appliance.words import some

# A link is slow below this share of the links' upper quartile. The median would be among the slow ones
# when one node of three is at fault.
SLOW_LINK_SHARE = 0.75
FIRST_S = 5.0  # of a soak, before the card has warmed through


def step_ms(samples: Sequence[Sample]) -> float:
    return 1000 * sum(sample.seconds for sample in samples) / sum(sample.steps for sample in samples)


def latency(samples: Sequence[Sample]) -> Latency | None:
    passes_ms = [1000 * seconds for sample in samples for seconds in sample.passes_s or ()]
    if not passes_ms:
        return None
    p50, p95, p99 = percentiles(passes_ms, (50, 95, 99))
    return Latency(p50=p50, p95=p95, p99=p99, mean=fmean(passes_ms), min=min(passes_ms), max=max(passes_ms))


def launch_summary(launches: Sequence[float], samples: Sequence[Sample]) -> LaunchSummary | None:
    rates = [sample.items / sample.steps / seconds for sample in samples for seconds in sample.passes_s or ()]
    if not rates:
        return None
    se = stdev(launches) / math.sqrt(len(launches)) if len(launches) > 1 else None
    return LaunchSummary(mean=fmean(launches), se=se, n=len(launches), min=min(rates), max=max(rates))


def metrics(perf: float, rates: Mapping[str, Rate], *, latency: bool = False) -> dict[str, Metric]:
    found = {key: Metric(value=perf * rate.per_item, unit=rate.unit) for key, rate in rates.items()}
    items_per_s = found["items_per_s"].value if "items_per_s" in found else perf
    if latency and items_per_s:
        found["time_per_item"] = Metric(value=1000 / items_per_s, unit="ms", higher_is_better=False)
    return found


def endurance(traces: Sequence[Trace], unit: str) -> dict[str, Metric]:
    """The second half of a soak against its first seconds, which begin in warm-up, after the first step."""
    rates = []
    for trace in traces:
        measured = trace.during("measure")
        half_s = sum(sample.seconds for sample in measured) / 2
        rates.append(
            (_rate_over(trace.samples[1:], min(FIRST_S, half_s)), _rate_over(measured[::-1], half_s))
        )
    first, sustained = (fmean(values) for values in zip(*rates, strict=True))
    if not first:
        return {}
    return {
        "first_seconds": Metric(value=first, unit=unit),
        "sustained": Metric(value=sustained, unit=unit),
        "sustained_share": Metric(value=100 * sustained / first, unit="%"),
    }


def _rate_over(samples: Sequence[Sample], limit_s: float) -> float:
    items = seconds = 0.0
    for sample in samples:
        items, seconds = items + sample.items, seconds + sample.seconds
        if seconds >= limit_s:
            break
    return items / seconds if seconds else 0


def loss(traces: Sequence[Trace]) -> Loss | None:
    """The first sample is always the first step alone."""
    ends = [(trace.samples[0].loss, trace.during("measure")[-1].loss) for trace in traces]
    known = [(first, last) for first, last in ends if first is not None and last is not None]
    if not known:
        return None
    first, last = (fmean(values) for values in zip(*known, strict=True))
    return Loss(first=first, last=last, reduction_pct=100 * (first - last) / first if first > 0 else None)


def cases(traces: Sequence[Trace], *, summed: bool) -> list[CaseResult]:
    """Each case over all launches. Its ranks' items are `summed` in a job; otherwise it is per device."""
    samples: dict[str, list[Sample]] = defaultdict(list)
    described: dict[str, CaseTrace] = {}
    for launch in grouped(traces, lambda trace: trace.launch):
        shares = defaultdict(list)
        for case in (case for trace in launch for case in trace.facts.cases):
            described.setdefault(case.name, case)
            shares[case.name].append(case.samples)
        for name, each in shares.items():
            samples[name] += joined_samples(each) if summed else [sample for own in each for sample in own]
    found = []
    for name, own in samples.items():
        total = estimate([sample.items for sample in own], [sample.seconds for sample in own])
        found.append(
            CaseResult(
                **described[name].model_dump(exclude={"samples"}),
                perf=total.rate,
                sem_pct=None if total.sem is None else 100 * total.sem,
                step_ms=step_ms(own),
                metrics=metrics(total.rate, traces[0].facts.rates),
            )
        )
    return found


def slow_links(measured: Sequence[CaseResult]) -> tuple[list[CaseResult], list[str]]:
    """The links far below the others, slowest first, and the members whose every link is among them."""
    links = [case for case in measured if case.members]
    usual = float(np.percentile([link.perf for link in links], 75)) if links else 0
    slow = sorted((link for link in links if link.perf < SLOW_LINK_SHARE * usual), key=lambda link: link.perf)
    every, bad = (Counter(member for link in group for member in link.members) for group in (links, slow))
    return slow, [member for member, count in bad.items() if count == every[member] > 1]


def job_findings(traces: Sequence[Trace], measured: Sequence[CaseResult], unit: str) -> Iterator[RowFinding]:
    ranks = [trace for trace in traces if trace.rank is not None and trace.launch == traces[0].launch]
    if idle := [rank.device for rank in ranks if not any(sample.items for sample in rank.samples)]:
        yield WarningCode.IDLE_DEVICES.found(f"{len(idle)} of {len(ranks)} devices had no work", idle)
    slow, culprits = slow_links(measured)
    if slow:
        named = some([f"{link.name} at {link.perf:.3g}" for link in slow], "; ")
        blame = f"every link of {', '.join(culprits)} is slow: " if culprits else ""
        yield WarningCode.SLOW_LINK.found(
            f"{blame}{named}, where the best has {max(c.perf for c in measured):.3g} {unit}"
        )
