"""Checks of speed: against the order, the node's other GPUs and the card's peak."""

from collections.abc import Iterator, Sequence

from appliance.hardware.peaks import whole_card
from appliance.judge import standard
from appliance.judge.evidence import NodeEvidence
from appliance.judge.kinds import pcie_gb_s
from appliance.judge.model import Status, amount
from appliance.judge.peak import peak_of
from appliance.judge.rules.causes import cause_of
from appliance.judge.rules.limits import MeasuredRate, held_to, not_established, rate_rule, rates, with_peers
from appliance.judge.rules.load import link_under_load
from appliance.judge.rules.pace import MORE_CPUS
from appliance.judge.rules.registry import OURS, SPEC, Rule, Ruling
from appliance.judge.spec.model import SPREAD_PCT, Spec
from appliance.results.model import Row

HOST_COPY_SHARE = 1 / 3  # of the other GPUs' median
HOST_BOUND_SHARE = 0.7  # of the others' median. Slots and sockets make smaller gaps on healthy machines.
ABOVE_PEAK = 1.05
MIN_ALIKE, ALIKE_SHARE = 3, 0.95  # this many GPUs, and the slowest with this share of the fastest's rate
ALL_ALIKE = (
    "All the GPUs miss it alike, so no single card is at fault. Check the minimum against a good machine. "
    "If that one meets it, have the vendor examine this one's settings."
)


