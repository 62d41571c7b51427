"""Checks of what each GPU reported under load."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from appliance.hardware.model import Device, Telemetry
from appliance.hardware.peaks import Figure, card_of
from appliance.judge import standard
from appliance.judge.evidence import NodeEvidence
from appliance.judge.kinds import is_datacentre, is_virtual
from appliance.judge.model import Check, check
from appliance.judge.rules.causes import HEAT, VERY_LOW_CLOCK, cause_of
from appliance.judge.rules.readings import (
    REACH_THE_DRIVER,
    UNREAD,
    GpuChecks,
    GpuReadings,
    gpu_readings,
    keyed,
)
from appliance.judge.rules.table import COOLING
from appliance.judge.spec.model import Spec
from appliance.words import some

LOADED_PCT = 50  # utilization below which a card may step its link and its clock down
# These never pass by chance. They are read at rest too, and timers catch what falls between two readings.
HARDWARE_REASONS = ("hw_thermal", "power_brake")
MIN_WIDTH = 8  # healthy cloud machines give x16 cards 8 lanes
MIN_DESKTOP_WIDTH = 4
AT_THE_LIMIT = 0.8  # of the power limit, as a mean over a row
READING_EVERY_S = 3.0  # at the least
UNDER_LOAD = GpuChecks()


def load_checks(node: NodeEvidence, spec: Spec) -> Iterator[Check]:
    gpus = [] if node.on_cpu else node.devices
    yield from (_telemetry(node, gpu) for gpu in gpus)
    yield from UNDER_LOAD.run(node, spec)
    yield from (_clock(node, gpu) for gpu in gpus)


def slowdown_now_checks(node: NodeEvidence, spec: Spec) -> Iterator[Check]:
    for one in gpu_readings(node, spec):
        if reasons := [reason for reason in one.last("slowdown_reasons") or () if reason in HARDWARE_REASONS]:
            yield _slowed(one, reasons, "now")


def link_under_load(node: NodeEvidence, gpu: Device) -> tuple[int | None, int | None]:
    """The PCIe generation and width."""
    return _link(gpu, node.windows(gpu))


def _link(gpu: Device, windows: Sequence[tuple[str, Telemetry]]) -> tuple[int | None, int | None]:
    """The best in any loaded row, unless the stress rows saw worse: a link can degrade as the card warms.

    amdgpu may step down a link that a busy card does not use, so there the best stands.
    """
    loaded = [(name, seen) for name, seen in windows if _is_loaded(seen) or gpu.kind == "rocm"]
    steady = [(name, seen) for name, seen in loaded if not standard.is_pulsed(name)]
    late = [seen for name, seen in steady if standard.tagged(name, "stress") and gpu.kind == "cuda"]

    def best(field: str) -> int | None:
        values = [getattr(seen, field) for seen in late if getattr(seen, field)]
        return (
            min(values)
            if values
            else max((getattr(seen, field) or 0 for _, seen in loaded), default=0) or None
        )

    return best("pcie_generation"), best("pcie_width")


def _is_loaded(seen: Telemetry) -> bool:
    return seen.mean_utilization_pct is None or seen.mean_utilization_pct >= LOADED_PCT


def _telemetry(node: NodeEvidence, gpu: Device) -> Check:
    """A fault that shows only under load is missed in a row that has no reading."""

    def is_read(seen: Telemetry | None) -> bool:
        values = (seen.mean_clock_mhz, seen.max_temperature_c) if seen else ()
        return bool(seen and seen.readings) and (is_virtual(gpu) or None not in values)

    rows = [evidence.row for evidence in node.rows.values() if not evidence.row.on_storage]
    own = [(row, w) for row in rows for w in node.workers(row, gpu) if w.status == "ok"]
    blind = [
        row.name for row, w in own if (w.measured_s or 0) >= READING_EVERY_S and not is_read(w.telemetry)
    ]
    if own and not any(is_read(worker.telemetry) for _, worker in own):
        return check(
            "telemetry",
            "INCONCLUSIVE",
            "no clock or temperature was read in any row",
            REACH_THE_DRIVER,
            on=gpu,
        )
    if blind:
        message = f"no clock or temperature was read in {some(list(dict.fromkeys(blind)))}"
        return check("telemetry", "INCONCLUSIVE", message, REACH_THE_DRIVER, on=gpu)
    return check(
        "telemetry", "PASS" if own else "NOT_APPLICABLE", "it was read in every row that it ran", on=gpu
    )


def _clock(node: NodeEvidence, gpu: Device) -> Check:
    """Copies, launches, collectives and rests leave the cores idle, so a card may lower its clock there."""
    clocks = [
        (seen.mean_clock_mhz, row, seen)
        for row in node.attempts()
        if not (standard.is_toy(row) or standard.is_host_bound(row) or row.is_pulsed)
        and not standard.tagged(row.name, "communication")
        for worker in node.workers(row, gpu)
        if (seen := worker.telemetry)
        and seen.mean_clock_mhz
        and seen.mean_utilization_pct
        and _is_loaded(seen)
    ]
    if not clocks or not gpu.max_clock_mhz:
        return check("clock", "NOT_CHECKED", "its clock under load, or its maximum, is not known", on=gpu)
    least = VERY_LOW_CLOCK * gpu.max_clock_mhz
    if low := [one for one in clocks if one[0] < least and not _at_power_limit(gpu, one[2])]:
        clock, row, _ = min(low, key=lambda one: one[0])
        message = f"its clock was {clock:.0f} MHz in {row.name}, of {gpu.max_clock_mhz} at most"
        cause = cause_of(node, row, gpu)
        action = cause.action if cause else None
        next_step = COOLING if action == "cooling" else None
        return check(
            "clock",
            "FAIL",
            message,
            next_step,
            on=gpu,
            row=row.name,
            measured=clock,
            limit=least,
            action=action,
        )
    return check("clock", "PASS", "its clock held up under load", on=gpu)


def _at_power_limit(gpu: Device, seen: Telemetry) -> bool:
    if seen.mean_power_w and gpu.power_limit_w:
        return seen.mean_power_w >= AT_THE_LIMIT * gpu.power_limit_w
    return "sw_power_cap" in (seen.throttle_reasons or ())


@UNDER_LOAD.add
def _slowdown(one: GpuReadings) -> Check:
    rows = defaultdict(list)
    for name, seen in one.windows:
        for reason in seen.slowdown_reasons:
            rows[reason].append(name)
    timed = [reason for reason in HARDWARE_REASONS if one.rise(keyed("slowdown_s", reason))]
    if reasons := sorted({*rows, *timed}):
        names = list(dict.fromkeys(name for each in rows.values() for name in each))
        if reasons == ["hw_slowdown"] and all(map(standard.is_pulsed, names)):
            message = f"hw_slowdown in {some(names)} alone, which the driver may report when a clock changes"
            return one.says("slowdown", "NOTE", message, None, "hw_slowdown")
        return _slowed(one, reasons, f"in {some(names)}" if names else "between two readings")
    unread = [name for name, seen in one.windows if seen.throttle_reasons is None]
    if len(unread) == len(one.windows) or any(standard.tagged(name, "stress") for name in unread):
        return one.unread("slowdown", "its reasons for slowing down", expected=one.gpu.kind == "cuda")
    return one.says("slowdown", "PASS", "no thermal or hardware slowdown")


def _slowed(one: GpuReadings, reasons: list[str], when: str) -> Check:
    listed, card = ", ".join(reasons), card_of(one.gpu)
    message = f"slowed down by {listed} {when}"
    if card and card.tolerated and set(reasons) <= set(card.tolerated[0]):
        return one.says("slowdown", "NOTE", f"{message}, which this model does when healthy", None, listed)
    if set(reasons) & set(HEAT):
        hottest_c = max((seen.max_temperature_c or 0 for _, seen in one.windows), default=0)
        return one.says(
            "slowdown",
            "FAIL",
            f"{message}, at up to {hottest_c:g} °C" if hottest_c else message,
            COOLING,
            listed,
        )
    if "power_brake" in reasons:
        return one.says("slowdown", "FAIL", message, "Check the power supply.", listed, action="power")
    return one.says("slowdown", "FAIL", message, None, listed)


def _unread_link(one: GpuReadings, name: str, ordered: int | None) -> Check:
    if ordered is None:
        full = one.gpu.max_pcie_generation, one.gpu.max_pcie_width
        seen_whole = any((seen.pcie_generation, seen.pcie_width) == full for _, seen in one.windows)
        return one.unread(
            name, "its PCIe link under load", expected=bool(one.windows) and not (seen_whole and all(full))
        )
    return one.says(name, "INCONCLUSIVE", "its link was not read under load", None, None, ordered)


def _boards_own(gpu: Device, field: str) -> int | None:
    """An SXM or OAM card has no lesser slot."""
    card = card_of(gpu)
    figure: Figure | None = getattr(card, field) if card and card.form in ("sxm", "oam") else None
    return int(figure.value) if figure and not is_virtual(gpu) else None


def _has_no_real_link(one: GpuReadings) -> bool:
    """A superchip's data takes another way, and a virtual function shows what its hypervisor makes up."""
    card = card_of(one.gpu)
    return bool(card and (card.form == "superchip" or card.virtual))


