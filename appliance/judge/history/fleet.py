"""The fleet as its history leaves it: each machine's standing run, with the faults that are still open."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from appliance.judge.history.between_runs import add_checks_between
from appliance.judge.history.closing import successor
from appliance.judge.history.ledger import Ledger, LedgerEntry
from appliance.judge.history.reading import JudgedRuns
from appliance.judge.history.settlement import Settlement
from appliance.judge.history.steps import RunStep, steps_of
from appliance.judge.model import Check
from appliance.judge.rules.engine import checks_in_scope
from appliance.judge.rules.judged import JudgedFleet, JudgedNode, named
from appliance.judge.spec.model import Spec
from appliance.words import natural_order


class History(NamedTuple):
    fleet: JudgedFleet
    failures: dict[int, list[LedgerEntry]]  # by a judged run's place in the timeline, what failed in it


def history_of(runs: JudgedRuns, spec: Spec, *, new_run: bool = False) -> History:
    steps, standing = steps_of(runs, spec)
    standing.sort(
        key=lambda step: (natural_order(step.node.hostname or ""), str(step.node.run), step.node.rank)
    )
    add_checks_between(steps, standing, runs.timeline, spec)
    _judge_earlier_fleets(steps, standing, spec)
    nodes, first = named([_with_retests(step, step.retests) for step in standing]), standing[0].node
    records, places = runs.timeline.records, {step.run for step in standing}
    # Node 0's folder speaks for all the nodes of its run.
    fleet = JudgedFleet(
        nodes,
        spec,
        alone=new_run and len(steps) == 1 and (first.run_nodes == 1 or first.rank > 0),
        new_run=new_run,
        unread=runs.unread,
        doubles=[(records[run].folder, copy) for run, copy in runs.timeline.doubles if run in places],
        replaced_serials=dict(_replaced_serials(steps)),
    )
    names = dict(zip(standing, nodes, strict=True))
    of_fleet = _judge_fleet(fleet, {name: step.newest for step, name in names.items()}, set(steps))
    ledger = Ledger(spec)
    for step in steps:
        ledger.add(step)
    return History(Settlement(fleet, names, ledger).settled(of_fleet), ledger.by_run)


def _with_retests(full: RunStep, retests: Sequence[RunStep]) -> JudgedNode:
    node = replace(full.node, checks=[*full.node.checks])
    for retest in retests:
        node = node.with_retest(retest.node)
    return node


def _judge_fleet(fleet: JudgedFleet, newest: dict[str, RunStep], wanted: set[RunStep]) -> list[Check]:
    """The fleet's checks. Each of the nodes' `newest` steps that is `wanted` keeps those that bear on it.

    A failure in a row that the last retest lacks goes to the run that measured it, and is not returned.
    """
    checks, own = [], defaultdict(list)
    for one in checks_in_scope("fleet", fleet):
        step = newest.get(one.node or "")
        source = step.source_of(one.row) if step and one.row and one.status == "FAIL" else step
        if source is step:
            checks.append(one)
            own[one.node].append(one)
        elif source and source in wanted:
            source.fleet_checks.append(one)
    steps = [step for step in newest.values() if step in wanted]
    for name, step in newest.items():
        if step in wanted:
            step.fleet_checks = [*own[name], *own[None]]
    for one in (one for one in own[None] if one.status == "FAIL"):
        witnesses = [step for step in steps if not one.row or one.row in step.passed_rows]
        with_the_links = [step for step in witnesses if step.node.network and one in step.node.network.checks]
        if witnesses:
            max(with_the_links or witnesses, key=lambda step: step.run).witnessed.append(one)
    return checks


def _judge_earlier_fleets(steps: Sequence[RunStep], standing: Sequence[RunStep], spec: Spec) -> None:
    """Sets each run that another has followed against the fleet, as it was just before that other run."""
    final = {step.newest for step in standing}
    firsts = (step for step in steps if not step.follows)
    current = {step: (step, step.node) for step in firsts}  # by the full run: its newest retest, and the two
    waiting = set(current) - final
    for step in steps:
        if any(current[one][0] in waiting for one in step.follows):
            newest, nodes = zip(*current.values(), strict=True)
            fleet = JudgedFleet(named(nodes), spec)
            _judge_fleet(fleet, dict(zip(fleet.nodes, newest, strict=True)), waiting)
            waiting = set()
        before = [current.pop(one)[1] for one in step.follows]
        if step.follows:
            current[step.full_run] = step, before[0].with_retest(step.node) if step.retest_of else step.node
            waiting |= {step} - final


def _replaced_serials(steps: Sequence[RunStep]) -> Iterator[tuple[str, str]]:
    """The serial of each card that took another's place, with the other's."""
    for newer, older in ((step, older) for step in steps for older in step.replaces):
        for old in older.node.gpus if older.node.gpus != newer.node.gpus else ():
            if (new := successor(old, older, newer)) and new.serial and old.serial:
                yield new.serial, old.serial
