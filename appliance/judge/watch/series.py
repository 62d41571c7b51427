"""Sorts every rate into the history of the card, slot or job that it belongs to."""

from array import array
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from appliance.groups import unique
from appliance.judge.history.records import Work
from appliance.judge.history.timeline import Timeline

JOB = -1  # in place of a GPU's place


@dataclass(slots=True, eq=False)
class RateHistory:
    """One work on one card, oldest first. The arrays have an entry for each run."""

    work: Work
    model: str  # of its GPU or GPUs
    runs: "array[int]" = field(default_factory=lambda: array("i"))
    places: "array[int]" = field(default_factory=lambda: array("i"))
    rates: "array[float]" = field(default_factory=lambda: array("d"))
    sems_pct: "array[float]" = field(default_factory=lambda: array("f"))
    # For a new card: the history of the one that it replaced, and how long that was then.
    replaced: "tuple[RateHistory, int] | None" = None

    def after_replaced(self) -> "RateHistory | None":
        """The history of its slot: the replaced card's, and then its own."""
        if self.replaced is None:
            return None
        old, length = self.replaced
        return RateHistory(
            self.work,
            self.model,
            old.runs[:length] + self.runs,
            old.places[:length] + self.places,
            old.rates[:length] + self.rates,
            old.sems_pct[:length] + self.sems_pct,
        )


def histories_of(timeline: Timeline) -> list[RateHistory]:
    histories: dict[Hashable, RateHistory] = {}
    in_slot: dict[Hashable, RateHistory] = {}
    last_targets: dict[str, tuple[object, list[tuple[RateHistory, int]]]] = {}

    def targets(run: int) -> Iterator[tuple[RateHistory, int]]:
        record = timeline.records[run]
        models = ", ".join(sorted({gpu.model or gpu.kind for gpu in record.gpus}))
        # A job is known by its slots, or by its cards if their addresses have changed.
        cards = frozenset(timeline.card(run, place) for place in range(len(record.gpus)))
        groups = [(timeline.hosts[run], group) for group in (timeline.slots(run), cards)]
        for work, place in record.measured:
            if place is None:
                keys = [(work, group) for group in groups]
                job = next((histories[one] for one in keys if one in histories), RateHistory(work, models))
                histories.update(dict.fromkeys(keys, job))
                yield job, JOB
                continue
            gpu, slot = record.gpus[place], (work, timeline.slot(run, place))
            key = (work, timeline.card(run, place)) if work.follows_card else slot
            if key not in histories:
                old = in_slot.get(slot)
                replaced = (old, len(old.runs)) if old else None
                histories[key] = RateHistory(work, gpu.model or gpu.kind, replaced=replaced)
            in_slot[slot] = histories[key]
            yield histories[key], place

    for run, (record, host) in enumerate(zip(timeline.records, timeline.hosts, strict=True)):
        layout = record.gpus, record.measured
        if host not in last_targets or last_targets[host][0] != layout:  # most nights are like the last
            last_targets[host] = layout, list(targets(run))
        each = zip(last_targets[host][1], record.rates, record.sems_pct, strict=True)
        for (history, place), rate, sem_pct in each:
            history.runs.append(run)
            history.places.append(place)
            history.rates.append(rate)
            history.sems_pct.append(sem_pct)
    return unique(histories.values())
