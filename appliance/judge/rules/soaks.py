"""Checks of the burns together: their length, whether their rates held, and the power that they drew."""

from collections.abc import Iterator

from appliance.hardware.model import Device
from appliance.judge import standard
from appliance.judge.evidence import NodeEvidence, RowEvidence
from appliance.judge.model import PowerReached, Status, amount
from appliance.judge.rules.causes import cause_of
from appliance.judge.rules.limits import not_established
from appliance.judge.rules.registry import DCGM, GPUS, SPEC, Rule, Ruling
from appliance.judge.rules.remedies import COOLING
from appliance.judge.spec.model import Spec
from appliance.results.model import Row

USUAL_SUSTAINED_PCT = 90.0
LEAST_POWER_PCT = 75.0  # as in DCGM's targeted power test, which also goes by the highest reading


@Rule("burn", "node", "samples", component="run")
def burn(node: NodeEvidence, spec: Spec) -> Ruling | None:
    """INCONCLUSIVE if the spec has a limit on the burn, and no burn finished."""
    if (spec.min_burn_s and not _burns(node)) or (spec.min_sustained_pct and not _steady_burns(node)):
        return Ruling("INCONCLUSIVE", "no burn ran to its end", "Run `bench qualify` on the machine.")
    return None


@Rule("min_burn_s", "node", "samples", source=SPEC, component="run")
def long_enough(node: NodeEvidence, spec: Spec) -> Ruling | None:
    """INCONCLUSIVE if the burns together were shorter than this."""
    burns, least_s = _burns(node), spec.min_burn_s
    if not (burns and least_s):
        return None
    burnt_s = sum(standard.length_s(evidence.row) or 0 for evidence in burns)
    row = burns[0].row.name if len(burns) == 1 else None
    status: Status = "PASS" if burnt_s >= least_s else "INCONCLUSIVE"
    message = f"{row or 'the burns'} lasted {amount(burnt_s)} s, where {amount(least_s)} s were ordered"
    next_step = f"Run again with --burn {least_s:g}."
    return Ruling(status, message, next_step, row=row, measured=burnt_s, limit=least_s)


@Rule("sustained", "node", "samples", COOLING, "cooling", source=SPEC, spec_keys=("min_sustained_pct",))
def sustained(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """FAIL if a burn kept less than `min_sustained_pct` of its first rate. Without that key, a NOTE below
    90%.
    """
    # Healthy cards slow as they warm, and no source says how much, so only a spec fails them.
    least = spec.min_sustained_pct
    shares: list[tuple[float, Row, Device | None]] = []
    for evidence in _steady_burns(node):
        row = evidence.row
        if least and (gap := not_established(node, row.name, spec, least)):
            yield gap
        elif row.plan == "each":
            shares += [(share, row, node.device(index)) for index, share in evidence.sustained_pct.items()]
        else:  # a job's ranks keep each other's pace, so its rate points at no GPU
            shares.append((min(evidence.sustained_pct.values()), row, None))
    shares.sort(key=lambda one: one[0])
    low = [one for one in shares if one[0] < (least or 0)]
    for share, row, gpu in low or shares[:1]:
        status: Status = "FAIL" if low else "PASS" if least or share >= USUAL_SUSTAINED_PCT else "NOTE"
        message = f"{row.name} sustained {share:.1f}% of its first seconds' rate"
        if not low and len(shares) > 1:
            message += ", the least of any"
        cause = cause_of(node, row, gpu) if low else None
        yield Ruling(status, message, on=gpu, row=row.name, measured=share, limit=least, cause=cause)


def _burns(node: NodeEvidence) -> list[RowEvidence]:
    return [evidence for evidence in node.evidence.values() if evidence.sustained_pct]


def _steady_burns(node: NodeEvidence) -> list[RowEvidence]:
    return [evidence for evidence in _burns(node) if not evidence.row.is_pulsed]


def power_reached(node: NodeEvidence) -> list[PowerReached]:
    """Each GPU's highest power in the burns. One whose power or limit is unknown is left out."""
    burns, found = standard.soak_names(node), []
    for gpu in node.devices:
        limits_w = [snapshot.power_limit_w for pair in node.snapshots(gpu) for snapshot in pair]
        limit_w = max(filter(None, limits_w), default=gpu.power_limit_w)
        read = [
            (seen.max_power_w, row) for row, seen in node.windows(gpu) if row in burns and seen.max_power_w
        ]
        if read and limit_w:
            power_w, row = max(read, key=lambda one: one[0])
            share_pct = 100 * power_w / limit_w
            found.append(
                PowerReached(gpu=gpu.index, row=row, power_w=power_w, limit_w=limit_w, share_pct=share_pct)
            )
    return found


@Rule("power-reached", "node", "load", source=DCGM, vendors=GPUS)
def power_in_the_burns(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """A NOTE if a GPU's highest reading in the burns is below 75% of its power limit."""
    reached = power_reached(node)
    known = {one.gpu for one in reached}
    for gpu in node.devices:
        if gpu.index not in known:
            yield Ruling("NOT_CHECKED", "its power in a burn, or its limit, is not known", on=gpu)
    lowest_first = sorted(reached, key=lambda one: one.share_pct)
    low = [one for one in lowest_first if one.share_pct < LEAST_POWER_PCT]
    for one in low or lowest_first[:1]:
        message = f"it reached {one.share_pct:.1f}% of its power limit of {one.limit_w:g} W"
        if low:
            message += ", so the burns proved little about its power supply and cooling"
        elif len(reached) > 1:
            message += ", the least of any"
        gpu = node.device(one.gpu)
        yield Ruling(
            "NOTE" if low else "PASS", message, on=gpu, measured=one.share_pct, limit=LEAST_POWER_PCT
        )
