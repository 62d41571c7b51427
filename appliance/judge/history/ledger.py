"""The fold over the runs: it opens an entry for each check that fails, and closes what later runs close."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from appliance.groups import gathered
from appliance.hardware.model import Device
from appliance.judge.history.closing import has_new_parts, in_other_mode, passes_again, successor, was_removed
from appliance.judge.history.steps import RunStep
from appliance.judge.identity import DAY_S
from appliance.judge.model import Check, ClosedBy, FaultKind, Subject
from appliance.judge.rules.engine import RULES
from appliance.judge.rules.run import wrong_result
from appliance.judge.spec.model import Spec
from appliance.judge.verdict.findings import subject_of
from appliance.judge.verdict.retest import rows_that_show
from appliance.judge.verdict.waivers import waiver_for

REPEAT_S = 30 * DAY_S  # a second event within this time stays open; the limit is ours


class Closure(NamedTuple):
    by: ClosedBy
    step: RunStep
    new_serial: str | None = None


@dataclass(eq=False)
class LedgerEntry:
    """One rule's failure on one component in one row, from the run that first showed it until it closes."""

    part: Hashable
    kind: FaultKind
    check: Check  # as it was last seen
    first: RunStep
    last: RunStep
    claimed_rows: list[str]  # those of the retest that its claim asks for
    is_fleet_wide: bool  # its component belongs to no node
    waiver: int | None
    sightings: list[tuple[RunStep, Check]] = field(default_factory=list)
    is_repeat: bool = False  # an event that followed another
    closure: Closure | None = None


