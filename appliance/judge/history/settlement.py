"""Writes the ledger's last state into the checks of the standing runs, and lists every fault."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from appliance.judge.history.ledger import Ledger, LedgerEntry
from appliance.judge.history.steps import RunStep
from appliance.judge.model import Check, Fault, Finding, identity_of
from appliance.judge.rules.judged import JudgedFleet
from appliance.judge.rules.registry import Ruling
from appliance.judge.rules.reruns import replaced
from appliance.judge.rules.run import whole_run
from appliance.judge.verdict.findings import findings_of
from appliance.judge.verdict.waivers import as_waived, waiver_for
from appliance.words import encodable

SECOND_EVENT = "This is its second event within 30 days, so it stays open until the part is replaced."
IF_UNSEEN = " Record a repair that changes no serial as a waiver with `repaired`."


class Settlement:
    def __init__(self, fleet: JudgedFleet, names: dict[RunStep, str], ledger: Ledger) -> None:
        """`names` has each standing run's name in the `fleet`."""
        self._fleet, self._names, self._ledger = fleet, names, ledger
        self._of_machine = {step.node.machine: step for step in sorted(names, key=lambda step: step.run)}

    def settled(self, of_fleet: list[Check]) -> JudgedFleet:
        """The fleet, in which what was closed is a PASS, and what is open from other runs has been added."""
        fleet, origins = self._fleet, {}
        alike: dict[tuple[str | None, Hashable], dict[Check, LedgerEntry]] = defaultdict(dict)
        changed: dict[tuple[RunStep | None, Check], Check] = {}
        for entry in self._ledger.entries:
            home = self._home(entry)
            name, check = self._names[home] if home else None, _with_what_closes_it(entry)
            node = fleet.nodes[name] if name else None
            if entry.closure:
                closing_run = entry.closure.step.node.run
                changed |= {(step, one): _as_closed(one, closing_run) for step, one in entry.sightings}
            elif self._is_shown(entry, home):
                changed[home, entry.check] = as_waived(check, entry.waiver, fleet.spec)
            else:
                check = self._moved(check, entry, home)
                here = replace(node, started=entry.last.node.started) if node else None
                entry.waiver = entry.waiver or waiver_for(check, here, fleet.spec)
                carried = as_waived(_dated(check, entry.last, home), entry.waiver, fleet.spec)
                origins[name, carried] = entry.last.node, entry.check
                (node.checks if node else of_fleet).append(carried)
            listed = check.model_copy(update={"node": None, "waiver": entry.waiver})
            alike[name, (entry.closure, entry.waiver)][listed] = entry
        for step, name in self._names.items():
            node = fleet.nodes[name]
            node.checks = [changed.get((step, one), one) for one in (*node.checks, *_of_retests(step))]
        of_fleet = [changed.get((None, one), one) for one in of_fleet]
        faults = [
            self._fault(finding, [entries[one] for one in finding.checks])
            for (name, _), entries in alike.items()
            for finding in findings_of(list(entries), name, len(fleet.nodes[name].gpus) if name else 0)
        ]
        faults.sort(key=lambda one: one.first_seen.timestamp() if one.first_seen else 0)
        return fleet._replace(checks=of_fleet, faults=faults, origins=origins)

    def _home(self, entry: LedgerEntry) -> RunStep | None:
        """The standing run under which an entry is listed. An open fault goes where its card has gone."""
        if entry.is_fleet_wide:
            return None
        step = entry.last if entry.closure else self._ledger.holders.get(entry.part, (entry.last,))[0]
        return step.full_run if step.full_run in self._names else self._of_machine[step.node.machine]

    def _is_shown(self, entry: LedgerEntry, home: RunStep | None) -> bool:
        """Whether the checks of the standing runs, or of today's fleet, have it already."""
        if entry.check in entry.last.fleet_checks:
            return entry.last.full_run in self._names and entry.last is entry.last.full_run.newest
        return entry.last is home

    def _moved(self, check: Check, entry: LedgerEntry, home: RunStep | None) -> Check:
        """The check, with its card where that is now."""
        changes: dict[str, object] = {"node": None}
        if entry.part in self._ledger.holders:
            gpu = (home and home.cards.get(entry.part)) or self._ledger.holders[entry.part][1]
            changes["gpu" if check.gpu else "suspect"] = identity_of(gpu)
            changes["message"] = f"{gpu.label}: {check.text}" if check.gpu else check.message
        return check.model_copy(update=changes)

    def _fault(self, finding: Finding, entries: Sequence[LedgerEntry]) -> Fault:
        """A line of the history, from the entries of one component that ended alike."""
        first = min((one.first for one in entries), key=lambda step: step.run)
        last = max((one.last for one in entries), key=lambda step: step.run)
        closure, gpu, port = entries[0].closure, finding.gpu, last.port(finding.port)
        kinds = {"permanent" if one.is_repeat else one.kind for one in entries}
        return Fault(
            **dict(finding),
            state="closed" if closure else "waived" if entries[0].waiver else "open",
            kind="permanent" if "permanent" in kinds else "event" if "event" in kinds else "state",
            is_earlier=bool(closure) or first not in self._names,
            first_seen=first.node.started,
            last_seen=last.node.started,
            run=encodable(last.node.run),
            serial=(gpu.serial or gpu.uuid) if gpu else port and port.guid,
            closed_by=closure and closure.by,
            closed=closure and closure.step.node.started,
            closing_run=closure and encodable(closure.step.node.run),
            new_serial=closure and closure.new_serial,
        )


def _with_what_closes_it(entry: LedgerEntry) -> Check:
    if entry.kind == "permanent" and entry.check.action != "replace":  # it names no part
        return entry.check.model_copy(update={"next_step": f"{entry.check.next_step}{IF_UNSEEN}"})
    if not entry.is_repeat:
        return entry.check
    if entry.check.gpu:
        return entry.check.model_copy(update={"next_step": SECOND_EVENT, "action": "replace"})
    return entry.check.model_copy(update={"next_step": f"{entry.check.next_step} {SECOND_EVENT}{IF_UNSEEN}"})


def _with_text(check: Check, text: str, **changes: object) -> Check:
    message = check.message.removesuffix(check.text) + text
    return check.model_copy(update={"message": message, "detail": text if check.gpu else None} | changes)


def _dated(check: Check, seen: RunStep, home: RunStep | None) -> Check:
    """A check from a run other than the standing one, which says so."""
    if seen is home:
        return check
    run = encodable(seen.node.run)
    if not seen.node.started_s:
        return _with_text(check, f"in {run}, whose date is missing or wrong, {check.text}")
    which = "the retest" if seen.retest_of and seen.retest_of is home else "the older"
    return _with_text(check, f"in {which} {run}, {check.text}")


def _as_closed(check: Check, run: object) -> Check:
    text = f"{encodable(run)} closed the fault that this run found: {check.text}"
    return _with_text(check, text, status="PASS", action=None, next_step=None, measured=None)


def _of_retests(step: RunStep) -> Iterator[Check]:
    """What the last retest leaves in doubt. That it lacks rows is no gap, as the full run has them."""
    if last := step.retests and step.retests[-1]:
        message = f"{encodable(last.node.run)} has fewer rows than this run, so it closes only what it tested"
        yield replaced.check(Ruling("NOTE", message))
        for one in last.node.checks:
            if one.status == "INCONCLUSIVE" and (one.gpu or one.name == whole_run.name):
                yield _dated(one, last, step)
