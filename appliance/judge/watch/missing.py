"""GPUs that a node had on its last nights, and that its latest runs lack."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date

from appliance.hardware.model import Device
from appliance.judge.identity import pci_slot
from appliance.judge.model import Check
from appliance.judge.rules.presence import lost
from appliance.judge.rules.registry import Ruling
from appliance.judge.rules.reruns import replaced
from appliance.judge.watch.timeline import Timeline
from appliance.words import counted, some

LAST_NIGHTS = 7  # after these, the node is taken to be meant as it is
OFF_THE_BUS = "Reboot the machine. If the GPU stays away, have it and its power supply examined."
LEFT_OUT = "Run it on every GPU, or give their number as gpus.count in a spec."

# By a card's PCI address without its function: the night's last run that had it, and its place there.
Slots = dict[str, tuple[int, int]]


def missing_gpu_checks(timeline: Timeline) -> dict[str, Check]:
    """By host. A card that was replaced, or that has since run in another slot or node, is not missing."""
    last_seen = {card: run for run, cards in enumerate(timeline.cards) for card in cards}
    found = {}
    for host, runs in timeline.by_host().items():
        nights = _last_nights(timeline, runs)
        now, most = nights[0], max(nights, key=len)
        if most is now or not now.keys() & most.keys():  # with no slot in common, it is another machine
            continue
        absent = [
            (run, place)
            for slot, (run, place) in most.items()
            if slot not in now and ((card := timeline.cards[run][place]) is None or last_seen[card] == run)
        ]
        if absent:
            found[host] = _check(timeline, absent, runs[-1])
    return found


def _last_nights(timeline: Timeline, runs: Sequence[int]) -> list[Slots]:
    """The newest first."""
    by_night: dict[date, Slots] = defaultdict(dict)
    for run in reversed(runs):
        if timeline.nights[run] not in by_night and len(by_night) > LAST_NIGHTS:
            break
        slots = by_night[timeline.nights[run]]
        for place, gpu in enumerate(timeline.records[run].gpus):
            if gpu.pci_address:
                slots.setdefault(pci_slot(gpu.pci_address), (run, place))
    return list(by_night.values())


def _check(timeline: Timeline, absent: Sequence[tuple[int, int]], last: int) -> Check:
    """Only the PCI bus tells a card that is gone from one that the run was not given."""
    run = absent[0][0]
    cards = some([_named(timeline.records[one].gpus[place]) for one, place in absent])
    bus_then, bus_now = timeline.records[run].on_bus, timeline.records[last].on_bus
    lacks = f"lacks {counted(len(absent), 'GPU')} that it had on {timeline.nights[run]}: {cards}"
    if bus_then and bus_now and len(bus_now) < len(bus_then):
        return lost.check(Ruling("FAIL", f"the node's PCI bus {lacks}", OFF_THE_BUS))
    return replaced.check(Ruling("INCONCLUSIVE", f"the node's run {lacks}", LEFT_OUT))


def _named(gpu: Device) -> str:
    return f"{gpu.pci_address} ({f'serial {gpu.serial}' if gpu.serial else gpu.uuid or gpu.label})"
