"""A known-good run, as a yardstick for others."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from appliance.judge import standard
from appliance.judge.comparability import work
from appliance.judge.evidence import NodeEvidence
from appliance.judge.model import Check, amount, check
from appliance.judge.rules.rates import MeasuredRate, held_to, not_established, rates
from appliance.judge.spec.model import BASELINE_TOLERANCE_PCT, Spec
from appliance.results.model import Row
from appliance.words import some

HOST_MARGIN = 0.75  # for rows that depend on the slot and the CPU


@dataclass(frozen=True)
class Baseline:
    hardware: str
    slowest: dict[str, tuple[float, str]]  # by row: its slowest GPU's rate, and its work
    idle: tuple[str, ...] = ()  # the rows that it ran, and whose rates the host held down


def hardware(node: NodeEvidence) -> str:
    models = Counter("CPU worker" if node.on_cpu else gpu.model or "unknown GPU" for gpu in node.devices)
    return ", ".join(f"{count} x {model}" for model, count in sorted(models.items())) or "an unknown machine"


def baseline_of(node: NodeEvidence) -> Baseline:
    rows = [evidence.row for evidence in node.rows.values() if not evidence.row.is_pulsed]
    slowest = {row.name: (rate.perf, work(row)) for row in rows if (rate := reference_rate(node, row))}
    idle = tuple(row.name for row in rows if row.perf and row.name not in slowest)
    return Baseline(hardware(node), slowest, idle)


def reference_rate(node: NodeEvidence, row: Row) -> MeasuredRate | None:
    """The slowest GPU's, among those that did not wait for the host. If all waited, the middle one's."""
    found = sorted(rates(node, row), key=lambda rate: rate.perf)
    if busy := [rate for rate in found if not standard.host_paced(row, rate.gpu)]:
        return busy[0]
    return found[len(found) // 2] if found and not standard.measures_hardware(row) else None


def baseline_checks(node: NodeEvidence, baseline: Baseline, spec: Spec) -> Iterator[Check]:
    pct = spec.baseline_tolerance_pct or BASELINE_TOLERANCE_PCT
    if hardware(node) != baseline.hardware:
        message = f"this is {hardware(node)}, and the baseline is {baseline.hardware}"
        yield check("baseline", "INCONCLUSIVE", message, "Use a baseline from the same kind of machine.")
    if baseline.idle:
        message = (
            f"the baseline's GPUs waited for the host in {some(baseline.idle)}, so it sets no limit there"
        )
        yield check(
            "baseline", "NOTE", message, "Make the baseline again on a quiet machine.", action="rerun"
        )
    for name, (perf, done) in baseline.slowest.items():
        if gap := not_established("baseline", node, name, spec):
            yield gap
        elif work(row := node.rows[name].row) != done:
            message = f"{name} did other work than in the baseline"
            yield check(
                "baseline", "INCONCLUSIVE", message, "Run both with the same version and settings.", row=name
            )
        else:
            share = min(HOST_MARGIN if standard.is_host_bound(row) else 1, 1 - pct / 100)
            basis = f"against {amount(perf)} in the baseline, where {share - 1:.0%} is allowed"
            yield from held_to(
                "baseline", node, row, ((rate, share * perf, basis) for rate in rates(node, row)), asked=True
            )
