"""Rules on the kernel log's lines about GPUs, NVSwitches, adapters and PCIe. `xid` has the Xids."""

from collections.abc import Iterator

from appliance.groups import group_by
from appliance.hardware.health import Port
from appliance.hardware.kernel_faults import FAULTS
from appliance.hardware.model import Device
from appliance.judge.evidence import NodeEvidence
from appliance.judge.identity import is_same_slot
from appliance.judge.model import Action
from appliance.judge.rules.logged import (
    IN_DMESG,
    SOURCE,
    LoggedEvent,
    events_of,
    logs_of,
    retest_with,
    ruling_on,
)
from appliance.judge.rules.port_kinds import is_in_use
from appliance.judge.rules.readings import GpuReadings
from appliance.judge.rules.registry import GPUS, NVIDIA, Rule, Ruling
from appliance.judge.rules.remedies import ADAPTER_STEPS, COOLING, GPU_STEPS, RESEAT_ADAPTER, RESET
from appliance.judge.spec.model import Spec
from appliance.words import counted

RESTART_SWITCHES = (
    "Reboot the machine, and start a new run. If the fault comes back, have the board examined."
)
SWITCH_STEPS: dict[Action, str] = {"reboot": RESTART_SWITCHES, "cooling": COOLING}
WRITER_BY_KIND = {"cuda": "nvidia", "rocm": "amdgpu"}


