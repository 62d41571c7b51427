"""Puts runs in order, and settles each one's night, its node, and which card is which."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import combinations

from appliance.hardware.model import Device
from appliance.judge.watch.records import RunRecord

HOUR_S, DAY_S = 3600, 86_400
UNNAMED = "unnamed"
AT_ONCE_S = 600  # nobody changes a machine's cards between two runs that start this close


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
    nights = _nights(ordered)
    cards = _cards(ordered, nights)
    return Timeline(ordered, nights, _hosts(ordered, nights, cards), cards)


def _without_copies(records: Sequence[RunRecord]) -> Iterator[RunRecord]:
    """A run may be given twice, and node 0's folder repeats what the other nodes' folders hold."""
    own_starts_s = defaultdict(list)
    for record in records:
        if record.rank and not record.is_copy:
            own_starts_s[record.hostname, record.gpus, record.rank].append(record.started_s)
    seen = set()
    for record in records:
        node = record.hostname, record.gpus, record.rank
        # The nodes of one run start a little apart.
        if record.is_copy and any(abs(own_s - record.started_s) < HOUR_S for own_s in own_starts_s[node]):
            continue
        key = node, record.started_s, hash(record.rates.tobytes())
        if key not in seen:
            seen.add(key)
            yield record


def _nights(records: Sequence[RunRecord]) -> list[date]:
    """A night is centred on the hour at which most runs start, so that midnight does not split it."""
    hours = Counter(int(record.started_s % DAY_S // HOUR_S) for record in records)
    centre_s = (max(hours, key=hours.__getitem__, default=0) + 0.5) * HOUR_S
    return [date(1970, 1, 1) + timedelta(round((one.started_s - centre_s) / DAY_S)) for one in records]


def _marks(gpu: Device) -> list[Hashable]:
    """A slice has its card's serial, and must not take over its card's history."""
    shape = gpu.partition, gpu.memory_mib if gpu.partition else None
    return [(shape, mark) for mark in (gpu.uuid, gpu.serial) if mark]


def _cards(records: Sequence[RunRecord], nights: Sequence[date]) -> list[tuple[Hashable | None, ...]]:
    """Two sightings are of one card if they share a UUID or a serial that no other card has."""
    inventories: dict[tuple[str | None, tuple[Device, ...]], set[date]] = defaultdict(set)
    for record, night in zip(records, nights, strict=True):
        inventories[record.hostname, record.gpus].add(night)
    shared = _shared_marks(inventories)
    card_of: dict[Hashable, Hashable] = {}
    found = {}
    for _, gpus in inventories:
        own: list[Hashable | None] = []
        for gpu in gpus:
            marks = [mark for mark in _marks(gpu) if mark not in shared]
            card = next((card_of[mark] for mark in marks if mark in card_of), marks[0] if marks else None)
            card_of |= dict.fromkeys(marks, card)
            own.append(card)
        found[gpus] = tuple(own)
    return [found[record.gpus] for record in records]


def _shared_marks(inventories: dict[tuple[str | None, tuple[Device, ...]], set[date]]) -> set[Hashable]:
    """The two halves of a board share a serial, and cloned virtual machines may share UUIDs."""
    shared = set()
    sightings: dict[Hashable, dict[str, list[set[date]]]] = defaultdict(lambda: defaultdict(list))
    for (host, gpus), nights in inventories.items():
        for mark, count in Counter(mark for gpu in gpus for mark in _marks(gpu)).items():
            if count > 1:
                shared.add(mark)
            if host:
                sightings[mark][host].append(nights)
    for mark, by_host in sightings.items():
        if len(by_host) > 1:
            hosts = Counter(night for each in by_host.values() for night in set().union(*each))
            doubled = sum(count > 1 for count in hosts.values())
            if doubled >= min(2, len(hosts)):  # a card that was moved may be in two hosts on one night
                shared.add(mark)
    return shared


def _hosts(
    records: Sequence[RunRecord], nights: Sequence[date], cards: Sequence[tuple[Hashable | None, ...]]
) -> list[str]:
    """A node that was renamed, or has no host name of its own, is known by most of its cards."""
    shared = _shared_names(records, nights) | _names_that_changed_machine(records)
    runs_of: dict[str | None, list[int]] = defaultdict(list)
    for run, record in enumerate(records):
        runs_of[record.hostname].append(run)

    def was_another_node(name: str, run: int) -> bool:
        """Before this run, that name had other cards."""
        earlier = bisect_left(runs_of[name], run)
        return earlier > 0 and cards[runs_of[name][earlier - 1]] != cards[run]

    names: list[str] = []
    latest_name: dict[str, str] = {}
    last_known: dict[str, str] = {}  # a host name, for a node whose latest runs have none
    holder: dict[Hashable, str] = {}
    for run in reversed(range(len(records))):
        hostname = None if records[run].hostname in shared else records[run].hostname
        own = [card for card in cards[run] if card]
        name = latest_name.get(hostname) if hostname else None
        if name is None:
            holders = Counter(holder[card] for card in own if card in holder)
            heirs = (other for other, count in holders.items() if 2 * count > len(own))
            name = next((other for other in heirs if not (hostname and was_another_node(other, run))), None)
        name = name or hostname or _stand_in_name(records[run])
        if hostname:
            latest_name[hostname] = name
            last_known.setdefault(name, hostname)
        holder |= dict.fromkeys(own, name)
        names.append(name)
    return [last_known.get(name, name) for name in reversed(names)]


def _shared_names(records: Sequence[RunRecord], nights: Sequence[date]) -> set[str | None]:
    """Those of two machines that ran at once, or both on two nights. Once may be a change of cards."""
    of_night: dict[tuple[str | None, date], list[RunRecord]] = defaultdict(list)
    for record, night in zip(records, nights, strict=True):
        of_night[record.hostname, night].append(record)
    shared, doubled = set(), set()
    for (hostname, _), runs in of_night.items():
        if len(runs) < 2 or hostname in shared:
            continue
        pairs = combinations({one.gpus: one for one in runs}.values(), 2)
        gaps_s = [abs(a.started_s - b.started_s) for a, b in pairs if _are_two_machines(a, b)]
        if gaps_s:
            if hostname in doubled or min(gaps_s) < AT_ONCE_S:
                shared.add(hostname)
            doubled.add(hostname)
    return shared


def _names_that_changed_machine(records: Sequence[RunRecord]) -> set[str | None]:
    """Those whose next run had none of the same cards, where no board UUID shows it to be the same machine.

    A machine with one GPU is taken to have had it replaced, unless its board differs too.
    """
    latest: dict[str | None, RunRecord] = {}
    changed = set()
    for record in records:
        before = latest.get(record.hostname, record)
        latest[record.hostname] = record
        if before.gpus != record.gpus and _are_two_machines(before, record):
            has_boards = before.board and record.board
            if before.board != record.board if has_boards else len(before.gpus) > 1:
                changed.add(record.hostname)
    return changed


def _are_two_machines(first: RunRecord, second: RunRecord) -> bool:
    """They have no card in common, and are not two parts of one board."""
    cards = [{gpu.parent_uuid or gpu.uuid for gpu in one.gpus} for one in (first, second)]
    addresses = [{gpu.pci_address for gpu in one.gpus} - {None} for one in (first, second)]
    return not cards[0] & cards[1] and bool(addresses[0] & addresses[1])


def _stand_in_name(record: RunRecord) -> str:
    uuids, name = [gpu.uuid for gpu in record.gpus if gpu.uuid], record.hostname or UNNAMED
    return f"{name}-{min(uuids)}" if uuids else name
