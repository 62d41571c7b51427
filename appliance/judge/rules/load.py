"""Checks of what each GPU reported under load."""

from collections import defaultdict

from appliance.hardware.model import Device, Telemetry
from appliance.hardware.peaks import Figure, card_of
from appliance.judge import standard
from appliance.judge.evidence import NodeEvidence
from appliance.judge.kinds import is_datacentre, is_virtual
from appliance.judge.rules.causes import HEAT
from appliance.judge.rules.readings import UNREAD, GpuReadings
from appliance.judge.rules.registry import DCGM, OURS, SPEC, RetestPlan, Rule, Ruling
from appliance.judge.rules.remedies import COOLING, REACH_THE_DRIVER, SLOT
from appliance.judge.spec.model import Spec
from appliance.words import some

LOADED_PCT = 50  # utilization below which a card may step its link and its clock down
# These never pass by chance. They are read at rest too, and timers catch what falls between two readings.
HARDWARE_REASONS = ("hw_thermal", "power_brake")
MIN_WIDTH = 8  # healthy cloud machines give x16 cards 8 lanes
MIN_DESKTOP_WIDTH = 4
READING_EVERY_S = 3.0  # at the least


def link_under_load(node: NodeEvidence, gpu: Device) -> tuple[int | None, int | None]:
    """The PCIe generation and width of a GPU's link under load.

    It is the best in any loaded row, unless the stress rows saw worse: a link can degrade as the card warms.
    amdgpu may step down a link that a busy card does not use, so there the best stands.
    """
    loaded = [(name, seen) for name, seen in node.windows(gpu) if is_loaded(seen) or gpu.kind == "rocm"]
    steady = [(name, seen) for name, seen in loaded if not standard.is_pulsed(name)]
    late = [seen for name, seen in steady if standard.tagged(name, "stress") and gpu.kind == "cuda"]

    def best(field: str) -> int | None:
        values = [getattr(seen, field) for seen in late if getattr(seen, field)]
        highest = max((getattr(seen, field) or 0 for _, seen in loaded), default=0)
        return min(values, default=highest or None)

    return best("pcie_generation"), best("pcie_width")


def is_loaded(seen: Telemetry) -> bool:
    return seen.mean_utilization_pct is None or seen.mean_utilization_pct >= LOADED_PCT


@Rule("telemetry", "node", "load", source=OURS, component="run")
def telemetry(node: NodeEvidence, spec: Spec) -> list[Ruling]:
    """INCONCLUSIVE if a GPU gave no reading during a row of 3 s or more."""
    return [_telemetry(node, gpu) for gpu in node.machine.gpus if not node.on_cpu]


def _telemetry(node: NodeEvidence, gpu: Device) -> Ruling:
    """The ruling on one GPU's readings. A fault under load is missed in a row that has none."""

    def is_read(seen: Telemetry | None) -> bool:
        values = (seen.mean_clock_mhz, seen.max_temperature_c) if seen else ()
        return bool(seen and seen.readings) and (is_virtual(gpu) or None not in values)

    rows = [evidence.row for evidence in node.rows.values() if not evidence.row.on_storage]
    own = [(row, w) for row in rows for w in node.workers(row, gpu) if w.status == "ok"]
    blind = [
        row.name for row, w in own if (w.measured_s or 0) >= READING_EVERY_S and not is_read(w.telemetry)
    ]
    if own and not any(is_read(worker.telemetry) for _, worker in own):
        return Ruling("INCONCLUSIVE", "no clock or temperature was read in any row", REACH_THE_DRIVER, on=gpu)
    if blind:
        message = f"no clock or temperature was read in {some(list(dict.fromkeys(blind)))}"
        return Ruling("INCONCLUSIVE", message, REACH_THE_DRIVER, on=gpu)
    return Ruling("PASS" if own else "NOT_APPLICABLE", "it was read in every row that it ran", on=gpu)


@Rule(
    "slowdown",
    "gpu",
    "load",
    "Check the cooling and the power supply.",
    "cooling",
    source=DCGM,
    retest=RetestPlan("burn", lambda run, index: run.slowed_in.get(index, [])),
)
def slowdown(one: GpuReadings) -> Ruling:
    """FAIL if a GPU reported thermal slowdown, hardware slowdown or the power brake. The ordinary power cap
    is not a fault. Only a NOTE on a T4 or a Quadro RTX 6000 or 8000. Hardware slowdown that shows only in
    `burn-pulse` is a NOTE too.
    """
    rows = defaultdict(list)
    for name, seen in one.windows:
        for reason in seen.slowdown_reasons:
            rows[reason].append(name)
    timed = [reason for reason in HARDWARE_REASONS if one.rise("slowdown_s", reason)]
    if reasons := sorted({*rows, *timed}):
        names = list(dict.fromkeys(name for each in rows.values() for name in each))
        if reasons == ["hw_slowdown"] and all(map(standard.is_pulsed, names)):
            message = f"hw_slowdown in {some(names)} alone, which the driver may report when a clock changes"
            return one.says("NOTE", message, None, "hw_slowdown")
        return _slowed(one, reasons, f"in {some(names)}" if names else "between two readings")
    unread = [name for name, seen in one.windows if seen.throttle_reasons is None]
    if len(unread) == len(one.windows) or any(standard.tagged(name, "stress") for name in unread):
        return one.unread("its reasons for slowing down", expected=one.gpu.kind == "cuda")
    return one.says("PASS", "no thermal or hardware slowdown")


