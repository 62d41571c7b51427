"""Checks of the burns together: how long they lasted, and whether their rates held."""

from collections.abc import Iterator

from appliance.hardware.model import Device
from appliance.judge import standard
from appliance.judge.evidence import NodeEvidence, RowEvidence
from appliance.judge.model import Status, amount
from appliance.judge.rules.causes import cause_of
from appliance.judge.rules.limits import not_established
from appliance.judge.rules.registry import SPEC, RetestPlan, Rule, Ruling
from appliance.judge.rules.remedies import COOLING
from appliance.judge.spec.model import Spec
from appliance.results.model import Row

USUAL_PCT = 90.0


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


@Rule(
    "sustained",
    "node",
    "samples",
    COOLING,
    "cooling",
    source=SPEC,
    retest=RetestPlan("burn", spec_key="min_sustained_pct"),
)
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
        status: Status = "FAIL" if low else "PASS" if least or share >= USUAL_PCT else "NOTE"
        message = f"{row.name} sustained {share:.1f}% of its first seconds' rate"
        if not low and len(shares) > 1:
            message += ", the least of any"
        cause = cause_of(node, row, gpu) if low else None
        yield Ruling(status, message, on=gpu, row=row.name, measured=share, limit=least, cause=cause)


def _burns(node: NodeEvidence) -> list[RowEvidence]:
    return [evidence for evidence in node.evidence.values() if evidence.sustained_pct]


def _steady_burns(node: NodeEvidence) -> list[RowEvidence]:
    return [evidence for evidence in _burns(node) if not evidence.row.is_pulsed]
