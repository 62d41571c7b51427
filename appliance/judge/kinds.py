"""What a GPU's kind says that it should have."""

import re
from collections.abc import Sequence

from appliance.hardware.model import Device, Machine
from appliance.hardware.pci import LANE_GBIT_S
from appliance.hardware.peaks import card_of, whole_card

DESKTOP = re.compile(r"\b(GeForce|TITAN|Quadro|RTX|Radeon|GB10|T[46]00|T1000|DGX Display)\b")
BOARD_GPUS = 8
FULL_MESH_LINKS = 12  # a V100 has 6, and reaches some of its peers only through PCIe
DISPLAY_CARD_MIB = 8192  # at most
INSTINCT = ("gfx908", "gfx90a", "gfx94", "gfx95")


def is_datacentre(gpu: Device) -> bool:
    """Whether it is a datacentre card, which must show its ECC counters. An unknown card counts as one."""
    if card := card_of(gpu):
        return card.datacentre
    if gpu.kind == "rocm" and gpu.architecture:
        return gpu.architecture.startswith(INSTINCT)
    return not DESKTOP.search(gpu.model or "")


def usual_power_limit_w(gpu: Device, default_w: float) -> float:
    """The least power limit that a sound card has: its default, unless its model is usually set lower."""
    card = card_of(gpu)
    return min(default_w, card.usual_power_w.value) if card and card.usual_power_w else default_w


def is_for_the_screen(gpu: Device, gpus: Sequence[Device]) -> bool:
    """Whether it is a small desktop card beside datacentre cards, as in a DGX Station."""
    is_small = not is_datacentre(gpu) and (gpu.memory_mib or 0) <= DISPLAY_CARD_MIB
    return is_small and any(map(is_datacentre, gpus))


def form_of(gpu: Device) -> str | None:
    card = card_of(gpu)
    return card.form if card else None


def is_in_a_slot(gpu: Device) -> bool:
    """Whether a person can pull it out and move it."""
    return form_of(gpu) == "pcie" or not is_datacentre(gpu)


def is_virtual_function(gpu: Device) -> bool:
    card = card_of(gpu)
    return bool(card and card.virtual)


def is_virtual(gpu: Device) -> bool:
    """Whether it is a slice or a virtual function, which sees only some of its card's sensors and links."""
    return gpu.partition is not None or is_virtual_function(gpu)


def is_fully_monitored(gpu: Device) -> bool:
    """Whether the driver always has its counters and sensors, so that their absence is a gap."""
    return gpu.kind != "cpu" and is_datacentre(gpu) and not is_virtual(gpu)


def board_links(gpu: Device) -> int | None:
    """The NVLinks or xGMI links that it has on a full board."""
    card = whole_card(gpu)
    return int(card.links.value) if card and card.links and not card.virtual else None


def pcie_gb_s(generation: int | None, width: int | None) -> float | None:
    """What a link carries each way, after line encoding."""
    return LANE_GBIT_S[generation] * width / 8 if generation in LANE_GBIT_S and width else None


def path_kind(machine: Machine, first: Device, second: Device) -> tuple[str, int] | None:
    """What joins two GPUs, with the number of links if they have any. None if that was not recorded."""
    one, other = machine.on_bus(first), machine.on_bus(second)
    if first.linked_to and (links := first.linked_to.count(second.pci_address or "")):
        return "link", links
    if not (one and other and one.bridges and other.bridges):
        return None
    if one.bridges[:2] == other.bridges[:2]:
        return "switch", 0
    if one.bridges[0] == other.bridges[0]:
        return "root complex", 0
    if one.numa_node is None or other.numa_node is None:
        return None
    return ("socket" if one.numa_node == other.numa_node else "sockets"), 0
