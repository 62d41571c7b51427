"""Why a GPU, or a job over several, was slow."""

from collections.abc import Iterator
from operator import attrgetter
from statistics import median

from appliance.hardware.model import SLOWDOWN_REASONS, Device, Telemetry
from appliance.judge import standard
from appliance.judge.evidence import NodeEvidence
from appliance.judge.kinds import usual_power_limit_w
from appliance.judge.rules.counters import POWER_SLACK
from appliance.judge.rules.host import slow_link_settings
from appliance.judge.rules.registry import Cause
from appliance.results.model import Row
from appliance.results.pace import busy_pct

HEAT = ("sw_thermal", "hw_thermal")
LOW_CLOCK = 0.95  # of the other GPUs'
VERY_LOW_CLOCK = 0.4  # of its own maximum
HOTTER_C = 10
NOT_READ = Telemetry()


def is_locked(seen: Telemetry) -> bool:
    """Whether a setting held the clock down, and nothing else did."""
    reasons = set(seen.throttle_reasons or ())
    return "application_clocks" in reasons and not reasons & {"sw_power_cap", *SLOWDOWN_REASONS}


def cause_of(node: NodeEvidence, row: Row, gpu: Device | None) -> Cause | None:
    """The likeliest cause of a low rate. `gpu` is None for a job, which any of its GPUs may hold up."""
    if gpu:
        return next(_causes(node, row, gpu), None)
    each = [(one, cause) for one in node.devices if (cause := cause_of(node, row, one))]
    if each and len(each) < max(len(node.devices), 2):
        one, cause = each[0]
        return cause._replace(text=f"{one.label}: {cause.text}", gpu=one)
    # A setting that all the GPUs share, such as their power limit, does not slow their links.
    if each and not (each[0][1].action == "configure" and "communication" in row.tags):
        return each[0][1]._replace(text=f"every GPU: {each[0][1].text}")
    # Before 0.4.0, the name "AWS Libfabric" was cut at its space, and the mark of GPUDirect was lost with it.
    workers = [] if "NET/AWS" in row.transports else node.workers(row)
    if any(worker.network and worker.network.gpu_direct is False for worker in workers):
        return Cause("NCCL did not use GPUDirect RDMA", "configure")
    return next((Cause(text, "configure") for text in slow_link_settings(node, row)), None)


def _causes(node: NodeEvidence, row: Row, gpu: Device) -> Iterator[Cause]:
    """The likeliest first, from the telemetry of this row's timed window, set against the other GPUs'."""
    windows = [(worker.device, worker.telemetry) for worker in node.workers(row) if worker.telemetry]
    own = next((seen for index, seen in windows if index == gpu.index), NOT_READ)
    peers = [seen for index, seen in windows if index != gpu.index]

    def others(field: str) -> float | None:
        values = list(filter(None, map(attrgetter(field), peers)))
        return median(values) if values else None

    reasons, clock, usual_clock = own.throttle_reasons or [], own.mean_clock_mhz, others("mean_clock_mhz")
    low_clock = bool(clock and usual_clock and clock < LOW_CLOCK * usual_clock)
    if not low_clock and clock and gpu.max_clock_mhz and clock < VERY_LOW_CLOCK * gpu.max_clock_mhz:
        low_clock, usual_clock = True, gpu.max_clock_mhz
    clocks = f", at {clock:.0f} MHz against {usual_clock:.0f}" if low_clock else ""
    hot_c = own.max_temperature_c
    if set(reasons) & set(HEAT):
        yield Cause(f"heat: thermal slowdown{f' at {hot_c:g} °C' if hot_c else ''}{clocks}", "cooling")
    if "power_brake" in reasons:
        yield Cause(f"power: the supply pulled the power brake{clocks}", "power")
    if "hw_slowdown" in reasons:
        yield Cause(f"heat or power: hardware slowdown{clocks}", "cooling")
    if gpu.index in standard.loader_bound(row):
        yield Cause("the data loader: the GPU waited for the CPUs", "configure")
    paced_by_link = standard.is_host_bound(row) or row.plan != "each"
    crosses_link = paced_by_link or row.batch_size  # products and memory patterns never do
    narrow = crosses_link and any(
        getattr(own, field) and getattr(own, field) < (others(field) or getattr(gpu, f"max_{field}") or 0)
        for field in ("pcie_generation", "pcie_width")
    )
    link = Cause(f"a narrow link: PCIe Gen{own.pcie_generation or '?'} x{own.pcie_width or '?'}", "cabling")
    if narrow and paced_by_link:
        yield link
    states = [state for pair in node.snapshots(gpu) for state in pair]
    limit_w = min((one.power_limit_w for one in states if one.power_limit_w is not None), default=0)
    default_w = max((one.default_power_limit_w or 0 for one in states), default=0)
    if 0 < limit_w < POWER_SLACK * usual_power_limit_w(gpu, default_w):
        yield Cause(f"power: its limit is {limit_w:g} W of {default_w:g}{clocks}", "configure")
    if is_locked(own) and clock and clock < LOW_CLOCK * (gpu.max_clock_mhz or 0):
        yield Cause(f"a locked clock, at {clock:.0f} MHz of {gpu.max_clock_mhz}", "configure")
    if low_clock and hot_c and hot_c >= (others("max_temperature_c") or hot_c) + HOTTER_C:
        yield Cause(f"heat: {hot_c:g} °C{clocks}", "cooling")
    if low_clock and "sw_power_cap" in reasons:
        yield Cause(f"power: held at its power cap{clocks}", "power")
    if low_clock:
        yield Cause(f"a low clock{clocks}", "configure")
    if standard.host_paced(row, gpu) and (busy := busy_pct(node.workers(row, gpu))) is not None:
        yield Cause(f"the host: the GPU was idle for {100 - busy:.0f}% of the time", "configure")
    if narrow:
        yield link