@rate_rule("minimum", source=SPEC)
def minimum(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """FAIL if a row's rate is below the spec's minimum."""
    for name, least in spec.minimum.items():
        if gap := not_established(node, name, spec, least):
            yield gap
            continue
        row, basis = node.rows[name], f"where the minimum is {amount(least)}"
        limits = [(rate, least, basis) for rate in rates(node, row)]
        found = held_to(node, row, limits, asked=True, exempt=False)
        if len(found) == len(limits) and _all_miss_alike(found, [rate.perf for rate, _, _ in limits]):
            found = [one._replace(action="configure", next_step=ALL_ALIKE) for one in found]
        yield from found


@rate_rule("max_latency_ms", source=SPEC, limits_rate=False)
def max_latency(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """FAIL if a row's median step takes longer than the spec allows."""
    for name, most_ms in spec.max_latency_ms.items():
        yield not_established(node, name, spec, most_ms) or _latency(node, name, most_ms)


def _all_miss_alike(checks: Sequence[Ruling], perfs: Sequence[float]) -> bool:
    unexplained = all(one.status == "FAIL" and not one.cause for one in checks)
    return unexplained and len(perfs) >= MIN_ALIKE and min(perfs) >= ALIKE_SHARE * max(perfs)


def _latency(node: NodeEvidence, name: str, most_ms: float) -> Ruling:
    row = node.rows[name]
    timed = (
        [(w.latency_ms, node.device(w.device)) for w in row.devices]
        if row.plan == "each"
        else [(row.latency_ms, None)]
    )
    medians = [(latency.p50, gpu) for latency, gpu in timed if latency and latency.p50 is not None]
    if len(medians) < len(timed) or not medians:
        return Ruling("INCONCLUSIVE", f"{name} has no median latency", "Use `minimum` for it.", row=name)
    worst_ms, gpu = max(medians, key=lambda one: one[0])
    message = f"{name} takes {amount(worst_ms)} ms, where {amount(most_ms)} are allowed"
    status: Status = "FAIL" if worst_ms > most_ms else "PASS"
    cause = cause_of(node, row, gpu) if status == "FAIL" else None
    return Ruling(status, message, on=gpu, row=name, measured=worst_ms, limit=most_ms, cause=cause)


@Rule("above-peak", "node", "load", source=OURS, spoils_baseline=True)
def above_peak(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """INCONCLUSIVE if a rate is more than 5% above the datasheet's peak."""
    rows = [row for row in node.rows.values() if not standard.obstacle(node, row, accept_trial=False)]
    for row, rate in ((one, each) for one in rows for each in rates(node, one)):
        if not (rate.gpu and (peak := peak_of(row, rate.gpu))):
            continue
        card, most = whole_card(rate.gpu), peak.value
        clocks = [w.telemetry.mean_clock_mhz for w in node.workers(row, rate.gpu) if w.telemetry]
        if row.precision and card and card.clock_mhz and any(clocks):
            most *= max(filter(None, clocks)) / card.clock_mhz.value
        if rate.perf > ABOVE_PEAK * most:
            message = f"{row.name} at {amount(rate.perf)} {row.unit} is above its peak of {amount(most)}"
            next_step = "This is a measuring fault, not a fast card. Run again, and report it if it stays."
            yield Ruling(
                "INCONCLUSIVE",
                message,
                next_step,
                on=rate.gpu,
                row=row.name,
                measured=rate.perf,
                limit=ABOVE_PEAK * most,
            )


@rate_rule("spread", source="gpu-fryer; the third is ours", spec_keys=("max_gpu_spread_pct",))
def spread(node: NodeEvidence, spec: Spec) -> list[Ruling]:
    """FAIL if a GPU is more than 10% below the median of the other GPUs of its model. In a host copy, it
    fails only below a third of that median. A gap of over 30% in a host copy, or in `launch-latency`, is a
    NOTE.
    """
    found = [one for row in node.rows.values() for one in spread_in(node, row, spec)]
    wanted = spec.max_gpu_spread_pct is not None and len(node.devices) > 1
    return found or [Ruling("INCONCLUSIVE" if wanted else "NOT_APPLICABLE", "no row sets GPUs side by side")]


def spread_in(node: NodeEvidence, row: Row, spec: Spec) -> list[Ruling]:
    """Each GPU's rate in a row against the others of its model. This is the one rule for a slow GPU."""
    asked, pct = spec.max_gpu_spread_pct is not None, spec.max_gpu_spread_pct or SPREAD_PCT
    if row.is_pulsed or (standard.is_toy(row) and not (asked and spec.accept_trial)):
        return []
    if standard.is_host_bound(row):
        pct = max(pct, round(100 * (1 - HOST_BOUND_SHARE)))
    measured, limits = rates(node, row), []
    for rate, usual in with_peers(measured):
        basis = f"{rate.perf / usual - 1:+z.1%} against the others' median, where -{pct:g}% is allowed"
        limits.append((rate, usual * (1 - pct / 100), basis))
    checks = held_to(node, row, limits, asked=asked)
    stalled = _stalled_copies(node, row, measured) if row.name not in spec.minimum else []
    named = [one.on for one in stalled]
    return stalled + [_exempted(one, row, asked=asked) for one in checks if one.on not in named]


def _stalled_copies(node: NodeEvidence, row: Row, measured: list[MeasuredRate]) -> list[Ruling]:
    """The host copies that are slower than a shared switch or a lesser slot can explain."""
    if not standard.is_host_copy(row):
        return []
    links = {rate: pcie_gb_s(*link_under_load(node, rate.gpu)) for rate in measured if rate.gpu}
    best_link, limits = max(filter(None, links.values()), default=None), []
    for rate, usual in with_peers(measured):
        link = links[rate]
        least = HOST_COPY_SHARE * usual * (link / best_link if link and best_link else 1)
        limits.append((rate, least, f"less than a third of the others' median of {amount(usual)}"))
    return [one for one in held_to(node, row, limits, asked=False) if one.status != "PASS"]


def _exempted(found: Ruling, row: Row, *, asked: bool) -> Ruling:
    """The ruling, softened if the host may have made the gap."""
    if found.status == "PASS" or found.on is None:
        return found
    if standard.is_host_bound(row):
        return found._replace(status="NOTE", next_step="Slots differ. Set a `minimum` if it matters.")
    if found.on.index in standard.loader_bound(row) and not asked:
        return found._replace(status="INCONCLUSIVE", next_step=MORE_CPUS)
    return found
