"""Checks of the state and the error counters of each GPU's links: PCIe, NVLink and xGMI."""

import math

from appliance.judge.kinds import BOARD_GPUS, FULL_MESH_LINKS, board_links, form_of, is_in_a_slot, is_virtual
from appliance.judge.rules.order import at_least
from appliance.judge.rules.readings import GpuReadings
from appliance.judge.rules.registry import AMD, DCGM, OURS, RetestPlan, Rule, Ruling
from appliance.judge.rules.remedies import IN_A_SLOT, LINKS, RESEAT
from appliance.words import counted

GT_S = {1: 2.5, 2: 5, 3: 8, 4: 16, 5: 32, 6: 64}  # of one PCIe lane, by generation
REPLAYS_IN_A_TEST = 80
REPLAYS_PER_MINUTE = 0.06  # for each GT/s of each lane
MAX_LINK_CRC_PER_S = 100
FEW_LINK_REPLAYS = 100
LINK_REPLAYS_PER_MINUTE = 10


@Rule("pcie-replays", "gpu", "load", RESEAT, "cabling", source=DCGM, retest=RetestPlan("host-to-device"))
def pcie_replays(one: GpuReadings) -> Ruling:
    """FAIL if a GPU had more than 80 replays in the run, at more than 31 a minute on Gen5 x16 (16 on Gen4, 8
    on Gen3).
    """
    # Healthy cards collect some while they boot, so only the rise counts.
    rise = one.rise("pcie_replays")
    if rise is None:
        expected = one.gpu.kind == "cuda" and form_of(one.gpu) != "superchip"
        return one.unread("its PCIe replays", expected=expected)
    lane_gt_s = GT_S.get(one.gpu.max_pcie_generation or 0, max(GT_S.values()))
    per_minute = math.ceil(lane_gt_s * REPLAYS_PER_MINUTE * (one.gpu.max_pcie_width or 16))
    limit = max(REPLAYS_IN_A_TEST, math.ceil(per_minute * one.node.watched_s / 60))
    message = f"{rise:,.0f} PCIe replays during the run"
    if rise > limit:
        return one.says("FAIL", f"{message}, where {limit:,} are allowed", None, rise, limit)
    return one.says("PASS", message, None, rise, limit)


@Rule("aer", "gpu", "snapshot", RESEAT, "cabling", source=OURS, fault="event", latched=True)
def aer(one: GpuReadings) -> Ruling:
    """FAIL if a GPU, an adapter or a bridge above one had an uncorrectable PCIe error since boot. Of a bridge
    further up than the nearest, only fatal errors count. A rise in corrected errors is a NOTE.
    """
    places = {"": "", "_above": " on a bridge above it"}
    for suffix, where in places.items():
        if count := one.highest("aer", f"uncorrectable{suffix}"):
            message = f"{counted(count, 'uncorrectable PCIe error')}{where} since boot"
            return one.says("FAIL", message, None, count, 0)
    for suffix, where in places.items():
        if rise := one.rise("aer", f"corrected{suffix}"):
            message = f"{counted(rise, 'corrected PCIe error')}{where} during the run"
            return one.says("NOTE", message, RESEAT, rise, action="cabling")
    return one.says("PASS", "no PCIe error", None, 0, 0) if one.last("aer") else one.untold()


def _went_down(one: GpuReadings) -> bool:
    """Whether a link went down, within a segment or between two."""
    counts = one.seen("links_up")
    return any(later < max(counts[:place]) for place, later in enumerate(counts) if place)


def _whole_cards(one: GpuReadings) -> int:
    """How many whole cards of its model the node has, itself included. MIG turns a card's links off."""
    return sum(not is_virtual(other.gpu) for other in one.same_model)


def _rate_speaks_for_links(one: GpuReadings) -> bool:
    """Whether an all-reduce over the board tests links that the driver hides, as some clouds' do."""
    hidden = not any(other.seen("links_up") or other.last("failed_queries") for other in one.same_model)
    whole_board = _whole_cards(one) == BOARD_GPUS
    return hidden and whole_board and any(row == "all-reduce" for row, _ in one.windows)


