"""Gathers a node's checks into findings: one for each component, with one action."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import get_args

from appliance.judge.model import DECIDING, Action, Check, Finding, Status, Subject
from appliance.judge.rules.engine import RULES
from appliance.judge.rules.remedies import COOLING

# For a slow rate, by the action that its cause calls for.
STEPS: dict[Action, str] = {
    "cooling": COOLING,
    "power": "Check the power supply.",
    "configure": "Fix that setting, and run again.",
}


def findings_of(checks: Sequence[Check], node: str | None) -> list[Finding]:
    """One finding for each subject. A NOTE that has no action joins a finding, and makes none by itself."""
    groups: dict[Subject, list[Check]] = defaultdict(list)
    for one in checks:
        if one.status in DECIDING or (one.status == "NOTE" and (one.action or one.gpu or one.port)):
            groups[subject_of(one, node)].append(one)
    found = [
        _finding(subject, group) for subject, group in groups.items() if any(one.action for one in group)
    ]
    return gravest_findings_first(sorted(found, key=lambda one: one.gpu.index if one.gpu else math.inf))


def gravest_findings_first(findings: Sequence[Finding]) -> list[Finding]:
    return sorted(
        findings, key=lambda one: (get_args(Status).index(one.status), get_args(Action).index(one.action))
    )


def subject_of(one: Check, node: str | None) -> Subject:
    """What a check points at. A job's rate points at the GPU that held it up, if one did."""
    if gpu := one.gpu or one.suspect:
        return Subject(node, "gpu", gpu)
    return Subject(node, "port" if one.port else one.component or RULES[one.name].component, port=one.port)


def _rank(one: Check) -> tuple[int, bool, int, bool]:
    """The check that leads a finding ranks lowest. A symptom with no known cause yields to other faults."""
    symptom = RULES[one.name].symptom
    action = get_args(Action).index(one.action or "rerun")
    return get_args(Status).index(one.status), not one.action or (symptom and not one.cause), action, symptom


def _finding(subject: Subject, checks: Sequence[Check]) -> Finding:
    lead, *others = sorted(checks, key=_rank)
    action = lead.action or "rerun"
    explained = RULES[lead.name].symptom and lead.cause and lead.status == "FAIL"
    return Finding(
        status=lead.status,
        **subject._asdict(),
        cause=f"{lead.text}; likely cause: {lead.cause}" if lead.cause else lead.text,
        action=action,
        next_step=STEPS.get(action, lead.next_step) if explained else lead.next_step,
        checks=[lead, *others],
    )
