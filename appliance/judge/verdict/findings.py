"""Gathers a node's checks into findings: one for each component, with one action."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import get_args

from appliance.judge.model import DECIDING, Check, Finding, Status
from appliance.judge.rules.table import CHECKS, COOLING, Action, Rule

# For a slow rate, by the action that its cause calls for.
STEPS: dict[Action, str] = {
    "cooling": COOLING,
    "power": "Check the power supply.",
    "configure": "Fix that setting, and run again.",
}


def findings_of(checks: Sequence[Check], node: str | None) -> list[Finding]:
    """A NOTE that has no action joins a finding, and makes none by itself."""
    groups: dict[object, list[Check]] = defaultdict(list)
    for one in checks:
        if one.status in DECIDING or (one.status == "NOTE" and (one.action or one.gpu or one.port)):
            gpu = one.gpu or one.suspect
            groups[gpu.index if gpu else one.port or (one.component or _rule(one).component,)].append(one)
    found = [_finding(group, node) for group in groups.values() if any(one.action for one in group)]
    return gravest_findings_first(sorted(found, key=lambda one: one.gpu.index if one.gpu else math.inf))


def gravest_findings_first(findings: Sequence[Finding]) -> list[Finding]:
    return sorted(
        findings, key=lambda one: (get_args(Status).index(one.status), get_args(Action).index(one.action))
    )


def _rule(one: Check) -> Rule:
    return CHECKS.get(one.name, Rule())


def _rank(one: Check) -> tuple[int, bool, int, bool]:
    """The check that leads a finding ranks lowest. A symptom with no known cause yields to other faults."""
    symptom = _rule(one).symptom
    action = get_args(Action).index(one.action or "rerun")
    return get_args(Status).index(one.status), not one.action or (symptom and not one.cause), action, symptom


def _finding(checks: Sequence[Check], node: str | None) -> Finding:
    lead, *others = sorted(checks, key=_rank)
    gpu, action = lead.gpu or lead.suspect, lead.action or "rerun"
    explained = _rule(lead).symptom and lead.cause and lead.status == "FAIL"
    own = lead.text
    return Finding(
        status=lead.status,
        node=node,
        component="gpu" if gpu else "port" if lead.port else lead.component or _rule(lead).component,
        gpu=gpu,
        port=lead.port,
        cause=f"{own}; likely cause: {lead.cause}" if lead.cause else own,
        action=action,
        next_step=STEPS.get(action, lead.next_step) if explained else lead.next_step,
        checks=[lead, *others],
    )
