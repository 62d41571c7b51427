"""GPUs that a machine had on its last nights, and that its latest runs lack."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from datetime import date

from appliance.hardware.model import Device
from appliance.judge.history.timeline import Timeline
from appliance.judge.identity import pci_slot
from appliance.judge.model import Check
from appliance.judge.rules.presence import lost
from appliance.judge.rules.registry import Ruling
from appliance.judge.rules.reruns import replaced
from appliance.words import counted, some

LAST_NIGHTS = 7  # after these, the node is taken to be meant as it is
OFF_THE_BUS = "Reboot the machine. If the GPU stays away, have it and its power supply examined."
LEFT_OUT = "Run it on every GPU, or give their number as gpus.count in a spec."

# By a card's PCI address without its function: the night's last run that had it, and its place there.
Slots = dict[str, tuple[int, int]]


class MissingGpus:
    """A card that was replaced, or that has since run in another slot or node, is not missing."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._last_move: dict[Hashable, tuple[int, object]] = {}  # by card: the run, and where it went
        for run, (record, cards) in enumerate(zip(timeline.records, timeline.cards, strict=True)):
            for gpu, card in zip(record.gpus, cards, strict=True):
                where = timeline.hosts[run], gpu.pci_address
                if card and self._last_move.get(card, (0, None))[1] != where:
                    self._last_move[card] = run, where

    def off_the_bus(self, last: int) -> Check | None:
        """Only the PCI bus tells a card that is gone from one that the run was not given."""
        records, now = self._timeline.records, self._timeline.records[last].on_bus
        for slots in self._last_nights(last) if now else ():
            then = max((records[run].on_bus or () for run, _ in slots.values()), key=len, default=())
            if now and len(now) < len(then) and (absent := list(self._absent(slots, now))):
                return lost.check(Ruling("FAIL", f"the node's PCI bus {self._lacks(absent)}", OFF_THE_BUS))
        return None

    def left_out(self, standing: Sequence[int]) -> Check | None:
        """The check on a machine whose `standing` runs have fewer GPUs than it had, or than it still has."""
        records, last = self._timeline.records, max(standing)
        now = [gpu.pci_address or gpu.uuid or "" for run in standing for gpu in records[run].gpus]
        for slots in self._last_nights(last):
            absent = list(self._absent(slots, now))
            if len(slots) <= len(set(map(_slot, now))):
                on_bus = records[last].on_bus or ()
                absent = [
                    (run, place) for run, place in absent if records[run].gpus[place].pci_address in on_bus
                ]
            if absent:
                return replaced.check(
                    Ruling("INCONCLUSIVE", f"the node's run {self._lacks(absent)}", LEFT_OUT)
                )
        return None

    def _last_nights(self, last: int) -> list[Slots]:
        """The slots of that run's machine up to that run, with the newest night first."""
        timeline = self._timeline
        by_night: dict[date, Slots] = defaultdict(dict)
        for run in (run for run in reversed(timeline.by_host[timeline.hosts[last]]) if run <= last):
            if timeline.nights[run] not in by_night and len(by_night) > LAST_NIGHTS:
                break
            slots = by_night[timeline.nights[run]]
            for place, gpu in enumerate(timeline.records[run].gpus):
                if mark := gpu.pci_address or gpu.uuid:
                    slots.setdefault(_slot(mark), (run, place))
        return list(by_night.values())

    def _absent(self, slots: Slots, addresses: Sequence[str]) -> Iterator[tuple[int, int]]:
        now = set(map(_slot, addresses))
        for slot, (run, place) in slots.items():
            if slot not in now and self._last_move.get(self._timeline.cards[run][place], (0,))[0] <= run:
                yield run, place

    def _lacks(self, absent: Sequence[tuple[int, int]]) -> str:
        cards = some([_named(self._timeline.records[run].gpus[place]) for run, place in absent])
        night = self._timeline.nights[absent[0][0]]
        return f"lacks {counted(len(absent), 'GPU')} that it had on {night}: {cards}"


def _slot(mark: str) -> str:
    return pci_slot(mark) or mark


def _named(gpu: Device) -> str:
    return (
        f"{gpu.pci_address or gpu.label} ({f'serial {gpu.serial}' if gpu.serial else gpu.uuid or gpu.label})"
    )