@Rule(
    "nvlink",
    "gpu",
    "snapshot",
    LINKS,
    "cabling",
    source="DCGM, and the table of cards",
    spec_keys=("gpus.min_nvlinks",),
)
def nvlink(one: GpuReadings) -> Ruling | None:
    """FAIL if a link went down during the run. With two or more SXM cards, any link that is down fails. A
    bridged card fails if it has fewer links than the others. Only a NOTE if some links are up on a lone GPU,
    or on two GPUs without switches. A card with no bridge is a NOTE too.
    """
    up, counts = one.last("links_up"), one.seen("links_up")
    if one.gpu.kind == "cuda" and _went_down(one):
        return one.says("FAIL", "an NVLink went down during the run", None, min(counts), max(counts))
    if one.order.min_nvlinks:
        return at_least("active NVLinks", up, one.order.min_nvlinks, one.gpu)
    if one.gpu.kind != "cuda":
        return None
    is_due = one.order.min_nvlinks is None  # a spec's 0 asks for none
    full = board_links(one.gpu) if is_due else None
    if up is None:
        expected = bool(full) and _whole_cards(one) > 1 and not _rate_speaks_for_links(one)
        return one.unread("its NVLinks", expected=expected)
    if full and up < full:
        return _short_on_a_board(one, up, full)
    if not up and is_due and form_of(one.gpu) == "sxm" and _whole_cards(one) > 1 and not is_virtual(one.gpu):
        return one.says("FAIL", "none of its NVLinks is active", None, 0)
    peers = sorted(other.last("links_up") or 0 for other in one.same_model)
    usual = peers[len(peers) // 2]
    if up < usual and is_due and (up or not is_virtual(one.gpu)):
        # Bridges join cards in pairs: an odd card is left alone, and so may be half of them.
        unpaired = is_in_a_slot(one.gpu) or len(peers) % 2 == 1 or 2 * peers.count(0) >= len(peers) > 2
        message = f"{up} NVLinks are active, and {usual} on the others"
        return one.says("NOTE" if unpaired and not up else "FAIL", message, LINKS, up, usual)
    return one.says("PASS" if up else "NOT_APPLICABLE", f"{up} NVLinks are active", None, up)


def _short_on_a_board(one: GpuReadings, up: int, full: int) -> Ruling:
    """The ruling on a GPU that lacks links. A virtual machine with a part of a board lacks some."""
    message, peers = f"{up} of its {full} NVLinks are active", _whole_cards(one)
    if peers == 1 and not up:
        return one.says("NOT_APPLICABLE", "it is alone, and its NVLinks are off", None, up)
    even = all(other.last("links_up") == up for other in one.same_model)
    # Without switches, a card spreads its links over three peers or more. No board of V100s has switches.
    direct = (peers == 2 and 2 * up <= full) or (full < FULL_MESH_LINKS and peers < BOARD_GPUS)
    if peers == 1 or (direct and up and even and "switch" not in (one.gpu.linked_to or ())):
        next_step = (
            "That is normal if only some of a board's GPUs are visible. Set gpus.min_nvlinks if it matters."
        )
        return one.says("NOTE", message, next_step, up, full, action="configure")
    return one.says("FAIL", message, None, up, full)


@Rule(
    "xgmi",
    "gpu",
    "snapshot",
    "Have the vendor examine the GPU's links and its board.",
    "cabling",
    source="the table of cards",
    vendors=AMD,
)
def xgmi(one: GpuReadings) -> Ruling | None:
    """FAIL if a link is missing or narrow. A card with no bridge, beside cards that have one, is a NOTE.
    Partitions and virtual functions cannot see their links.
    """
    up, full = one.last("links_up"), board_links(one.gpu)
    if _went_down(one):
        return one.says("FAIL", "an xGMI link went down during the run")
    if narrow := one.highest("narrow_links"):
        return one.says("FAIL", f"it has {counted(narrow, 'narrow xGMI link')}", None, narrow, 0)
    if is_virtual(one.gpu):
        return one.says("NOT_APPLICABLE", "it reports no xGMI link")
    if form_of(one.gpu) != "oam":
        return _bridged(one, up)
    if up is None:
        return one.untold()
    # A container sees the links to GPUs that it was not given. A virtual machine does not.
    on_bus = sum(
        gpu.pci_id == one.gpu.pci_id and gpu.driver == "amdgpu" for gpu in one.node.machine.bus_gpus or ()
    )
    most = max(other.last("links_up") or 0 for other in one.same_model)
    least = max(most, min(max(on_bus, _whole_cards(one)), BOARD_GPUS) - 1) if full else most
    if up < least:
        return one.says("FAIL", f"{up} of its {least} xGMI links are up", None, up, least)
    return one.says("PASS", f"{counted(up, 'xGMI link')} up", None, up)


def _bridged(one: GpuReadings, up: int | None) -> Ruling:
    """The ruling on a card in a slot. A bridge joins two or four cards, each to every other."""
    counts = {other.gpu.pci_address: other.last("links_up") or 0 for other in one.same_model}
    most = max(counts.values())
    if not most:
        return one.says("NOT_APPLICABLE", "it reports no xGMI link")
    if not up:
        message = f"it has no xGMI link, and other cards have {most}"
        return one.says("NOTE", message, IN_A_SLOT[LINKS], 0, most, action="cabling")
    in_its_bridge = max((counts.get(address, 0) for address in one.gpu.linked_to or ()), default=0)
    if up < in_its_bridge:
        return one.says("FAIL", f"{up} of its {in_its_bridge} xGMI links are up", LINKS, up, in_its_bridge)
    return one.says("PASS", f"{counted(up, 'xGMI link')} up", None, up)


@Rule(
    "link-errors",
    "gpu",
    "snapshot",
    LINKS,
    "cabling",
    source="DCGM; the replays are ours",
    retest=RetestPlan("all-reduce"),
)
def link_errors(one: GpuReadings) -> Ruling:
    """FAIL if, during the run, the links between GPUs had an uncorrected error, or 100 CRC errors a second.
    They also fail with more than 100 replays, at more than 10 a minute. Fewer errors are a NOTE. So are
    errors from before the run.
    """
    where = "on its links to other GPUs"
    fatal, replays, crc, corrected = (
        one.rise("link_errors", kind) for kind in ("fatal", "replay", "crc", "corrected")
    )
    most_crc = MAX_LINK_CRC_PER_S * max(one.node.watched_s, 1)
    most_replays = max(FEW_LINK_REPLAYS, math.ceil(LINK_REPLAYS_PER_MINUTE * one.node.watched_s / 60))
    if fatal:
        return one.says("FAIL", f"{counted(fatal, 'uncorrected error')} {where}", None, fatal, 0)
    if crc and crc > most_crc:
        return one.says("FAIL", f"{counted(crc, 'CRC error')} {where}", None, crc, most_crc)
    if replays and replays > most_replays:
        return one.says("FAIL", f"{counted(replays, 'replay')} {where}", None, replays, most_replays)
    if count := (replays or 0) + (crc or 0) + (corrected or 0):
        message = f"{counted(count, 'corrected error')} {where}"
        return one.says("NOTE", message, "See whether a longer run adds more.", count, action="rerun")
    if earlier := one.highest("link_errors", "fatal"):
        message = f"{counted(earlier, 'uncorrected error')} {where} since the driver was loaded"
        return one.says("NOTE", message, "See whether a run adds more.", earlier, action="rerun")
    if fatal is None:
        return one.says("NOT_CHECKED", "it has no counters for links to other GPUs")
    return one.says("PASS", f"no error {where}", None, 0, 0)
