"""A known-good run, as a yardstick for others."""

from collections.abc import Iterator

from appliance.judge import standard
from appliance.judge.comparability import work
from appliance.judge.evidence import Baseline, NodeEvidence
from appliance.judge.model import amount
from appliance.judge.rules.limits import MeasuredRate, held_to, not_established, rate_rule, rates
from appliance.judge.rules.registry import RetestPlan, Ruling
from appliance.judge.spec.model import BASELINE_TOLERANCE_PCT, Spec
from appliance.results.model import Row
from appliance.words import some

HOST_MARGIN = 0.75  # for rows that depend on the slot and the CPU


def baseline_of(node: NodeEvidence) -> Baseline:
    rows = [row for row in node.rows.values() if not (row.is_pulsed or standard.lacked_the_host(node, row))]
    slowest = {row.name: (rate.perf, work(row)) for row in rows if (rate := reference_rate(node, row))}
    idle = tuple(row.name for row in rows if row.perf and row.name not in slowest)
    return Baseline(node.hardware, slowest, idle, node.cpus)


def reference_rate(node: NodeEvidence, row: Row) -> MeasuredRate | None:
    """The slowest GPU's, among those that did not wait for the host. If all waited, the middle one's."""
    found = sorted(rates(node, row), key=lambda rate: rate.perf)
    if busy := [rate for rate in found if not standard.host_paced(row, rate.gpu)]:
        return busy[0]
    return found[len(found) // 2] if found and not standard.measures_hardware(row) else None


@rate_rule("baseline", retest=RetestPlan(None, limit_as="minimum"))
def against_baseline(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """FAIL if a GPU is more than 10% below the slowest GPU of `--baseline`."""
    if (baseline := node.baseline) is None:
        return
    pct = spec.baseline_tolerance_pct or BASELINE_TOLERANCE_PCT
    if node.hardware != baseline.hardware:
        message = f"this is {node.hardware}, and the baseline is {baseline.hardware}"
        yield Ruling("INCONCLUSIVE", message, "Use a baseline from the same kind of machine.")
    if baseline.idle:
        message = (
            f"the baseline's GPUs waited for the host in {some(baseline.idle)}, so it sets no limit there"
        )
        yield Ruling("NOTE", message, "Make the baseline again on a quiet machine.", action="rerun")
    for name, (perf, done) in baseline.slowest.items():
        if gap := not_established(node, name, spec):
            yield gap
        elif work(row := node.rows[name]) != done:
            message = f"{name} did other work than in the baseline"
            yield Ruling("INCONCLUSIVE", message, "Run both with the same version and settings.", row=name)
        elif why := standard.lacked_the_host(node, row):
            yield Ruling("NOT_CHECKED", f"{name} {why}", row=name)
        elif row.host_only and node.cpus != baseline.cpus:
            yield Ruling("NOT_CHECKED", f"{name} ran on other CPUs than in the baseline", row=name)
        else:
            share = min(HOST_MARGIN if standard.is_host_bound(row) else 1, 1 - pct / 100)
            basis = f"against {amount(perf)} in the baseline, where {share - 1:.0%} is allowed"
            yield from held_to(
                node, row, ((rate, share * perf, basis) for rate in rates(node, row)), asked=True
            )
