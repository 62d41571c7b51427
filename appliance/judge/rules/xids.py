"""The rule on NVIDIA's Xid errors, from the driver's events and from the kernel log."""

from collections.abc import Iterator

from appliance.hardware.kernel_faults import FAULTS, xid_entry
from appliance.judge.identity import is_same_slot
from appliance.judge.kinds import is_datacentre
from appliance.judge.rules.logged import (
    IN_DMESG,
    SOURCE,
    LoggedEvent,
    events_of,
    gravest_first,
    logs_of,
    retest_with,
    ruling_on,
)
from appliance.judge.rules.readings import GpuReadings
from appliance.judge.rules.registry import Rule, Ruling
from appliance.judge.rules.remedies import GPU_STEPS, RESET

RECOVERY_XID = 154


@Rule(
    "xid",
    "gpu",
    "snapshot",
    RESET,
    "reset",
    source=SOURCE,
    retest=retest_with("burn"),
    fault="event",
)
def xid_events(one: GpuReadings) -> Iterator[Ruling]:
    """FAIL on an Xid during the run that is a fault, or is in `gpus.fail_xids`. Any other is a NOTE. Xids 144
    to 150 fail if their line says `Fatal`. With no line they are INCONCLUSIVE, unless the driver then asks
    for no recovery. A fault from before the run is a NOTE. In `bench check` it is a FAIL, if it needs a reset
    and none has followed.
    """
    at_rest, logs = "no-load" in one.node.has, logs_of(one.node)
    if one.gpu.kind != "cuda":
        if not at_rest:
            yield one.says("NOT_APPLICABLE", "only NVIDIA's driver has Xid events")
        return
    logged = [e for e in events_of(one.node) if e.is_xid and is_same_slot(e.address, one.gpu.pci_address)]
    events = [_as_ordered(one, event) for event in (*logged, *_unlogged(one, logged))]
    earlier = [event for event in events if not event.during_run and event.code not in one.order.ignore_xids]
    before = ruling_on(one.node, _with_resets(one, earlier), GPU_STEPS)
    during = gravest_first(one.node, (event for event in events if event.during_run))
    has_whole_log = bool(logs) and all(log and not log.overwritten for log in logs)
    is_told = at_rest or one.last("xids") is not None or (has_whole_log and bool(one.gpu.pci_address))
    if not is_told and not any(event.entry.severity in FAULTS for event in during):
        yield one.unread("its Xid events")
    elif during:
        yield _during_the_run(one, during)
    elif not at_rest:
        yield one.says("PASS", "no Xid event during the run")
    elif has_whole_log and not before:
        yield one.says("PASS", "no Xid of a fault since boot")
    if before:
        yield before._replace(on=one.gpu)


def _unlogged(one: GpuReadings, logged: list[LoggedEvent]) -> list[LoggedEvent]:
    """The driver's events that have no line. A line says more, unless others of its code may be lost."""
    codes = {code for seen in one.seen("xids") for code in seen}
    if all(log and not log.overwritten for log in logs_of(one.node)):
        codes -= {event.code for event in logged if event.during_run}
    return [LoggedEvent("nvidia", one.gpu.pci_address, code, xid_entry(code), True) for code in sorted(codes)]


def _as_ordered(one: GpuReadings, event: LoggedEvent) -> LoggedEvent:
    """The event, with the severity that the spec and the kind of card give it."""
    if event.entry.severity == "recovery":
        return event
    if event.code in one.order.ignore_xids:
        return event.with_severity("minor")
    if event.code in one.order.fail_xids:
        return event if event.entry.severity in FAULTS else event.with_severity("fault")
    return (
        event.with_severity("minor") if event.entry.datacentre_only and not is_datacentre(one.gpu) else event
    )


def _with_resets(one: GpuReadings, events: list[LoggedEvent]) -> list[LoggedEvent]:
    """A reset leaves no line. But if the driver asked for one, and no longer does, then one has followed."""
    asked = [place for place, event in enumerate(events) if event.code == RECOVERY_XID]
    if not asked or one.last("recovery_action") != "none":
        return events
    return [
        event._replace(reset_since=True) if place <= asked[-1] and event.entry.action != "reboot" else event
        for place, event in enumerate(events)
    ]


def _during_the_run(one: GpuReadings, events: list[LoggedEvent]) -> Ruling:
    counted = [event for event in events if event.code not in one.order.ignore_xids]
    lead = (counted or events)[0]
    listed = ", ".join(map(str, sorted({event.code or 0 for event in events})))
    told = (event for seen in one.seen("xid_events") for event in seen if event.code == lead.code)
    row = next((event.row for event in told if event.row), None)
    words = ", ".join(filter(None, [lead.entry.meaning, row and f"while {row} ran"]))
    message = f"Xid {listed} during the run" + (f" ({lead.code}: {words})" if words else "")
    if lead.entry.severity in FAULTS:
        return one.says("FAIL", message, GPU_STEPS[lead.entry.action], listed, action=lead.entry.action)
    if any(event.entry.severity == "unsettled" for event in counted) and one.last("recovery_action") is None:
        return one.says("INCONCLUSIVE", message, IN_DMESG, listed)
    return one.says("NOTE", message, IN_DMESG, listed, action="rerun" if counted else None)
