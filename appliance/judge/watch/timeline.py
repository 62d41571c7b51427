"""The runs in order of time, each with its night, its machine and its cards."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date

from appliance.judge.identity import identify, is_one_run
from appliance.judge.watch.records import RunRecord


@dataclass(frozen=True)
class Timeline:
    """Each list has an entry for each run, oldest first."""

    records: list[RunRecord]
    nights: list[date]
    hosts: list[str]
    cards: list[tuple[Hashable | None, ...]]  # for each GPU, what it is known by wherever it goes

    def since(self, night: date) -> "Timeline":
        first = bisect_left(self.nights, night)
        return Timeline(self.records[first:], self.nights[first:], self.hosts[first:], self.cards[first:])

    def by_host(self) -> dict[str, list[int]]:
        runs = defaultdict(list)
        for run, host in enumerate(self.hosts):
            runs[host].append(run)
        return runs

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
    ordered = list(_without_copies(sorted(records, key=lambda record: record.started_s)))
    return Timeline(ordered, *identify(ordered))


def _without_copies(records: Sequence[RunRecord]) -> Iterator[RunRecord]:
    """A run may be given twice, and node 0's folder repeats what the other nodes' folders hold."""
    own = defaultdict(list)
    for record in records:
        if record.rank and not record.is_copy:
            own[record.hostname, record.gpus, record.rank].append(record)
    seen = set()
    for record in records:
        node = record.hostname, record.gpus, record.rank
        if record.is_copy and any(is_one_run(one, one.rates, record, record.rates) for one in own[node]):
            continue
        key = node, record.started_s, hash(record.rates.tobytes())
        if key not in seen:
            seen.add(key)
            yield record
