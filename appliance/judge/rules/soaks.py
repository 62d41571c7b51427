"""Checks of the burns together: how long they lasted, and whether their rates held."""

from collections.abc import Iterator

from appliance.hardware.model import Device
from appliance.judge import standard
from appliance.judge.evidence import NodeEvidence, RowEvidence
from appliance.judge.model import Check, Status, amount, check
from appliance.judge.rules.causes import cause_of
from appliance.judge.rules.rates import not_established
from appliance.judge.spec.model import Spec
from appliance.results.model import Row


def soak_checks(node: NodeEvidence, spec: Spec) -> Iterator[Check]:
    burns = [evidence for evidence in node.rows.values() if evidence.sustained_pct]
    steady = [evidence for evidence in burns if not evidence.row.is_pulsed]
    if (spec.min_burn_s and not burns) or (spec.min_sustained_pct and not steady):
        yield check("burn", "INCONCLUSIVE", "no burn ran to its end", "Run `bench qualify` on the machine.")
    if spec.min_burn_s and burns:
        yield _long_enough(burns, spec.min_burn_s)
    yield from _sustained(node, steady, spec)


def _long_enough(burns: list[RowEvidence], least_s: float) -> Check:
    burnt_s = sum(standard.length_s(evidence.row) or 0 for evidence in burns)
    row = burns[0].row.name if len(burns) == 1 else None
    status: Status = "PASS" if burnt_s >= least_s else "INCONCLUSIVE"
    message = f"{row or 'the burns'} lasted {amount(burnt_s)} s, where {amount(least_s)} s were ordered"
    next_step = f"Run again with --burn {least_s:g}."
    return check("min_burn_s", status, message, next_step, row=row, measured=burnt_s, limit=least_s)


def _sustained(node: NodeEvidence, burns: list[RowEvidence], spec: Spec) -> Iterator[Check]:
    """Healthy cards slow as they warm, and no source says how much, so only a spec sets a limit."""
    least = spec.min_sustained_pct
    shares: list[tuple[float, Row, Device | None]] = []
    for evidence in burns:
        row = evidence.row
        if least and (gap := not_established("sustained", node, row.name, spec, least)):
            yield gap
        elif row.plan == "each":
            shares += [(share, row, node.device(index)) for index, share in evidence.sustained_pct.items()]
        else:  # a job's ranks keep each other's pace, so its rate points at no GPU
            shares.append((min(evidence.sustained_pct.values()), row, None))
    shares.sort(key=lambda one: one[0])
    low = [one for one in shares if one[0] < (least or 0)]
    for share, row, gpu in low or shares[:1]:
        status: Status = "FAIL" if low else "PASS" if least else "NOTE"
        message = f"{row.name} sustained {share:.1f}% of its first seconds' rate"
        if not low and len(shares) > 1:
            message += ", the least of any"
        cause = cause_of(node, row, gpu) if low else None
        yield check(
            "sustained", status, message, on=gpu, row=row.name, measured=share, limit=least, cause=cause
        )
