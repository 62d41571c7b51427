"""The lowest rate that healthy links should reach: to the host, and between a node's GPUs."""

from itertools import combinations

from appliance.hardware.model import Device
from appliance.hardware.peaks import Card, Figure, whole_card
from appliance.hardware.systems import system_of
from appliance.judge.evidence import NodeEvidence
from appliance.judge.identity import card_count
from appliance.judge.kinds import BOARD_GPUS, FULL_MESH_LINKS, board_links, form_of, path_kind, pcie_gb_s
from appliance.judge.rules.card_floors import (
    OF_A_LIKE_RATE,
    OF_A_MEASURED_RATE,
    OF_A_STEADY_RATE,
    OF_THE_PEAK,
    Basis,
    Floor,
    floor_at,
    measured_floor,
    siblings_of,
)
from appliance.judge.rules.load import link_under_load
from appliance.judge.rules.slot import AMD_HOPS
from appliance.judge.spec.model import Spec
from appliance.results.model import Row

OF_THE_PATH = 1 / 3  # the hosts' memory often gives less than all the links carry
OF_THE_LINKS = (0.2, 0.2)  # all-reduce has the tighter floor on the same links
SWITCH_LINK = Figure(25, "ml-network")  # GB/s each way, of the slowest NVLink that leads to a switch
OF_A_PCIE_SHARE = (0.25, 0.25)  # a collective may go through the host's memory, and between its sockets
USUAL_GPUS_ON_AN_UPLINK, MOST_GPUS_ON_AN_UPLINK = 2, 4
SUPERCHIP_PCIE = (5, 16)
SMALL_BOARD_GPUS = 4  # it has no switches, so a GPU's links are divided among its three peers


def host_copy_floor(node: NodeEvidence, gpu: Device) -> Floor | None:
    """The floor of a copy to or from the host, while all the run's GPUs copy at once."""
    link_gb_s = _own_link_gb_s(node, gpu)
    if link_gb_s is None:
        return None
    if uplinks := _uplink_shares(node, gpu):
        now, at_best = (min([link_gb_s, *shares]) for shares in uplinks)
        return Floor(
            OF_THE_PATH * now, OF_THE_PATH * at_best, now, "that it has of its PCIe path", "the peak"
        )
    cards, system = card_count(node.devices) or 1, system_of(node.machine)
    known = link_gb_s / min(cards, (system and system.gpus_on_an_uplink) or USUAL_GPUS_ON_AN_UPLINK)
    least = OF_THE_PEAK[0] * link_gb_s / min(cards, MOST_GPUS_ON_AN_UPLINK)
    what = "that it should have of a PCIe path that bench cannot see"
    return Floor(least, OF_THE_PATH * known, known, what, "the peak")


def _own_link_gb_s(node: NodeEvidence, gpu: Device) -> float | None:
    """A GPU's part of its card's link. A superchip's link to its CPU is at least as fast as PCIe."""
    link_gb_s = pcie_gb_s(*SUPERCHIP_PCIE if form_of(gpu) == "superchip" else link_under_load(node, gpu))
    slices = sum(one.pci_address == gpu.pci_address for one in node.devices) if gpu.partition else 1
    return link_gb_s / slices if link_gb_s and gpu.partition != "vgpu" else None


def _uplink_shares(node: NodeEvidence, gpu: Device) -> tuple[list[float], list[float]] | None:
    """A GPU's share of each link above its own: as trained, and at best. None if the path is hidden."""
    paths = {one.address: one.pcie_path for one in node.machine.bus_gpus or ()}
    path = paths.get(gpu.pci_address or "", ())
    if len(path) < 2 or node.machine.is_guest or form_of(gpu) == "superchip":
        return None
    now, at_best = [], []
    # Both ends of its own link are hops.
    for hop in path[: -AMD_HOPS if gpu.kind == "rocm" else -2]:
        if not (carried := pcie_gb_s(hop.generation, hop.width)):
            return None
        below = ({step.address for step in paths.get(one.pci_address or "", ())} for one in node.devices)
        users = sum(hop.address in addresses for addresses in below)
        now.append(carried / users)
        at_best.append((pcie_gb_s(hop.max_generation, hop.max_width) or carried) / users)
    return now, at_best


def collective_floor(node: NodeEvidence, row: Row, spec: Spec) -> Floor | None:
    """The floor of a collective, or of `peer-to-peer`, over the node's GPUs."""
    card = _with_its_links(node, board_card(node, spec))
    if card is None:
        card = _shared_card(node)
        is_ring = card and row.name == "all-reduce" and _has_linked_ring(node)
        return pcie_floor(card) if card and is_ring else _over_pcie(node)
    full = board_links(node.devices[0]) or 0
    fewer_agreed = spec.gpus.min_nvlinks is not None and _fewest_links(node) < full
    if card.form == "oam":
        return _over_xgmi(card, row, len(node.devices), fewer_agreed=fewer_agreed)
    floors = [pcie_floor(card), None if fewer_agreed else _over_nvlink(node, card, row)]
    return max(filter(None, floors), key=lambda floor: floor.fail)


def _with_its_links(node: NodeEvidence, card: Card | None) -> Card | None:
    """The board's card. If the table lacks its links, it gets those that the driver shows to switches."""
    links = min(((gpu.linked_to or ()).count("switch") for gpu in node.devices), default=0)
    if not links or (card and card.link_gb_s):
        return card
    carried = SWITCH_LINK._replace(value=links * SWITCH_LINK.value)
    found = {"links": SWITCH_LINK._replace(value=links), "link_gb_s": carried}
    return (card or Card(name=node.devices[0].model or "GPU")).model_copy(update=found)