@UNDER_LOAD.add
def _generation(one: GpuReadings) -> Check:
    """NVML knows what the slot allows. amdgpu does not tell."""
    name, gpu, ordered = "pcie-generation", one.gpu, one.order.min_pcie_generation
    generation, _ = _link(gpu, one.windows)
    if _has_no_real_link(one) and not ordered:
        return one.says(name, "NOT_APPLICABLE", "its PCIe link says nothing about it")
    if generation is None:
        return _unread_link(one, name, ordered)
    card = max(one.seen("card_pcie_generation"), default=gpu.max_pcie_generation)
    slot = gpu.max_pcie_generation if gpu.kind == "cuda" else None
    least = ordered or max(slot or 0, _boards_own(gpu, "pcie_generation") or 0)
    message = f"PCIe Gen{generation} under load"
    if generation < least:
        wanted = f"where Gen{ordered} was ordered" if ordered else f"on a Gen{max(card or 0, least)} card"
        return one.says(name, "FAIL", f"{message}, {wanted}", None, generation, least)
    if not ordered and card and generation < card:
        next_step = "Set gpus.min_pcie_generation if it matters."
        return one.says(name, "NOTE", f"{message}, on a Gen{card} card", next_step, generation, least or None)
    return one.says(
        name, "PASS" if ordered or card else "NOT_CHECKED", message, None, generation, least or None
    )


