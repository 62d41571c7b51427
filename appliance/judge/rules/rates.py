"""Checks of speed: against the order, the node's other GPUs and the card's peak."""

from collections.abc import Iterable, Iterator, Sequence

from appliance.hardware.peaks import whole_card
from appliance.judge import standard
from appliance.judge.devices import MeasuredRate, measured_rates, peers_rate
from appliance.judge.evidence import NodeEvidence
from appliance.judge.kinds import pcie_gb_s
from appliance.judge.model import Check, Status, amount, check
from appliance.judge.peak import peak_of
from appliance.judge.rules.causes import cause_of
from appliance.judge.rules.load import link_under_load
from appliance.judge.rules.pace import MORE_CPUS, exemption_for
from appliance.judge.spec.model import SPREAD_PCT, Spec
from appliance.results.model import Row

HOST_COPY_SHARE = 1 / 3  # of the other GPUs' median
ABOVE_PEAK = 1.05
UNSURE = "Stop other work on the machine, and run again."
MIN_ALIKE, ALIKE_SHARE = 3, 0.95  # this many GPUs, and the slowest with this share of the fastest's rate
ALL_ALIKE = (
    "All the GPUs miss it alike, so no single card is at fault. Check the minimum against a good machine. "
    "If that one meets it, have the vendor examine this one's settings."
)


def rates(node: NodeEvidence, row: Row) -> list[MeasuredRate]:
    return measured_rates(row, node.device)


def held_to(
    name: str, node: NodeEvidence, row: Row, limits: Iterable[tuple[MeasuredRate, float, str]], *, asked: bool
) -> list[Check]:
    """A check for each rate that misses its limit, or else for the closest. A text describes each limit.

    Only the order's own `minimum` holds for a rate that the host set.
    """
    judged = sorted(limits, key=lambda one: one[0].perf / one[1])
    missed = [one for one in judged if one[0].against(one[1], asked=asked) != "PASS"]
    checks = []
    for rate, least, basis in missed or judged[:1]:
        status: Status = rate.against(least, asked=asked)
        message = f"{row.name} at {amount(rate.perf)} {row.unit}, {basis}"
        if status == "INCONCLUSIVE":
            span = " to ".join(map(amount, rate.interval)) if rate.interval else "unknown"
            message += f"; its interval ({span}) straddles the limit"
        cause = cause_of(node, row, rate.gpu) if status != "PASS" else None
        next_step = None if status == "FAIL" else UNSURE
        if (
            status != "PASS"
            and name != "minimum"
            and (exemption := exemption_for(node, row, rate.gpu, rate.perf))
        ):
            status, next_step = exemption.outcome(least)
        checks.append(
            check(
                name,
                status,
                message,
                next_step,
                on=rate.gpu,
                row=row.name,
                measured=rate.perf,
                limit=least,
                cause=cause,
                action="cabling" if rate.gpu is None and status == "FAIL" else None,
            )
        )
    return checks


def not_established(
    name: str, node: NodeEvidence, row_name: str, spec: Spec, limit: float | None = None
) -> Check | None:
    evidence = node.rows.get(row_name)
    why = standard.obstacle(node, evidence.row, accept_trial=spec.accept_trial) if evidence else "is missing"
    next_step = f"Run {row_name} on the GPUs, as the catalog defines it."
    return (
        check(name, "INCONCLUSIVE", f"{row_name} {why}", next_step, row=row_name, limit=limit)
        if why
        else None
    )


def rate_checks(node: NodeEvidence, spec: Spec) -> Iterator[Check]:
    for name, least in spec.minimum.items():
        if gap := not_established("minimum", node, name, spec, least):
            yield gap
        else:
            row, basis = node.rows[name].row, f"where the minimum is {amount(least)}"
            limits = [(rate, least, basis) for rate in rates(node, row)]
            checks = held_to("minimum", node, row, limits, asked=True)
            if len(checks) == len(limits) and _all_miss_alike(checks, [rate.perf for rate, _, _ in limits]):
                checks = [
                    one.model_copy(update={"action": "configure", "next_step": ALL_ALIKE}) for one in checks
                ]
            yield from checks
    for name, most_ms in spec.max_latency_ms.items():
        yield not_established("max_latency_ms", node, name, spec, most_ms) or _latency(node, name, most_ms)
    spreads = []
    for evidence in node.rows.values():
        measured = rates(node, evidence.row)
        if not evidence.row.is_pulsed:
            spreads += _spread(node, evidence.row, measured, spec)
        if not standard.obstacle(node, evidence.row, accept_trial=False):
            yield from _above_peak(evidence.row, measured)
    wanted = spec.max_gpu_spread_pct is not None and len(node.devices) > 1
    yield from spreads or [
        check("spread", "INCONCLUSIVE" if wanted else "NOT_APPLICABLE", "no row sets GPUs side by side")
    ]


