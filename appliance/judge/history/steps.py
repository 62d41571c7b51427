"""The judged runs in order of time, and which of them stands for each machine."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from appliance.hardware.health import Port, Snapshot
from appliance.hardware.model import Device
from appliance.judge import standard
from appliance.judge.history.reading import JudgedRuns
from appliance.judge.identity import are_in_other_slots, has_most_cards_of, pci_slot
from appliance.judge.model import Check
from appliance.judge.rules.judged import JudgedNode, machine_key
from appliance.judge.spec.model import Spec


@dataclass(eq=False)
class RunStep:
    """One machine's part of a judged run."""

    run: int  # its place in the timeline
    node: JudgedNode
    card_at: dict[int, Hashable]  # by a GPU's index, what its card is known by. Slices share their card's.
    earlier_gpus: tuple[Device, ...] = ()  # all that its machine had in earlier runs, in any slot
    replaces: list["RunStep"] = field(default_factory=list)
    retest_of: "RunStep | None" = None  # the fuller run, which still stands
    retests: list["RunStep"] = field(default_factory=list)
    fleet_checks: list[Check] = field(default_factory=list)  # on this node, and on no node
    witnessed: list[Check] = field(default_factory=list)  # the failures on no node that are dated by this run

    @cached_property
    def cards(self) -> dict[Hashable, Device]:
        return {self.card_at[gpu.index]: gpu for gpu in reversed(self.node.devices)}

    @property
    def full_run(self) -> "RunStep":
        return self.retest_of or self

    @property
    def newest(self) -> "RunStep":
        """Its last retest, or itself."""
        return self.retests[-1] if self.retests else self

    @property
    def follows(self) -> list["RunStep"]:
        """The full runs that it retests or replaces."""
        return [self.retest_of] if self.retest_of else self.replaces

    @cached_property
    def passed_rows(self) -> set[str]:
        return {name for name, row in self.node.claim_evidence.rows.items() if not row.failed}

    @property
    def last_snapshot(self) -> Snapshot | None:
        health = self.node.claim_evidence.health
        return (health[-1].after or health[-1].before) if health else None

    @property
    def slots_on_bus(self) -> set[str]:
        return {pci_slot(address) for address in self.node.on_bus}

    def port(self, name: str | None) -> Port | None:
        return self.node.claim_evidence.port(name)

    def source_of(self, row: str) -> "RunStep":
        """The last run with this row, among its full run and the retests up to itself."""
        runs = (one for one in reversed(self.full_run.retests) if one.run <= self.run)
        return next((one for one in runs if row in one.passed_rows), self.full_run)

    def is_later_than(self, other: "RunStep") -> bool:
        """False if either has no date that can be trusted, or if they have the same."""
        return 0 < other.node.started_s < self.node.started_s


def _card(gpu: Device, known: Hashable | None, node: JudgedNode) -> Hashable:
    if known is None:  # it has no marks, or shares them with another card
        return node.machine, gpu.pci_address or gpu.index, gpu.uuid, gpu.serial
    return ((None, None), gpu.parent_uuid) if gpu.parent_uuid else known


def steps_of(runs: JudgedRuns, spec: Spec) -> tuple[list[RunStep], list[RunStep]]:
    """All the steps, and those that still stand at the end."""
    timeline, steps = runs.timeline, []
    standing: dict[Hashable, list[RunStep]] = defaultdict(list)
    gpus_of: dict[Hashable, tuple[Device, ...]] = defaultdict(tuple)  # by machine
    wanted = {*(standard.catalog().suites[standard.SUITE] if spec.rows is None else ()), *spec.named_rows()}
    for run, node in runs.nodes.items():
        record, host = timeline.records[run], timeline.hosts[run]
        count = len(timeline.by_host[host])
        node = replace(node, started_s=record.started_s, host=host, runs=count, checks=[*node.checks])
        node.machine = machine_key(node, host)
        known = dict(zip((gpu.index for gpu in record.gpus), timeline.cards[run], strict=True))
        card_at = {gpu.index: _card(gpu, known.get(gpu.index), node) for gpu in node.devices}
        step = RunStep(run, node, card_at, gpus_of[node.machine])
        gpus_of[node.machine] += tuple(gpu for gpu in node.gpus if gpu not in step.earlier_gpus)
        older = list(_overlapping(step, standing[node.machine]))
        if len(older) == 1 and _is_retest(step, older[0], wanted):
            step.retest_of = older[0]
            older[0].retests.append(step)
        else:
            step.replaces = older
            standing[node.machine] = [*(one for one in standing[node.machine] if one not in older), step]
        steps.append(step)
    return steps, [step for own in standing.values() for step in own]


def _overlapping(newer: RunStep, standing: list[RunStep]) -> Iterator[RunStep]:
    """The older runs on the same GPUs or slots. A board's halves do not overlap."""
    for older in standing:
        pair = newer.node, older.node
        if not older.node.uuids or has_most_cards_of(*pair) or not are_in_other_slots(*pair):
            yield older


def _is_retest(newer: RunStep, older: RunStep, wanted: set[str]) -> bool:
    """Whether a run has too few rows to take an older one's place. One with a new card always takes it."""
    lacks_rows = bool(wanted.intersection(older.node.row_names).difference(newer.node.row_names))
    return lacks_rows and newer.cards.keys() <= older.cards.keys()
