"""Checks of what each GPU reported under load."""

from appliance.groups import gathered, unique
from appliance.hardware.model import Device, Telemetry
from appliance.hardware.peaks import card_of
from appliance.judge import standard
from appliance.judge.evidence import NodeEvidence
from appliance.judge.kinds import is_datacentre, is_virtual
from appliance.judge.rules.card_floors import siblings_of
from appliance.judge.rules.causes import HEAT
from appliance.judge.rules.readings import UNREAD, GpuReadings
from appliance.judge.rules.registry import DCGM, OURS, SPEC, RetestPlan, Rule, Ruling
from appliance.judge.rules.remedies import COOLING, POWER_SUPPLY, REACH_THE_DRIVER
from appliance.judge.spec.model import Spec
from appliance.words import some

LOADED_PCT = 50  # utilization below which a card may step its link and its clock down
# These never pass by chance. Timers catch what falls between two readings.
HARDWARE_REASONS = ("hw_thermal", "power_brake")
READING_EVERY_S = 3.0  # at the least


def link_under_load(node: NodeEvidence, gpu: Device) -> tuple[int | None, int | None]:
    """The PCIe generation and width of a GPU's link under load.

    It is the best in any loaded row, unless the stress rows saw worse: a link can degrade as the card warms.
    amdgpu may step down a link that a busy card does not use, so there the best stands.
    """
    if gpu.index in node.pcie_links:
        return node.pcie_links[gpu.index]
    loaded = [(name, seen) for name, seen in node.windows(gpu) if is_loaded(seen) or gpu.kind == "rocm"]
    stressed = [
        (name, seen) for name, seen in loaded if gpu.kind == "cuda" and standard.tagged(name, "stress")
    ]
    late = [seen for name, seen in stressed if name not in node.pulsed_rows]

    def best(field: str) -> int | None:
        values = [getattr(seen, field) for seen in late if getattr(seen, field)]
        highest = max((getattr(seen, field) or 0 for _, seen in loaded), default=0)
        return min(values, default=highest or None)

    return node.pcie_links.setdefault(gpu.index, (best("pcie_generation"), best("pcie_width")))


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

    rows = [row for row in node.rows.values() if row.uses_gpu]
    own = [(row, w) for row in rows for w in node.workers(row, gpu) if w.status == "ok"]
    blind = [
        row.name for row, w in own if (w.measured_s or 0) >= READING_EVERY_S and not is_read(w.telemetry)
    ]
    if own and not any(is_read(worker.telemetry) for _, worker in own):
        return Ruling("INCONCLUSIVE", "no clock or temperature was read in any row", REACH_THE_DRIVER, on=gpu)
    if blind:
        message = f"no clock or temperature was read in {some(unique(blind))}"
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
    is not a fault, and nor is what DCGM tolerates on a T4, a V100S or a Quadro RTX 6000 or 8000. A desktop
    card at its thermal target is a NOTE. So is hardware slowdown that shows only in `burn-pulse`.
    `bench check` judges the reasons of that moment.
    """
    rows = gathered((reason, name) for name, seen in one.windows for reason in seen.slowdown_reasons)
    timed = [reason for reason in HARDWARE_REASONS if one.rise("slowdown_s", reason)]
    if reasons := sorted({*rows, *timed}):
        names = unique(name for each in rows.values() for name in each)
        if reasons == ["hw_slowdown"] and one.node.pulsed_rows.issuperset(names):
            message = f"hw_slowdown in {some(names)} alone, which the driver may report when a clock changes"
            return one.says("NOTE", message, None, "hw_slowdown")
        return _slowed(one, reasons, f"in {some(names)}" if names else "between two readings")
    ran = [row for row in one.node.attempts() if row.status != "skipped"]
    if ran and not any(row.uses_gpu for row in ran):
        return one.says("NOT_APPLICABLE", "no row used it")
    unread = [name for name, seen in one.windows if seen.throttle_reasons is None]
    if len(unread) == len(one.windows) or any(standard.tagged(name, "stress") for name in unread):
        return one.unread("its reasons for slowing down", expected=one.gpu.kind == "cuda")
    return one.says("PASS", "no thermal or hardware slowdown")


@slowdown.also("gpu", "no-load")
def slowdown_now(one: GpuReadings) -> Ruling | None:
    reasons = one.last("slowdown_reasons")
    return _slowed(one, reasons, "now") if reasons else None


def _slowed(one: GpuReadings, reasons: list[str], when: str) -> Ruling:
    listed, card = ", ".join(reasons), card_of(one.gpu)
    message = f"slowed down by {listed} {when}"
    if card and card.tolerated and set(reasons) <= set(card.tolerated[0]):
        return one.says("PASS", f"{message}, which this model does when healthy", None, listed)
    if reasons == ["sw_thermal"] and not is_datacentre(one.gpu):
        next_step = "Set gpus.max_temperature_c if it matters."
        return one.says("NOTE", f"{message}, as a desktop card does at its thermal target", next_step, listed)
    if set(reasons) & set(HEAT):
        hottest_c = max((seen.max_temperature_c or 0 for _, seen in one.windows), default=0)
        return one.says(
            "FAIL", f"{message}, at up to {hottest_c:g} °C" if hottest_c else message, COOLING, listed
        )
    if "power_brake" in reasons:
        return one.says("FAIL", message, POWER_SUPPLY, listed, action="power")
    return one.says("FAIL", message, None, listed)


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


@Rule(
    "memory-temperature",
    "gpu",
    "load",
    COOLING,
    "cooling",
    source="the driver, or the table of cards",
    is_silent_if_unread=True,
)
def memory_temperature(one: GpuReadings) -> Ruling | None:
    """FAIL if a GPU's memory was hotter than the card's own limit. Where the driver tells none, the limit is
    the table's for the card or its nearest sibling.
    """
    read = [
        (seen.max_memory_temperature_c, name) for name, seen in one.windows if seen.max_memory_temperature_c
    ]
    if not read:
        return None
    limit_c = memory_limit_c(one.gpu)
    hottest_c, name = max(read)
    message = f"its memory reached {hottest_c:g} °C in {name}"
    if limit_c is None:
        return one.says("NOT_CHECKED", f"{message}, and its limit is not known", None, hottest_c)
    message += f", where its limit is {limit_c:g} °C"
    return one.says("FAIL" if hottest_c > limit_c else "PASS", message, None, hottest_c, limit_c)


def memory_limit_c(gpu: Device) -> float | None:
    listed = (card.max_memory_c for card in (card_of(gpu), *siblings_of(gpu)) if card)
    return gpu.max_memory_temperature_c or next((figure.value for figure in listed if figure), None)


@Rule("health", "node", "load", component="run")
def health(node: NodeEvidence, spec: Spec) -> Ruling | None:
    """NOT_APPLICABLE on the CPU, where it replaces the checks of a GPU's health."""
    return Ruling("NOT_APPLICABLE", "the CPU has no GPU's counters or telemetry") if node.on_cpu else None
