"""The runs in order of time, each with its night, its machine and its cards."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from functools import cached_property
from pathlib import Path

from appliance.groups import group_by
from appliance.judge.history.records import RunRecord
from appliance.judge.identity import DAY_S, HOUR_S, identify
from appliance.results.store import node_folder

EARLIEST_S = datetime(2015, 1, 1, tzinfo=UTC).timestamp()  # an earlier date is from a clock that was reset
MAX_LEAP_S = 30 * DAY_S  # a run in the future, and this long after all the others, has a wrong clock


@dataclass(frozen=True)
class Timeline:
    """Each list has an entry for each run, oldest first."""

    records: list[RunRecord]
    nights: list[date]
    hosts: list[str]
    cards: list[tuple[Hashable | None, ...]]  # for each GPU, what it is known by wherever it goes
    doubles: Sequence[tuple[int, Path]] = ()  # the runs that were given twice, each with its other folder

    def since(self, night: date) -> "Timeline":
        first = bisect_left(self.nights, night)
        return Timeline(self.records[first:], self.nights[first:], self.hosts[first:], self.cards[first:])

    @cached_property
    def by_host(self) -> dict[str, list[int]]:
        return dict(group_by(range(len(self.hosts)), self.hosts.__getitem__))

    def slot(self, run: int, place: int) -> Hashable:
        """A container renumbers its GPUs, so the PCI address says more than the index."""
        gpu = self.records[run].gpus[place]
        index = gpu.index if gpu.partition or not gpu.pci_address else None
        return self.hosts[run], gpu.pci_address, index, gpu.model, gpu.partition

    def slots(self, run: int) -> frozenset[Hashable]:
        return frozenset(self.slot(run, place) for place in range(len(self.records[run].gpus)))

    def has_left(self, run: int, place: int, last: int) -> bool:
        """Whether a card was out of its node by a later night. A run may also just leave a GPU out."""
        if self.nights[run] == self.nights[last] or self.cards[run][place] in (None, *self.cards[last]):
            return False
        address, now = self.records[run].gpus[place].pci_address, self.records[last]
        return address not in (now.on_bus or ()) or any(gpu.pci_address == address for gpu in now.gpus)

    def card(self, run: int, place: int) -> Hashable:
        """A card with no UUID or serial of its own is known by its slot."""
        return self.cards[run][place] or self.slot(run, place)


def timeline_of(records: Sequence[RunRecord]) -> Timeline:
    """The order does not depend on that of `records`. Runs with a wrong clock come first, with no date."""
    dated = sorted(
        _with_trusted_dates(_without_copies(records)),
        key=lambda one: (one.started_s, one.complete, len(one.row_names), str(one.folder), one.rank),
    )
    ordered, doubles, places = list[RunRecord](), [], dict[Hashable, int]()
    for one in dated:
        key = *_node(one), one.rank, one.started_s, one.signature, hash(one.rates.tobytes())
        if places.setdefault(key, len(ordered)) == len(ordered):
            ordered.append(one)
        else:
            doubles.append((places[key], one.folder))
    return Timeline(ordered, *identify(ordered), doubles)


def _node(record: RunRecord) -> tuple[Hashable, ...]:
    return record.hostname, frozenset(record.uuids)


def _with_trusted_dates(records: Sequence[RunRecord]) -> Iterator[RunRecord]:
    tomorrow_s, last_s = datetime.now(UTC).timestamp() + DAY_S, 0.0
    for one in sorted(records, key=lambda one: one.started_s):
        is_ahead = one.started_s > max(tomorrow_s, last_s + MAX_LEAP_S) and last_s > 0
        if is_ahead or one.started_s < EARLIEST_S:
            yield replace(one, started_s=0, alive_s=0)
        else:
            last_s = one.started_s
            yield one


def _without_copies(records: Sequence[RunRecord]) -> list[RunRecord]:
    """The records, without node 0's copy of any node whose own folder came too."""
    own: dict[Hashable, list[RunRecord]] = defaultdict(list)
    for one in records:
        if one.rank and not one.is_copy:
            own[*_node(one), one.rank, int(one.started_s // HOUR_S)].append(one)
            own[*_node(one), one.run_name, one.signature, one.rates.tobytes()].append(one)

    def came_too(copy: RunRecord) -> bool:
        """The nodes of a run start a little apart, and node 0 may have missed some rows."""
        node, hour = _node(copy), int(copy.started_s // HOUR_S)
        near = (one for at in (hour - 1, hour, hour + 1) for one in own.get((*node, copy.rank, at), ()))
        if any(
            abs(one.started_s - copy.started_s) < HOUR_S and set(copy.rates) <= set(one.rates) for one in near
        ):
            return True
        same = (*node, node_folder(copy.run_name, copy.rank), copy.signature, copy.rates.tobytes())
        return bool(copy.rates) and same in own  # even if the two clocks are far apart

    return [one for one in records if not (one.is_copy and came_too(one))]
