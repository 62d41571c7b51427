"""Which machine and which card a run is from. A port is known by its machine and its name."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import combinations
from typing import NamedTuple

from appliance.groups import gathered
from appliance.hardware.model import Board, Device
from appliance.judge.clones import AT_ONCE_S, HostRun, Marks, cloned_marks
from appliance.results.model import start_s
from appliance.results.nodes import NodeRun

HOUR_S, DAY_S = 3600, 86_400
UNNAMED = "unnamed"
BOARD_SERIALS = ("system_serial", "chassis_serial", "motherboard_serial")


@dataclass(slots=True, kw_only=True)
class Sighting:
    """What one node's part of a run says about its machine."""

    started_s: float  # 0 for a run with no date
    hostname: str | None
    gpus: tuple[Device, ...]
    board: Board = Board()  # noqa: RUF009 (it is frozen)

    @property
    def uuids(self) -> set[str]:
        """The UUIDs of its physical cards."""
        return {uuid for gpu in self.gpus if (uuid := card_uuid(gpu))}

    @property
    def serials(self) -> set[str]:
        return {gpu.serial for gpu in self.gpus if gpu.serial}

    @property
    def addresses(self) -> set[str]:
        return {gpu.pci_address for gpu in self.gpus if gpu.pci_address}


def sighting_of(node: NodeRun) -> Sighting:
    machine = node.machine
    return Sighting(
        started_s=start_s(node.result),
        hostname=machine.hostname,
        gpus=tuple(machine.gpus),
        board=machine.board,
    )


class Identities(NamedTuple):
    """Each list has an entry for each run."""

    nights: list[date]
    machines: list[str]  # a name that no other machine has
    cards: list[tuple[Hashable | None, ...]]  # for each GPU, what it is known by wherever it goes


def identify(runs: Sequence[Sighting]) -> Identities:
    """The identities in these runs, which are in order of time."""
    nights = _nights(runs)
    cards = _cards(runs, nights)
    return Identities(nights, _hosts(runs, nights, cards), cards)


def are_one_machine(first: Sighting, second: Sighting) -> bool | None:
    """None if either run has nothing to know its machine by."""
    if not all(one.hostname or one.uuids or one.board.uuid for one in (first, second)):
        return None
    earlier, later = identify(sorted([first, second], key=lambda one: one.started_s)).machines
    return earlier == later


def card_uuid(gpu: Device) -> str | None:
    """The UUID of the physical card, which its slices share."""
    return gpu.parent_uuid or gpu.uuid


def pci_slot(address: str | None) -> str:
    """A PCI address without its function, as a card's partitions share it and an Xid's line gives it."""
    return (address or "").rpartition(".")[0]


def is_same_slot(first: str | None, second: str | None) -> bool:
    """Whether two PCI addresses are functions of one device."""
    return pci_slot(first) == pci_slot(second) != ""


def card_count(devices: Sequence[Device]) -> int:
    """The number of physical cards. MIG slices share their card's UUID, and AMD's partitions its address."""
    return len(
        {gpu.parent_uuid or (gpu.partition and gpu.pci_address) or gpu.uuid or gpu.index for gpu in devices}
    )


def has_most_cards_of(later: Sighting, earlier: Sighting) -> bool:
    return 2 * len(later.uuids & earlier.uuids) > len(earlier.uuids)


def are_in_other_slots(first: Sighting, second: Sighting) -> bool:
    """Whether they could be two parts of one board. Machines of one kind have the same PCI addresses."""
    return _have_none_in_common(first.addresses, second.addresses)


def boards_differ(first: Sighting, second: Sighting) -> bool:
    """Whether a UUID or a serial tells their boards apart. Some makers give all their boards one UUID."""
    pairs = ((getattr(first.board, mark), getattr(second.board, mark)) for mark in ("uuid", *BOARD_SERIALS))
    return any(mine and theirs and mine != theirs for mine, theirs in pairs)


def have_one_board(first: Sighting, second: Sighting) -> bool:
    return bool(first.board.uuid and second.board.uuid) and not boards_differ(first, second)


def have_other_serials(first: Sighting, second: Sighting) -> bool:
    """Whether they have no card's serial in common. UUIDs can be cloned."""
    return _have_none_in_common(first.serials, second.serials)


def are_two_machines(earlier: Sighting, later: Sighting) -> bool:
    """Whether two runs of one host name have other boards, or other cards in the same slots."""
    has_other_serials = have_other_serials(earlier, later)
    if boards_differ(earlier, later):
        return has_other_serials or not has_most_cards_of(later, earlier)
    has_other_cards = has_other_serials or _have_none_in_common(earlier.uuids, later.uuids)
    return has_other_cards and not are_in_other_slots(earlier, later)


def _have_none_in_common(first: set[str], second: set[str]) -> bool:
    """False if either is unknown."""
    return bool(first and second) and not first & second


