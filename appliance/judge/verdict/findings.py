"""Gathers a node's checks into findings: one for each component, with one action."""

import math
from collections import defaultdict
from collections.abc import Sequence

from appliance.judge.model import ACTIONS, DECIDING, STATUSES, Action, Check, Finding, Subject
from appliance.judge.rules.engine import RULES
from appliance.judge.rules.remedies import COOLING, POWER_SUPPLY

MIN_ALIKE_GPUS = 3  # two cards may well have one fault by chance
# For a slow rate, by the action that its cause calls for.
STEPS: dict[Action, str] = {
    "cooling": COOLING,
    "power": POWER_SUPPLY,
    "configure": "Fix that setting, and run again.",
}


def findings_of(checks: Sequence[Check], node: str | None, gpu_count: int = 0) -> list[Finding]:
    """One finding for each subject. A NOTE that has no action joins a finding, and makes none by itself.

    A fault that all of a node's `gpu_count` GPUs have alike is one finding.
    """
    groups: dict[Subject, list[Check]] = defaultdict(list)
    for one in checks:
        if one.status in DECIDING or (one.status == "NOTE" and (one.action or one.gpu or one.port)):
            groups[subject_of(one, node)].append(one)
    if gpu_count >= MIN_ALIKE_GPUS:
        _gather_alike(groups, Subject(node, "gpus"), gpu_count)
    found = [
        _finding(subject, group) for subject, group in groups.items() if any(one.action for one in group)
    ]
    return gravest_findings_first(sorted(found, key=lambda one: one.gpu.index if one.gpu else math.inf))


def _gather_alike(groups: dict[Subject, list[Check]], whole: Subject, gpu_count: int) -> None:
    """Moves to `whole` the checks that every GPU fails alike. A card's own permanent fault stays with it."""
    own = {subject: checks for subject, checks in groups.items() if subject.gpu}
    kinds = [{(one.name, one.status, one.action) for one in checks if one.gpu} for checks in own.values()]
    shared = {
        (name, status, action)
        for name, status, action in (set.intersection(*kinds) if len(own) == gpu_count else ())
        if status in DECIDING and RULES[name].fault_kind(action) != "permanent"
    }
    actions = {action for _, status, action in shared if status == "FAIL"}
    for subject, checks in own.items() if shared else ():
        rest = [one for one in checks if (one.name, one.status, one.action) not in shared]
        if all(one.cause and one.action in actions for one in rest):  # slow rates, which that fault explains
            rest = []
        groups[whole] += [one for one in checks if one not in rest]
        groups[subject] = rest


def gravest_findings_first(findings: Sequence[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda one: (STATUSES.index(one.status), ACTIONS.index(one.action)))


def subject_of(one: Check, node: str | None) -> Subject:
    """What a check points at. A job's rate points at the GPU that held it up, if one did."""
    if gpu := one.gpu or one.suspect:
        return Subject(node, "gpu", gpu)
    component = one.component or RULES[one.name].component
    return Subject(node, "port" if one.port else component, port=one.port, switch=one.switch)


def _rank(one: Check) -> tuple[int, bool, int, bool]:
    """The check that leads a finding ranks lowest. A symptom with no known cause yields to other faults."""
    symptom = RULES[one.name].symptom
    action = ACTIONS.index(one.action or "rerun")
    return STATUSES.index(one.status), not one.action or (symptom and not one.cause), action, symptom


def _finding(subject: Subject, checks: Sequence[Check]) -> Finding:
    lead, *others = sorted(checks, key=_rank)
    action = lead.action or "rerun"
    explained = RULES[lead.name].symptom and lead.cause and lead.status == "FAIL"
    alike = {one.gpu for one in checks if one.gpu and lead.gpu and not subject.gpu}
    return Finding(
        status=lead.status,
        **subject._asdict(),
        cause=f"{lead.text}; likely cause: {lead.cause}" if lead.cause else lead.text,
        action=action,
        next_step=STEPS.get(action, lead.next_step) if explained else lead.next_step,
        checks=[lead, *others],
        gpus=sorted(alike, key=lambda gpu: gpu.index),
    )