class Ledger:
    def __init__(self, spec: Spec) -> None:
        self.entries: list[LedgerEntry] = []
        self.by_run: dict[int, list[LedgerEntry]] = {}
        self.holders: dict[Hashable, tuple[RunStep, Device]] = {}  # by card, the last run that had it
        self._spec = spec
        self._open: dict[Hashable, dict[Hashable, LedgerEntry]] = defaultdict(dict)  # by part
        # By card. They open again if it comes back.
        self._gone: dict[Hashable, dict[Hashable, LedgerEntry]] = {}
        self._parts: dict[Hashable, dict[Hashable, None]] = defaultdict(dict)  # by machine, or None
        self._last_event: dict[Hashable, RunStep] = {}  # by part

    def add(self, step: RunStep) -> None:
        """Takes in the next run."""
        machine = step.node.machine
        if any(gpu.kind == "rocm" for gpu in step.node.devices):
            self._follow_partitioned_cards(step)
        for card, gpu in step.cards.items():
            self.holders[card], self._parts[machine][card] = (step, gpu), None
            for key, entry in self._gone.pop(card, {}).items():
                entry.closure, self._open[card][key] = None, entry
        for part in (*self._parts[machine], *self._parts[None]):
            for key, entry in list(self._open.get(part, {}).items()):
                if step.is_later_than(entry.last) and (closure := self._closure(entry, step)):
                    entry.closure = closure
                    del self._open[part][key]
                    if closure.by in ("replaced", "removed"):
                        self._gone.setdefault(part, {})[key] = entry
                        if part not in self.holders:
                            self._last_event.pop(part, None)
        for part, checks in gathered(_failures(step)).items():
            self._record(part, checks, step)

    def _follow_partitioned_cards(self, step: RunStep) -> None:
        """Hands the faults of a card that has arrived to what it is known by in this machine's mode."""
        for part in [part for part in (*self._gone, *self._open) if part in self.holders]:
            (holder, card), has_left = self.holders[part], part in self._gone
            has_moved = part not in step.cards and (has_left or holder.node.machine != step.node.machine)
            if has_moved and (gpu := in_other_mode(card, step)):
                for key, entry in (self._gone.pop(part, {}) | self._open.pop(part, {})).items():
                    entry.part, entry.closure = step.card_at[gpu.index], None
                    self._open[entry.part][key] = entry

    def _record(self, part: Hashable, checks: list[Check], step: RunStep) -> None:
        is_fleet_wide = isinstance(part, Subject)
        self._parts[None if is_fleet_wide else step.node.machine][part] = None
        rows, earlier = rows_that_show(checks, step.node.claim_evidence), self._last_event.get(part)
        is_soon = earlier is not None and step.node.started_s - earlier.node.started_s <= REPEAT_S
        # A node only dates a fault of no node, so its waivers do not apply.
        owner = replace(step.node, hostname=None) if is_fleet_wide else step.node
        for check in checks:
            kind, waiver = _kind(check, step), waiver_for(check, owner, self._spec)
            key = check.name, check.row, kind, waiver
            entry = self._open[part].get(key)
            is_new_event = kind == "event" and not waiver and not (entry and RULES[check.name].latched)
            if entry is None:
                entry = self._open[part][key] = LedgerEntry(
                    part, kind, check, step, step, rows, is_fleet_wide, waiver
                )
                self.entries.append(entry)
            entry.check, entry.last, entry.claimed_rows = check, step, rows
            entry.sightings.append((step, check))
            self.by_run.setdefault(step.run, []).append(entry)
            if is_new_event:
                entry.is_repeat |= is_soon
                self._last_event[part] = step

    def _closure(self, entry: LedgerEntry, step: RunStep) -> Closure | None:
        check, seen, gpu = entry.check, entry.last, step.cards.get(entry.part)
        if entry.part in self.holders and gpu is None:
            holder, card = self.holders[entry.part]
            if holder.node.machine != step.node.machine or not step.is_later_than(holder):
                return None
            if new := successor(card, holder, step):
                return Closure("replaced", step, new.serial or new.uuid)
            return Closure("removed", step) if was_removed(card, step) else None
        old, now = seen.port(check.port), step.port(check.port)
        if old and now and old.guid and now.guid and old.guid != now.guid:
            return Closure("replaced", step, now.guid)
        if entry.kind == "permanent" or entry.is_repeat:
            is_of_machine = subject_of(check, None).component in ("gpus", "host") or (check.gpu and not gpu)
            every_card = entry.kind == "permanent" and check.action == "replace"
            is_mended = is_of_machine and has_new_parts(seen, step, every_card=every_card)
            return Closure("replaced", step) if is_mended else None
        if entry.is_fleet_wide and step.node.run_nodes < seen.node.run_nodes:
            return None
        if passes_again(check, seen, entry.claimed_rows, step, gpu, accept_trial=self._spec.accept_trial):
            return Closure("retest" if step.retest_of else "run", step)
        return None


def _failures(step: RunStep) -> Iterator[tuple[Hashable, Check]]:
    """A run's failures, each with its part. A part of no node is known by its `Subject`."""
    yield from ((_part(one, step), one) for one in step.node.checks if one.status == "FAIL")
    for one in (one for one in step.fleet_checks if one.status == "FAIL"):
        subject = subject_of(one, None)
        if subject.component in ("fleet", "folder"):  # a fleet that lacks a node has no faulty part
            continue
        if one.node:
            yield _part(one, step), one
        elif one in step.witnessed:
            yield subject, one


def _part(check: Check, step: RunStep) -> Hashable:
    """What a node's faulty component is known by from run to run."""
    subject = subject_of(check, None)
    if subject.gpu:  # one that was lost before the run has only an index
        return step.card_at.get(subject.gpu.index) or (step.node.machine, "gpus")
    return step.node.machine, subject.port or subject.component


def _kind(check: Check, step: RunStep) -> FaultKind:
    """A wrong answer in a job between nodes that names no GPU may be another node's, so it is an event."""
    kind = "permanent" if check.name == wrong_result.name else RULES[check.name].fault_kind(check.action)
    row = step.node.claim_evidence.rows.get(check.row or "")
    return "event" if kind == "permanent" and not check.gpu and row and row.claimed.plan == "nodes" else kind