@Rule("kernel-log", "node", "snapshot", component="host", vendors=GPUS)
def kernel_log(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """NOT_CHECKED if the kernel log could not be read, or lost lines during the run. A NOTE if it has a fault
    of a GPU that is not in the run.
    """
    logs = logs_of(node)
    if not logs or None in logs:
        message = "the kernel log could not be read, so the faults that show only there were not looked for"
        yield Ruling("NOT_CHECKED", message, "Run as root. In a container, add the capability SYSLOG.")
    elif lost := sum(log.overwritten for log in logs if log):
        yield Ruling("NOT_CHECKED", f"the kernel overwrote {counted(lost, 'line')} of its log unread")
    faults = [
        event
        for event in events_of(node)
        if event.writer in WRITER_BY_KIND.values()
        and event.entry.severity in FAULTS
        and event.address
        and not any(is_same_slot(event.address, gpu.pci_address) for gpu in node.devices)
    ]
    for address, events in _by_address(faults):
        if found := ruling_on(node, events, {}, f"the GPU at {address}, which is not judged"):
            yield Ruling("NOTE", found.message, IN_DMESG)


@Rule("gpu-log", "gpu", "snapshot", RESET, "reset", source=SOURCE, retest=retest_with("burn"), fault="event")
def gpu_log(one: GpuReadings) -> Ruling | None:
    """FAIL if the kernel logged a fault of a GPU, or of the PCIe path above it, during the run: a reset, a
    hung queue, an uncorrectable error or a lost link. One from before the run is a NOTE. In `bench check` it
    is a FAIL, if it needs a reset and none has followed.
    """
    if not any(logs_of(one.node)):
        return None
    bridges = on_bus.bridges if (on_bus := one.node.machine.on_bus(one.gpu)) else ()
    events = [
        event
        for event in events_of(one.node)
        if not event.is_xid and (_is_about(event, one.gpu) or event.address in bridges)
    ]
    found = ruling_on(one.node, events, GPU_STEPS)
    return found._replace(on=one.gpu) if found else one.says("PASS", "the kernel logged no fault of it")


def _is_about(event: LoggedEvent, gpu: Device) -> bool:
    is_of_its_kind = event.writer in ("pcie", WRITER_BY_KIND.get(gpu.kind))
    return is_of_its_kind and is_same_slot(event.address, gpu.pci_address)


@gpu_log.also("node", "snapshot")
def unnamed_gpu(node: NodeEvidence, spec: Spec) -> Ruling | None:
    """Older amdgpu drivers name no device when a queue hangs. The reset that follows, if any, does."""
    events = [e for e in events_of(node) if e.writer == "amdgpu" and e.entry.severity in FAULTS]
    named = {event.during_run for event in events if event.address}
    found = ruling_on(node, [event for event in events if event.during_run not in named], GPU_STEPS)
    if found is None or not any(gpu.kind == "rocm" for gpu in node.devices):
        return None
    in_the_run = {gpu.pci_address for gpu in node.devices}
    has_all = all(gpu.address in in_the_run for gpu in node.machine.bus_gpus or ())
    return found._replace(
        status=found.status if has_all else "NOTE", message=f"{found.message}; it names no GPU"
    )


@Rule(
    "nvswitch",
    "node",
    "snapshot",
    RESTART_SWITCHES,
    "reboot",
    source=SOURCE,
    component="links",
    vendors=NVIDIA,
    retest=retest_with("all-reduce"),
    fault="event",
)
def nvswitch(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """FAIL on a fatal SXid during the run. Other SXids then are a NOTE, and so is a fatal one from before the
    run. In `bench check` that is a FAIL, if no reset has followed.
    """
    by_switch = _by_address([event for event in events_of(node) if event.writer == "nvswitch"])
    found = [
        ruling_on(node, events, SWITCH_STEPS, f"the NVSwitch at {address}") for address, events in by_switch
    ]
    yield from filter(None, found)
    if not any(found) and any(logs_of(node)) and any("switch" in (g.linked_to or ()) for g in node.devices):
        yield Ruling("PASS", "the kernel logged no fault of an NVSwitch")


@Rule(
    "adapter-log",
    "node",
    "snapshot",
    ADAPTER_STEPS["reboot"],
    "reboot",
    source=SOURCE,
    component="network",
    retest=retest_with("all-reduce-multinode"),
    fault="event",
)
def adapter_log(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """FAIL if the kernel logged a fault of an adapter, its cable or its PCIe path during the run. One from
    before the run is a NOTE. In `bench check` it is a FAIL, if it needs a reset and none has followed. It is
    only a NOTE on a port that is not in use.
    """
    snapshots = [one for segment in node.health for one in (segment.after, segment.before) if one]
    ports = {port.name: port for snapshot in reversed(snapshots) for port in snapshot.ports}
    first = {port.name: port for snapshot in snapshots for port in snapshot.ports}
    events, is_clean = events_of(node), True
    for port in ports.values():
        own = [event for event in events if _is_on_path(event, port) or _is_on_path(event, first[port.name])]
        if found := ruling_on(node, own, ADAPTER_STEPS, port.name):
            # An unused port may hold a wrong module. But an adapter that has died is down too.
            counts = is_in_use(first[port.name], spec, even_if_down=found.action == "reboot")
            is_bus_error = found.action == "cabling" and all(event.writer == "pcie" for event in own)
            next_step = RESEAT_ADAPTER if is_bus_error else found.next_step
            yield found._replace(
                status=found.status if counts else "NOTE", next_step=next_step, port=port.name
            )
            is_clean = False
    known = {port.pci_address for port in (*ports.values(), *first.values())}
    unlisted = [event for event in events if event.writer == "adapter" and event.address not in known]
    for address, own in _by_address(unlisted):
        if found := ruling_on(node, own, ADAPTER_STEPS, f"the adapter at {address or 'an unknown address'}"):
            # A dead adapter leaves the list of ports. So does one that a cloud takes from its guest.
            counts = not node.machine.is_guest and (found.action == "reboot" or None in known)
            yield found._replace(status=found.status if counts else "NOTE")
            is_clean = False
    if is_clean and any(known) and any(logs_of(node)):
        yield Ruling("PASS", "the kernel logged no fault of an adapter")


def _is_on_path(event: LoggedEvent, port: Port) -> bool:
    if event.writer == "pcie":
        return any(hop.address == event.address for hop in port.pcie_path)
    return event.writer == "adapter" and event.address is not None and event.address == port.pci_address


def _by_address(events: list[LoggedEvent]) -> list[tuple[str, list[LoggedEvent]]]:
    return sorted(group_by(events, lambda event: event.address or "").items())