def _over_pcie(node: NodeEvidence) -> Floor | None:
    links = [_own_link_gb_s(node, gpu) for gpu in node.devices]
    if len(links) < 2 or None in links:
        return None
    share = min(filter(None, links)) / max(len(links), MOST_GPUS_ON_AN_UPLINK)
    return floor_at(OF_A_PCIE_SHARE, share, "that each GPU has of the narrowest PCIe link", "the peak")


def _over_xgmi(card: Card, row: Row, count: int, *, fewer_agreed: bool) -> Floor:
    """Each pair has one link, which is no faster than PCIe, so a part of a board has only its share."""
    whole = None if fewer_agreed else measured_floor(card, row.name)
    if whole and count == BOARD_GPUS:
        return whole
    peers = 1 if row.name == "peer-to-peer" else count - 1
    if whole and count < BOARD_GPUS:
        known = whole.known * peers / (BOARD_GPUS - 1)
        what = f"that {count} GPUs have of the rate {whole.what}"
        return floor_at(OF_A_MEASURED_RATE, known, what, whole.basis)
    if card.link_gb_s and count <= BOARD_GPUS and not fewer_agreed:
        return _of_the_links(card.link_gb_s, peers / (BOARD_GPUS - 1))
    link = pcie_floor(card)
    return floor_at(OF_A_PCIE_SHARE, link.known, link.what, link.basis)


def _over_nvlink(node: NodeEvidence, card: Card, row: Row) -> Floor | None:
    count, reach = len(node.devices), _share_of_links(node, card, pairwise=row.name == "peer-to-peer")
    if not (card.link_gb_s and reach):
        return measured_floor(card, row.name) if count == BOARD_GPUS else None
    if row.name != "all-reduce" or count == 2:  # NCCL does not fill the links between two GPUs
        return _of_the_links(card.link_gb_s, reach)
    for known in (card, *siblings_of(node.devices[0])):
        rate, ring = known.achieved.get(row.name), known.all_reduce_without_nvls
        in_a_ring = ring and (row.lacks_nvls or count != BOARD_GPUS)
        if not ((rate := ring if in_a_ring else rate) and known.link_gb_s):
            continue
        what = f"known for the {known.name}{' without NVLS' * bool(in_a_ring)} ({rate.source})"
        if known is card and count == BOARD_GPUS:
            return floor_at(OF_A_STEADY_RATE, rate.value, what, "a measurement")
        expected = rate.value * reach * card.link_gb_s.value / known.link_gb_s.value
        basis: Basis = "a measurement" if known is card else "a sibling"
        return floor_at(OF_A_LIKE_RATE, expected, f"that {count} GPUs have of the rate {what}", basis)
    return _of_the_links(card.link_gb_s, reach)


def _of_the_links(all_links: Figure, share: float) -> Floor:
    what = f"that the links between these GPUs carry ({all_links.source})"
    return floor_at(OF_THE_LINKS, share * all_links.value, what, "the peak")


def _share_of_links(node: NodeEvidence, card: Card, *, pairwise: bool) -> float:
    """The least share of its NVLinks over which a GPU reaches the run's others, or any one of them."""
    count, shares = len(node.devices), []
    for gpu in node.devices:
        if gpu.linked_to is None or not card.links:
            direct = (1 if pairwise else count - 1) / (SMALL_BOARD_GPUS - 1)
            shares.append(1 if count > SMALL_BOARD_GPUS else direct)
            continue
        each = [gpu.linked_to.count(other.pci_address or "") for other in node.devices if other is not gpu]
        links = gpu.linked_to.count("switch") + (min(each) if pairwise else sum(each))
        shares.append(min(1, links / card.links.value))
    return min(shares)


def _shared_card(node: NodeEvidence) -> Card | None:
    cards = [whole_card(gpu) for gpu in node.devices]
    return cards[0] if len(cards) > 1 and all(one is cards[0] for one in cards) else None


def _fewest_links(node: NodeEvidence) -> int:
    return min(
        (snapshots[-1][1].links_up or 0 for gpu in node.devices if (snapshots := node.snapshots(gpu))),
        default=0,
    )


def board_card(node: NodeEvidence, spec: Spec) -> Card | None:
    """The card, if all the node's GPUs are of one kind that reaches every peer directly."""
    card = _shared_card(node)
    if card is None or (spec.gpus.min_nvlinks == 0 and card.form != "oam" and not _fewest_links(node)):
        return None
    if card.links is None:
        return card if card.form == "sxm" else None
    return card if card.form == "oam" or card.links.value >= FULL_MESH_LINKS else None


def _has_linked_ring(node: NodeEvidence) -> bool:
    """Whether bridges join all the cards, or they are a whole board on which some pairs have no link."""
    whole_board = len(node.devices) == BOARD_GPUS and board_links(node.devices[0]) and _fewest_links(node)
    paths = (path_kind(node.machine, *pair) for pair in combinations(node.devices, 2))
    return node.devices[0].kind == "cuda" and bool(
        whole_board or all(path and path[0] == "link" for path in paths)
    )


def pcie_floor(card: Card) -> Floor:
    """The rate of the card's PCIe link, which NVLink must beat."""
    link = (card.pcie_generation, card.pcie_width)
    generation, width = (
        int(one.value) if one else usual for one, usual in zip(link, SUPERCHIP_PCIE, strict=True)
    )
    link_gb_s = pcie_gb_s(generation, width) or 0
    return Floor(
        link_gb_s, link_gb_s, link_gb_s, f"that PCIe Gen{generation} x{width} could carry", "the peak"
    )