@slowdown.also("gpu", "no-load")
def slowdown_now(one: GpuReadings) -> Ruling | None:
    reasons = [reason for reason in one.last("slowdown_reasons") or () if reason in HARDWARE_REASONS]
    return _slowed(one, reasons, "now") if reasons else None


def _slowed(one: GpuReadings, reasons: list[str], when: str) -> Ruling:
    listed, card = ", ".join(reasons), card_of(one.gpu)
    message = f"slowed down by {listed} {when}"
    if card and card.tolerated and set(reasons) <= set(card.tolerated[0]):
        return one.says("NOTE", f"{message}, which this model does when healthy", None, listed)
    if set(reasons) & set(HEAT):
        hottest_c = max((seen.max_temperature_c or 0 for _, seen in one.windows), default=0)
        return one.says(
            "FAIL", f"{message}, at up to {hottest_c:g} °C" if hottest_c else message, COOLING, listed
        )
    if "power_brake" in reasons:
        return one.says("FAIL", message, "Check the power supply.", listed, action="power")
    return one.says("FAIL", message, None, listed)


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
    card = card_of(one.gpu)
    return bool(card and (card.form == "superchip" or card.virtual))


@Rule("pcie-generation", "gpu", "load", SLOT, "cabling", source="the table of cards")
def pcie_generation(one: GpuReadings) -> Ruling:
    """FAIL if, under load, an SXM or OAM card runs below its own PCIe generation, or a link runs below its
    slot's. A PCIe card in an older slot is a NOTE.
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
    least = ordered or max(slot or 0, _boards_own(gpu, "pcie_generation") or 0)
    message = f"PCIe Gen{generation} under load"
    if generation < least:
        wanted = f"where Gen{ordered} was ordered" if ordered else f"on a Gen{max(card or 0, least)} card"
        return one.says("FAIL", f"{message}, {wanted}", None, generation, least)
    if not ordered and card and generation < card:
        next_step = "Set gpus.min_pcie_generation if it matters."
        return one.says("NOTE", f"{message}, on a Gen{card} card", next_step, generation, least or None)
    return one.says("PASS" if ordered or card else "NOT_CHECKED", message, None, generation, least or None)


@Rule("pcie-width", "gpu", "load", SLOT, "cabling", source="the table of cards; ours for PCIe cards")
def pcie_width(one: GpuReadings) -> Ruling:
    """FAIL if, under load, an SXM or OAM card runs below its own width. A server's PCIe card fails with fewer
    than 8 lanes, or fewer than the other cards, if its slot has more. A desktop's card fails with fewer than
    4. Any other PCIe card in a narrower slot is a NOTE.
    """
    ordered = one.order.min_pcie_width
    _, width = link_under_load(one.node, one.gpu)
    if _has_no_real_link(one) and not ordered:
        return one.says("NOT_APPLICABLE", "its PCIe link says nothing about it")
    if width is None:
        return _unread_link(one, ordered)
    own = _boards_own(one.gpu, "pcie_width")
    full = own or one.gpu.max_pcie_width
    widest = max(link_under_load(one.node, other.gpu)[1] or 0 for other in one.same_model)
    least = ordered or own or _least_in_a_slot(one, widest)
    message = f"PCIe x{width} under load"
    if width < least and ordered:
        return one.says("FAIL", f"{message}, where x{ordered} was ordered", None, width, least)
    if width < least:
        wanted = f"others have x{widest}" if widest > width else f"the card has x{full}"
        return one.says("FAIL", f"{message}, where {wanted}", None, width, least)
    if not ordered and full and width < full:
        next_step = "Set gpus.min_pcie_width if it matters."
        return one.says("NOTE", f"{message}, on a x{full} card", next_step, width, least)
    return one.says("PASS" if ordered or full else "NOT_CHECKED", message, None, width, least or None)


def _least_in_a_slot(one: GpuReadings, widest: int) -> int:
    """The fewest lanes that a card may have. A server's slots are taken to be alike, and a desktop's not."""
    full = one.gpu.max_pcie_width or 0
    least = max(min(MIN_WIDTH, full), widest) if is_datacentre(one.gpu) else min(MIN_DESKTOP_WIDTH, full)
    bus = one.node.machine.bus_gpus or ()
    slot = next((gpu.slot_width for gpu in bus if gpu.address == one.gpu.pci_address), None)
    return min(least, slot or least)


@Rule(
    "gpus.max_temperature_c",
    "gpu",
    "load",
    COOLING,
    "cooling",
    source=SPEC,
    retest=RetestPlan("burn", lambda run, index: run.hottest_in.get(index, [])),
)
def temperature(one: GpuReadings) -> Ruling | None:
    """FAIL if a GPU was hotter than the spec allows in any row."""
    if (limit_c := one.order.max_temperature_c) is None:
        return None
    known = [
        (seen.max_temperature_c, name) for name, seen in one.windows if seen.max_temperature_c is not None
    ]
    if not known:
        return one.says("INCONCLUSIVE", UNREAD, None, None, limit_c)
    hottest_c, name = max(known)
    hot = hottest_c > limit_c
    message = f"{hottest_c:g} °C {f'in {name}' if hot else 'at most'}, where {limit_c:g} °C is allowed"
    return one.says("FAIL" if hot else "PASS", message, None, hottest_c, limit_c)


@Rule("health", "node", "load", component="run")
def health(node: NodeEvidence, spec: Spec) -> Ruling | None:
    """NOT_APPLICABLE on the CPU, where it replaces the checks of a GPU's health."""
    return Ruling("NOT_APPLICABLE", "the CPU has no GPU's counters or telemetry") if node.on_cpu else None
