"""Checks of each GPU's clock."""

from appliance.hardware.model import Device, Telemetry
from appliance.judge import standard
from appliance.judge.rules.causes import VERY_LOW_CLOCK, cause_of, is_locked
from appliance.judge.rules.load import is_loaded
from appliance.judge.rules.readings import GpuReadings
from appliance.judge.rules.registry import NVIDIA, OURS, Rule, Ruling
from appliance.judge.rules.remedies import COOLING
from appliance.results.model import Row

UNLOCK = "Reset any locked or application clocks, and start a new run."
LOCKED_CLOCK = 0.9  # of the maximum. Some clouds set the application clock to that maximum.
AT_THE_LIMIT = 0.8  # of the power limit, as a mean over a row


@Rule("clock", "gpu", "load", UNLOCK, "configure", source=OURS)
def low_clock(one: GpuReadings) -> Ruling:
    """FAIL if, under load, the clock is below 40% of its maximum while the GPU is not at its power limit.
    It also fails below 90% if the driver names a locked or application clock as the reason.
    """
    node, gpu = one.node, one.gpu
    clocks = [
        (seen.mean_clock_mhz, row, seen)
        for row, workers in node.workers_by_attempt
        for worker in workers
        if worker.device == gpu.index and (seen := worker.telemetry) and seen.mean_clock_mhz
        if seen.mean_utilization_pct and is_loaded(seen) and isinstance(row, Row) and _loads_the_cores(row)
    ]
    if not clocks or not gpu.max_clock_mhz:
        return Ruling("NOT_CHECKED", "its clock under load, or its maximum, is not known", on=gpu)
    locked = [(mhz, row.name) for mhz, row, seen in clocks if is_locked(seen)]
    if locked and (slowest := min(locked))[0] < (least := LOCKED_CLOCK * gpu.max_clock_mhz):
        clock, name = slowest
        message = f"its clock was locked at {clock:.0f} MHz in {name}, of {gpu.max_clock_mhz} at most"
        return Ruling("FAIL", message, on=gpu, row=name, measured=clock, limit=least)
    least = VERY_LOW_CLOCK * gpu.max_clock_mhz
    if low := [(mhz, row) for mhz, row, seen in clocks if mhz < least and not _at_power_limit(gpu, seen)]:
        clock, row = min(low, key=lambda pair: pair[0])
        message = f"its clock was {clock:.0f} MHz in {row.name}, of {gpu.max_clock_mhz} at most"
        cause = cause_of(node, row, gpu)
        action = cause.action if cause else None
        next_step = COOLING if action == "cooling" else None
        return Ruling(
            "FAIL", message, next_step, on=gpu, row=row.name, measured=clock, limit=least, action=action
        )
    return Ruling("PASS", "its clock held up under load", on=gpu)


@Rule(
    "application-clock",
    "gpu",
    "snapshot",
    UNLOCK,
    "configure",
    source="Azure's node checks",
    vendors=NVIDIA,
    is_silent_if_unread=True,
)
def application_clock(one: GpuReadings) -> Ruling | None:
    """FAIL if the application clock is set below the card's default."""
    clock = min(one.seen("application_clock_mhz"), default=None)
    default = one.last("default_application_clock_mhz")
    if not (clock and default):
        return None
    message = f"its application clock is {clock} MHz, and its default {default} MHz"
    return one.says("FAIL" if clock < default else "PASS", message, None, clock, default)


def _loads_the_cores(row: Row) -> bool:
    """Whether a row keeps the cores busy. A card may lower its clock in copies, collectives and rests."""
    is_light = standard.is_toy(row) or standard.is_host_bound(row) or row.is_pulsed
    return not is_light and not standard.tagged(row.name, "communication")


def _at_power_limit(gpu: Device, seen: Telemetry) -> bool:
    if seen.mean_power_w and gpu.power_limit_w:
        return seen.mean_power_w >= AT_THE_LIMIT * gpu.power_limit_w
    return "sw_power_cap" in (seen.throttle_reasons or ())
