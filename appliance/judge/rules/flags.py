"""Checks of the faults that the driver itself has flagged: Xids, recovery actions and the like."""

from appliance.hardware.xids import MEANINGS
from appliance.judge.kinds import is_fully_monitored
from appliance.judge.model import Check, Status
from appliance.judge.rules.readings import GpuChecks, GpuReadings
from appliance.judge.rules.table import REBOOT, REPLACE, RESET, Action

FATAL_XIDS = (46, 48, 62, 64, 74, 79, 95, 109, 110, 119, 120, 136, 140, 143, 154, 155, 156, 158)
NVLINK5_XIDS = range(144, 151)  # only some subcodes are fatal, and NVML gives none
MEMORY_XIDS = (48, 64, 95, 140)
OFF_THE_BUS_XID = 79
IN_DMESG = "Find it in the host's `dmesg`."
WORN = {
    "sram-errors": "its SRAM errors are past the driver's threshold",
    "unrepairable": "it has memory that cannot be repaired",
    "channel-repair": "a memory channel waits to be repaired",
    "tpc-repair": "a cluster of cores waits to be repaired",
}
FABRIC_STATES = {
    "not-started": "its registration with the fabric manager has not started",
    "in-progress": "its registration with the fabric manager is unfinished",
    "failed": "its registration with the fabric manager failed",
}
FLAGS = GpuChecks()


@FLAGS.add
def _lost(one: GpuReadings) -> Check | None:
    return one.says("lost", "FAIL", "it fell off the bus") if any(one.seen("lost")) else None


@FLAGS.add
def _driver(one: GpuReadings) -> Check | None:
    next_step = "Read the host's `dmesg`, and run again."
    if any(one.seen("hung")):
        return one.says("driver", "INCONCLUSIVE", "a call to the driver hung", next_step)
    if failed := one.last("failed_queries"):
        return one.says(
            "driver", "INCONCLUSIVE", f"the driver gave an error for {', '.join(failed)}", next_step
        )
    return None


@FLAGS.add
def _recovery_action(one: GpuReadings) -> Check | None:
    name, asked = "recovery-action", one.seen("recovery_action")
    if "reboot" in asked:
        return one.says(name, "FAIL", "the driver asks for a reboot", REBOOT, "reboot", action="reboot")
    if "drain" in asked:
        return one.says(name, "FAIL", "the driver asks for it to be drained of work and reset", None, "drain")
    if "reset" in asked:
        return one.says(name, "FAIL", "the driver asks for a reset", None, "reset")
    if one.gpu.kind != "cuda":
        return None
    return one.says(name, "PASS", "the driver asks for no recovery") if asked else one.untold(name)


@FLAGS.add
def _fabric(one: GpuReadings) -> Check | None:
    """Boards without switches have no fabric."""
    for fabric in one.seen("fabric"):
        # Registering takes a moment after the driver starts, so it need only be finished by the end.
        if fabric.state == "failed" or (fabric.state != "registered" and fabric == one.seen("fabric")[-1]):
            return one.says("fabric", "FAIL", FABRIC_STATES[fabric.state])
        if fabric.health in ("unhealthy", "limited"):
            message = f"the driver calls its NVLink fabric {fabric.health}"
            return one.says("fabric", "FAIL", message, action="cabling")
    if one.last("fabric"):
        return one.says("fabric", "PASS", "it is registered with the fabric manager")
    return one.untold("fabric") if one.gpu.kind == "cuda" and one.last("links_up") else None


@FLAGS.add
def _worn_memory(one: GpuReadings) -> Check | None:
    if flags := sorted({flag for seen in one.seen("worn_memory") for flag in seen}):
        message = "; ".join(WORN.get(flag, flag) for flag in flags)
        if set(flags) <= {"channel-repair", "tpc-repair"}:
            return one.says("worn-memory", "FAIL", message, REBOOT, action="reboot")
        return one.says("worn-memory", "FAIL", message)
    if one.gpu.kind != "cuda":
        return None
    if one.last("worn_memory") is None:
        return one.untold("worn-memory")
    return one.says("worn-memory", "PASS", "the driver flags no worn memory")


@FLAGS.add
def _inforom(one: GpuReadings) -> Check | None:
    if any(corrupt := one.seen("inforom_corrupt")):
        return one.says("inforom", "FAIL", "its InfoROM is corrupt")
    if one.gpu.kind != "cuda":
        return None
    return one.says("inforom", "PASS", "its InfoROM is valid") if corrupt else one.untold("inforom")


@FLAGS.add
def _xids(one: GpuReadings) -> Check:
    xids = sorted({xid for seen in one.seen("xids") for xid in seen})
    counted = set(xids) - set(one.order.ignore_xids)
    fatal = counted & {*FATAL_XIDS, *one.order.fail_xids}
    if one.gpu.kind != "cuda":
        return one.says("xid", "NOT_APPLICABLE", "only NVIDIA's driver has Xid events")
    if not fatal and one.last("xids") is None:
        return one.unread("xid", "its Xid events")
    if not xids:
        return one.says("xid", "PASS", "no Xid event during the run")
    listed = ", ".join(map(str, xids))
    message = f"Xid {listed} during the run" + _explained(one, min(fatal or counted or xids))
    if fatal:
        action, next_step = _remedy(fatal)
        return one.says("xid", "FAIL", message, next_step, listed, action=action)
    unsettled = counted & set(NVLINK5_XIDS) and one.last("recovery_action") is None
    status: Status = "INCONCLUSIVE" if unsettled else "NOTE"
    return one.says("xid", status, message, IN_DMESG, listed, action="rerun" if counted else None)


def _explained(one: GpuReadings, xid: int) -> str:
    events = (event for seen in one.seen("xid_events") for event in seen if event.code == xid)
    row = next((event.row for event in events if event.row), None)
    words = [MEANINGS.get(xid), row and f"while {row} ran"]
    return f" ({xid}: {', '.join(filter(None, words))})" if any(words) else ""


def _remedy(fatal: set[int]) -> tuple[Action, str]:
    if fatal & set(MEMORY_XIDS):
        return "replace", REPLACE
    return ("reboot", REBOOT) if OFF_THE_BUS_XID in fatal else ("reset", RESET)


@FLAGS.add
def _persistence(one: GpuReadings) -> Check | None:
    if one.last("persistence_mode") is not False or not is_fully_monitored(one.gpu):
        return None
    next_step = "Run `nvidia-smi -pm 1` on the host, or start nvidia-persistenced."
    return one.says("persistence", "NOTE", "persistence mode is off", next_step, action="configure")
