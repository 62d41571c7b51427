"""Checks of the generation and the width of each GPU's PCIe link."""

from collections.abc import Callable

from appliance.hardware.model import Device
from appliance.hardware.peaks import Figure, card_of
from appliance.hardware.systems import system_of
from appliance.judge.kinds import form_of, is_datacentre, is_virtual, is_virtual_function
from appliance.judge.rules.load import link_under_load
from appliance.judge.rules.readings import GpuReadings
from appliance.judge.rules.registry import Rule, Ruling
from appliance.judge.rules.remedies import SLOT

MIN_WIDTH = 8  # healthy cloud machines give x16 cards 8 lanes
MIN_DESKTOP_WIDTH = 4
AMD_HOPS = 4  # of a PCIe path: the slot's port, the card's own switch, and the GPU


def _unread_link(one: GpuReadings, ordered: int | None) -> Ruling:
    if ordered is None:
        full = one.gpu.max_pcie_generation, one.gpu.max_pcie_width
        seen_whole = any((seen.pcie_generation, seen.pcie_width) == full for _, seen in one.windows)
        return one.unread(
            "its PCIe link under load", expected=bool(one.windows) and not (seen_whole and all(full))
        )
    return one.says("INCONCLUSIVE", "its link was not read under load", None, None, ordered)


def _boards_own(gpu: Device, field: str) -> int | None:
    """The PCIe generation or width that an SXM or OAM card must have, as it has no lesser slot."""
    card = card_of(gpu)
    figure: Figure | None = getattr(card, field) if card and card.form in ("sxm", "oam") else None
    return int(figure.value) if figure and not is_virtual(gpu) else None


def _has_no_real_link(one: GpuReadings) -> bool:
    """Whether its link means nothing: a superchip's data takes another way, and a hypervisor makes one up."""
    return form_of(one.gpu) == "superchip" or is_virtual_function(one.gpu)


@Rule(
    "pcie-generation",
    "gpu",
    "load",
    SLOT,
    "cabling",
    source="the table of cards",
    spec_keys=("gpus.min_pcie_generation",),
)
def pcie_generation(one: GpuReadings) -> Ruling:
    """FAIL if, under load, an SXM or OAM card runs two generations below its own or below the board's other
    cards, or a link runs below its slot's. Any other card on an older host is a NOTE, unless its
    [known system](hardware.md#known-systems) is so.
    """
    # NVML knows what the slot allows. amdgpu does not tell.
    gpu, ordered = one.gpu, one.order.min_pcie_generation
    generation, _ = link_under_load(one.node, gpu)
    if _has_no_real_link(one) and not ordered:
        return one.says("NOT_APPLICABLE", "its PCIe link says nothing about it")
    if generation is None:
        return _unread_link(one, ordered)
    card = max(one.seen("card_pcie_generation"), default=gpu.max_pcie_generation)
    slot = gpu.max_pcie_generation if gpu.kind == "cuda" else None
    own, system = _boards_own(gpu, "pcie_generation"), system_of(one.node.machine)
    newest = max(link_under_load(one.node, other.gpu)[0] or 0 for other in one.same_model)
    least = ordered or max(slot or 0, max(own - 1, min(newest, own)) if own else 0)
    card = (system and system.pcie_generation) or max(card or 0, own or 0)
    message = f"PCIe Gen{generation} under load"
    if generation < least:
        wanted = f"where Gen{ordered} was ordered" if ordered else f"on a Gen{max(card or 0, least)} card"
        return one.says("FAIL", f"{message}, {wanted}", None, generation, least)
    if not ordered and card and generation < card:
        next_step = "Set gpus.min_pcie_generation if it matters."
        return one.says("NOTE", f"{message}, on a Gen{card} card", next_step, generation, least or None)
    return one.says("PASS" if ordered or card else "NOT_CHECKED", message, None, generation, least or None)


@Rule(
    "pcie-width",
    "gpu",
    "load",
    SLOT,
    "cabling",
    source="the table of cards; ours for PCIe cards",
    spec_keys=("gpus.min_pcie_width",),
)
def pcie_width(one: GpuReadings) -> Ruling:
    """FAIL if, under load, an SXM or OAM card runs below its own width. A server's PCIe card fails with fewer
    than 8 lanes, or fewer than the other cards, if its slot has more. A desktop's card fails with fewer than
    4. Any other PCIe card in a narrower slot is a NOTE, unless healthy machines are known to have that width.
    `bench check` judges the width at rest.
    """
    return _held_to_its_width(one, lambda each: link_under_load(one.node, each.gpu)[1], "under load")


@pcie_width.also("gpu", "no-load")
def pcie_width_now(one: GpuReadings) -> Ruling | None:
    return _held_to_its_width(one, _width_at_rest, "now") if _width_at_rest(one) else None


def _width_at_rest(one: GpuReadings) -> int | None:
    """The lanes of a GPU's link. A Radeon's say nothing at rest, as amdgpu then narrows the link."""
    if one.gpu.kind == "cuda":
        return one.last("pcie_width") if one.gpu.max_pcie_width else None
    on_bus = one.node.machine.on_bus(one.gpu)
    widths = [hop.width for hop in on_bus.pcie_path[-AMD_HOPS:] if hop.width] if on_bus else []
    return min(widths, default=None) if is_datacentre(one.gpu) else None


def _held_to_its_width(one: GpuReadings, width_of: Callable[[GpuReadings], int | None], when: str) -> Ruling:
    ordered, width, card = one.order.min_pcie_width, width_of(one), card_of(one.gpu)
    if _has_no_real_link(one) and not ordered:
        return one.says("NOT_APPLICABLE", "its PCIe link says nothing about it")
    if width is None:
        return _unread_link(one, ordered)
    own = _boards_own(one.gpu, "pcie_width")
    full = own or one.gpu.max_pcie_width
    widest = max(width_of(other) or 0 for other in one.same_model)
    least = ordered or own or _least_in_a_slot(one, widest)
    message = f"PCIe x{width} {when}"
    if width < least and ordered:
        return one.says("FAIL", f"{message}, where x{ordered} was ordered", None, width, least)
    if width < least:
        wanted = f"others have x{widest}" if widest > width else f"the card has x{full}"
        return one.says("FAIL", f"{message}, where {wanted}", None, width, least)
    is_usual = card and card.pcie_width and width >= card.pcie_width.value
    if not ordered and full and width < full and not is_usual:
        next_step = "Set gpus.min_pcie_width if it matters."
        return one.says("NOTE", f"{message}, on a x{full} card", next_step, width, least)
    return one.says("PASS" if ordered or full else "NOT_CHECKED", message, None, width, least or None)


def _least_in_a_slot(one: GpuReadings, widest: int) -> int:
    """The fewest lanes that a card may have. A server's slots are taken to be alike, and a desktop's not."""
    full = one.gpu.max_pcie_width or 0
    least = max(min(MIN_WIDTH, full), widest) if is_datacentre(one.gpu) else min(MIN_DESKTOP_WIDTH, full)
    on_bus = one.node.machine.on_bus(one.gpu)
    return min(least, (on_bus and on_bus.slot_width) or least)