def _all_miss_alike(checks: Sequence[Check], perfs: Sequence[float]) -> bool:
    unexplained = all(one.status == "FAIL" and not one.cause for one in checks)
    return unexplained and len(perfs) >= MIN_ALIKE and min(perfs) >= ALIKE_SHARE * max(perfs)


def _latency(node: NodeEvidence, name: str, most_ms: float) -> Check:
    row = node.rows[name].row
    timed = (
        [(w.latency_ms, node.device(w.device)) for w in row.devices]
        if row.plan == "each"
        else [(row.latency_ms, None)]
    )
    medians = [(latency.p50, gpu) for latency, gpu in timed if latency and latency.p50 is not None]
    if len(medians) < len(timed) or not medians:
        return check(
            "max_latency_ms",
            "INCONCLUSIVE",
            f"{name} has no median latency",
            "Use `minimum` for it.",
            row=name,
        )
    worst_ms, gpu = max(medians, key=lambda one: one[0])
    message = f"{name} takes {amount(worst_ms)} ms, where {amount(most_ms)} are allowed"
    status: Status = "FAIL" if worst_ms > most_ms else "PASS"
    cause = cause_of(node, row, gpu) if status == "FAIL" else None
    return check(
        "max_latency_ms", status, message, on=gpu, row=name, measured=worst_ms, limit=most_ms, cause=cause
    )


def _spread(node: NodeEvidence, row: Row, measured: list[MeasuredRate], spec: Spec) -> list[Check]:
    """Against the median of its like: with two GPUs, the median of all would hide half the gap."""
    asked, pct = spec.max_gpu_spread_pct is not None, spec.max_gpu_spread_pct or SPREAD_PCT
    if standard.is_toy(row) and not (asked and spec.accept_trial):
        return []
    limits = []
    for rate in measured:
        if usual := peers_rate(rate, measured):
            basis = f"{rate.perf / usual - 1:+z.1%} against the others' median, where -{pct:g}% is allowed"
            limits.append((rate, usual * (1 - pct / 100), basis))
    checks = held_to("spread", node, row, limits, asked=asked)
    stalled = _stalled_copies(node, row, measured) if row.name not in spec.minimum else []
    named = [one.gpu for one in stalled]
    return stalled + [_exempted(one, node, row, asked=asked) for one in checks if one.gpu not in named]


def _stalled_copies(node: NodeEvidence, row: Row, measured: list[MeasuredRate]) -> list[Check]:
    """Sharing a switch can halve a host copy, and a lesser slot lowers it in proportion. No more is usual."""
    if not standard.is_host_copy(row):
        return []
    links = {rate: pcie_gb_s(*link_under_load(node, rate.gpu)) for rate in measured if rate.gpu}
    best_link, limits = max(filter(None, links.values()), default=None), []
    for rate, link in links.items():
        if usual := peers_rate(rate, measured):
            least = HOST_COPY_SHARE * usual * (link / best_link if link and best_link else 1)
            limits.append((rate, least, f"less than a third of the others' median of {amount(usual)}"))
    return [one for one in held_to("spread", node, row, limits, asked=False) if one.status != "PASS"]


def _exempted(found: Check, node: NodeEvidence, row: Row, *, asked: bool) -> Check:
    """A gap that the host may have made is not held against the GPU."""
    if found.status == "PASS" or found.gpu is None:
        return found
    if standard.is_host_bound(row):
        return found.model_copy(
            update={
                "status": "NOTE",
                "action": None,
                "next_step": "Slots differ. Set a `minimum` if it matters.",
            }
        )
    if found.gpu.index in node.rows[row.name].loader_bound and not asked:
        return found.model_copy(update={"status": "INCONCLUSIVE", "action": "rerun", "next_step": MORE_CPUS})
    return found


def _above_peak(row: Row, measured: list[MeasuredRate]) -> Iterator[Check]:
    for rate in measured:
        if not (rate.gpu and (peak := peak_of(row, rate.gpu))):
            continue
        card, most = whole_card(rate.gpu), peak.value
        clocks = [
            w.telemetry.mean_clock_mhz for w in row.devices if w.device == rate.gpu.index and w.telemetry
        ]
        if (
            row.precision
            and card
            and card.clock_mhz
            and (clock_mhz := max(filter(None, clocks), default=None))
        ):
            most *= clock_mhz / card.clock_mhz.value
        if rate.perf > ABOVE_PEAK * most:
            message = f"{row.name} at {amount(rate.perf)} {row.unit} is above its peak of {amount(most)}"
            next_step = "This is a measuring fault, not a fast card. Run again, and report it if it stays."
            yield check(
                "above-peak",
                "INCONCLUSIVE",
                message,
                next_step,
                on=rate.gpu,
                row=row.name,
                measured=rate.perf,
                limit=ABOVE_PEAK * most,
            )