def _nights(runs: Sequence[Sighting]) -> list[date]:
    """Each run's night. It is centred on the hour at which most runs start, so midnight does not split it."""
    hours = Counter(int(one.started_s % DAY_S // HOUR_S) for one in runs if one.started_s)
    centre_s = (max(hours, key=hours.__getitem__, default=0) + 0.5) * HOUR_S
    return [date(1970, 1, 1) + timedelta(round((one.started_s - centre_s) / DAY_S)) for one in runs]


def _marks(gpu: Device) -> Marks:
    """What a GPU may be known by. A slice has its card's serial, and must not take over its history."""
    shape = gpu.partition, gpu.memory_mib if gpu.partition else None
    return tuple((shape, mark) for mark in (gpu.uuid, gpu.serial) if mark)


def _cards(runs: Sequence[Sighting], nights: Sequence[date]) -> list[tuple[Hashable | None, ...]]:
    """Each run's cards. Two GPUs are one card if they share a UUID or a serial that no other card has."""
    inventories = {gpus: frozenset(map(_marks, gpus)) for gpus in dict.fromkeys(one.gpus for one in runs)}
    named = [
        HostRun(one.hostname, one.started_s, night, inventories[one.gpus])
        for one, night in zip(runs, nights, strict=True)
        if one.hostname
    ]
    shared = _shared_marks(inventories) | cloned_marks(named)
    card_of: dict[Hashable, Hashable] = {}
    found = {}
    for gpus in inventories:
        own: list[Hashable | None] = []
        for gpu in gpus:
            marks = [mark for mark in _marks(gpu) if mark not in shared]
            card = next((card_of[mark] for mark in marks if mark in card_of), marks[0] if marks else None)
            card_of |= dict.fromkeys(marks, card)
            own.append(card)
        found[gpus] = tuple(own)
    return [found[one.gpus] for one in runs]


def _shared_marks(inventories: Iterable[tuple[Device, ...]]) -> set[Hashable]:
    """The marks that several cards plainly have, as a board's halves share a serial."""
    shared = set()
    serial_of: dict[Hashable, str] = {}
    for gpus in inventories:
        counts = Counter(mark for gpu in gpus for mark in _marks(gpu))
        shared |= {mark for mark, count in counts.items() if count > 1}
        for gpu in gpus:
            if gpu.serial:  # a UUID that comes with two serials is on two cards
                shared |= {one for one in _marks(gpu) if serial_of.setdefault(one, gpu.serial) != gpu.serial}
    return shared


def _hosts(
    runs: Sequence[Sighting], nights: Sequence[date], cards: Sequence[tuple[Hashable | None, ...]]
) -> list[str]:
    """Each run's machine. One that was renamed, or has no name of its own, is known by most of its cards."""
    shared = _shared_names(runs, nights) | _names_that_changed_machine(runs)
    runs_of = gathered((one.hostname, run) for run, one in enumerate(runs))

    def was_another_node(name: str, run: int) -> bool:
        """Whether that name had other cards before this run."""
        earlier = bisect_left(runs_of[name], run)
        return earlier > 0 and cards[runs_of[name][earlier - 1]] != cards[run]

    names: list[str] = []
    latest_name: dict[str, str] = {}
    last_known: dict[str, str] = {}  # a host name, for a node whose latest runs have none
    holder: dict[Hashable, str] = {}
    stand_ins: dict[str, Sighting] = {}
    for run in reversed(range(len(runs))):
        hostname = None if runs[run].hostname in shared else runs[run].hostname
        own = [card for card in cards[run] if card]
        name = latest_name.get(hostname) if hostname else None
        if name is None:
            holders = Counter(holder[card] for card in own if card in holder)
            heirs = (other for other, count in holders.items() if 2 * count > len(own))
            name = next((other for other in heirs if not (hostname and was_another_node(other, run))), None)
        name = name or hostname or _stand_in_name(runs[run], stand_ins)
        if hostname:
            latest_name[hostname] = name
            last_known.setdefault(name, hostname)
        holder |= dict.fromkeys(own, name)
        names.append(name)
    return [last_known.get(name, name) for name in reversed(names)]


def _shared_names(runs: Sequence[Sighting], nights: Sequence[date]) -> set[str | None]:
    """The names of two machines that ran at once, or both on two nights. Once may be a change of cards."""
    of_night = gathered(((one.hostname, night), one) for one, night in zip(runs, nights, strict=True))
    shared, doubled = set(), set()
    for (hostname, _), own in of_night.items():
        if len(own) < 2 or hostname in shared:
            continue
        pairs = combinations({one.gpus: one for one in own}.values(), 2)
        gaps_s = [abs(a.started_s - b.started_s) for a, b in pairs if are_two_machines(a, b)]
        if gaps_s:
            if hostname in doubled or min(gaps_s) < AT_ONCE_S:
                shared.add(hostname)
            doubled.add(hostname)
    return shared


def _names_that_changed_machine(runs: Sequence[Sighting]) -> set[str | None]:
    """The names that passed to another machine. Only the same board shows that all cards were replaced."""
    latest: dict[str | None, dict[frozenset[str], Sighting]] = defaultdict(dict)  # by name, then by slots
    changed = set()
    for one in runs:
        earlier, slots = latest[one.hostname], frozenset(one.addresses)
        if one.hostname in changed or (slots in earlier and _are_alike(earlier[slots], one)):
            continue
        if any(are_two_machines(old, one) and not have_one_board(old, one) for old in earlier.values()):
            changed.add(one.hostname)
        known = earlier | {slots: one}
        # A run on some of the cards would make a new machine of one whose other cards have stayed.
        latest[one.hostname] = {
            key: part for key, part in known.items() if not any(_is_part(part, of) for of in known.values())
        }
    return changed


def _are_alike(first: Sighting, second: Sighting) -> bool:
    return (first.gpus, first.board) == (second.gpus, second.board)


def _is_part(part: Sighting, whole: Sighting) -> bool:
    return part.board == whole.board and set() < part.uuids < whole.uuids


def _stand_in_name(run: Sighting, taken: dict[str, Sighting]) -> str:
    """A name for a machine that has none of its own. `taken` has a later run for each name given so far."""
    mark = min((gpu.uuid for gpu in run.gpus if gpu.uuid), default=run.board.uuid)
    name = "-".join(filter(None, [run.hostname or UNNAMED, mark]))
    while are_two_machines(run, taken.setdefault(name, run)):  # that GPU has since moved to another board
        name += "-earlier"
    return name