@UNDER_LOAD.add
def _width(one: GpuReadings) -> Check:
    name, ordered = "pcie-width", one.order.min_pcie_width
    _, width = _link(one.gpu, one.windows)
    if _has_no_real_link(one) and not ordered:
        return one.says(name, "NOT_APPLICABLE", "its PCIe link says nothing about it")
    if width is None:
        return _unread_link(one, name, ordered)
    own = _boards_own(one.gpu, "pcie_width")
    full = own or one.gpu.max_pcie_width
    widest = max(_link(other.gpu, other.windows)[1] or 0 for other in one.same_model)
    least = ordered or own or _least_in_a_slot(one, widest)
    message = f"PCIe x{width} under load"
    if width < least and ordered:
        return one.says(name, "FAIL", f"{message}, where x{ordered} was ordered", None, width, least)
    if width < least:
        wanted = f"others have x{widest}" if widest > width else f"the card has x{full}"
        return one.says(name, "FAIL", f"{message}, where {wanted}", None, width, least)
    if not ordered and full and width < full:
        next_step = "Set gpus.min_pcie_width if it matters."
        return one.says(name, "NOTE", f"{message}, on a x{full} card", next_step, width, least)
    return one.says(name, "PASS" if ordered or full else "NOT_CHECKED", message, None, width, least or None)


def _least_in_a_slot(one: GpuReadings, widest: int) -> int:
    """A desktop's slots differ from each other. A server's are taken to be alike, unless the bus says not."""
    full = one.gpu.max_pcie_width or 0
    least = max(min(MIN_WIDTH, full), widest) if is_datacentre(one.gpu) else min(MIN_DESKTOP_WIDTH, full)
    slot = next((gpu.slot_width for gpu in one.bus if gpu.address == one.gpu.pci_address), None)
    return min(least, slot or least)


@UNDER_LOAD.add
def _temperature(one: GpuReadings) -> Check | None:
    if (limit_c := one.order.max_temperature_c) is None:
        return None
    known = [
        (seen.max_temperature_c, name) for name, seen in one.windows if seen.max_temperature_c is not None
    ]
    if not known:
        return one.says("gpus.max_temperature_c", "INCONCLUSIVE", UNREAD, None, None, limit_c)
    hottest_c, name = max(known)
    hot = hottest_c > limit_c
    message = f"{hottest_c:g} °C {f'in {name}' if hot else 'at most'}, where {limit_c:g} °C is allowed"
    return one.says("gpus.max_temperature_c", "FAIL" if hot else "PASS", message, None, hottest_c, limit_c)
