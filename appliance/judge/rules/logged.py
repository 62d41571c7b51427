"""A node's kept kernel lines, read by today's catalogue, and the ruling that they call for."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from appliance.hardware.health import Health, KernelLine, KernelLog
from appliance.hardware.kernel_faults import FAULTS, LogEntry, Severity, Writer, meaning_of
from appliance.judge.claim_evidence import ClaimEvidence
from appliance.judge.evidence import NodeEvidence
from appliance.judge.model import ACTIONS, Action, Status
from appliance.judge.rules.registry import RetestPlan, Ruling

SOURCE = "see [The kernel log](hardware.md#the-kernel-log)"
IN_DMESG = "Find it in the host's `dmesg`."
IF_RESET = "If it has been reset, record that as root: `echo bench: reset {} > /dev/kmsg`."


class LoggedEvent(NamedTuple):
    writer: Writer
    address: str | None
    code: int | None  # of an Xid or an SXid
    entry: LogEntry
    during_run: bool
    reset_since: bool = False

    @property
    def text(self) -> str:
        if self.code is None:
            return self.entry.meaning or ""
        name = f"{'SXid' if self.writer == 'nvswitch' else 'Xid'} {self.code}"
        return f"{name} ({self.entry.meaning})" if self.entry.meaning else name

    @property
    def is_xid(self) -> bool:
        return self.writer == "nvidia" and self.code is not None

    def with_severity(self, severity: Severity) -> "LoggedEvent":
        action = "reset" if self.entry.action == "rerun" and severity in FAULTS else self.entry.action
        return self._replace(entry=self.entry.model_copy(update={"severity": severity, "action": action}))


def logs_of(node: NodeEvidence) -> list[KernelLog | None]:
    """The kernel log of each segment. None where it could not be read."""
    return [segment.kernel_log for segment in node.health]


def events_of(node: NodeEvidence) -> list[LoggedEvent]:
    """The lines that the catalogue knows, oldest first."""
    events: list[LoggedEvent] = []
    resets: dict[tuple[Writer, str | None], LoggedEvent] = {}
    for line in reversed(lines_of(node.health)):
        meaning = meaning_of(line.text)
        if meaning is None or meaning.entry is None:
            continue
        event = LoggedEvent(meaning.writer, meaning.address, meaning.code, meaning.entry, line.during_run)
        if meaning.entry.severity == "recovery":
            resets[event.writer, event.address] = event
        is_reset = meaning.entry.severity == "lasting" and any(_ends(one, event) for one in resets.values())
        events.append(event._replace(reset_since=is_reset))
    return events[::-1]


def lines_of(health: Sequence[Health]) -> list[KernelLine]:
    """Each line once, though `--resume` reads the log again. A killed row's lines are first read then."""
    lines: dict[tuple[float, str], KernelLine] = {}
    killed_after = math.inf
    for segment in health:
        for line in segment.kernel_log.lines if segment.kernel_log else ():
            if line.time.timestamp() >= killed_after:
                line = line.model_copy(update={"during_run": True})
            lines.setdefault((line.uptime_s, line.text), line)
        killed_after = segment.before.time.timestamp() if segment.running_row else math.inf
    return list(lines.values())


def _ends(reset: LoggedEvent, fault: LoggedEvent) -> bool:
    """Whether a later reset covers a fault. Loading NVIDIA's driver names no device, and starts them all."""
    if reset.address:
        return reset.address == fault.address
    return reset.writer == "operator" or (reset.writer == "nvidia" and fault.writer in ("nvidia", "nvswitch"))


def status_of(node: NodeEvidence, event: LoggedEvent) -> Status | None:
    """What an event calls for. A run is its own proof that a part works, and `bench check` has none."""
    severity = event.entry.severity
    if severity in ("harmless", "recovery"):
        return None
    if event.during_run:
        return "FAIL" if severity in FAULTS else "NOTE"
    if severity == "lasting" and "no-load" in node.has and not event.reset_since:
        return "FAIL"
    return None if severity in ("minor", "unsettled") else "NOTE"


def gravest_first(node: NodeEvidence, events: Iterable[LoggedEvent]) -> list[LoggedEvent]:
    """The events that call for a FAIL or a NOTE."""

    def rank(event: LoggedEvent) -> tuple[int, ...]:
        is_fault, action = event.entry.severity in FAULTS, ACTIONS.index(event.entry.action)
        return status_of(node, event) != "FAIL", not is_fault, action, not event.during_run

    return sorted((event for event in events if status_of(node, event)), key=rank)


def ruling_on(
    node: NodeEvidence, events: Sequence[LoggedEvent], steps: dict[Action, str], subject: str = ""
) -> Ruling | None:
    """One ruling for a part's events, led by the gravest. `steps` has the next step for each action."""
    if not (ranked := gravest_first(node, events)):
        return None
    lead = ranked[0]
    status = status_of(node, lead) or "NOTE"
    when = (
        "during the run" if lead.during_run else "since boot" if "no-load" in node.has else "before the run"
    )
    texts = dict.fromkeys(event.text for event in ranked if event.during_run == lead.during_run)
    message = f"{when}, the kernel logged{subject and f' of {subject}'}: {'; '.join(texts)}"
    next_step, action = steps.get(lead.entry.action, IN_DMESG), lead.entry.action
    if not lead.during_run and lead.reset_since:
        message += ", and a reset has followed"
        next_step, action = (next_step, action) if action == "replace" else (IN_DMESG, "rerun")
    elif not lead.during_run and status == "FAIL":
        message += ", and no reset has followed"
        if action != "replace":
            next_step += " " + IF_RESET.format(lead.address or "all")
    return Ruling(status, message, next_step, measured=lead.code and str(lead.code), action=action)


def retest_with(row: str) -> RetestPlan:
    """The load that may bring a logged fault back. One that `bench check` found shows again with none."""

    def rows(run: ClaimEvidence, index: int) -> list[str]:
        if not run.rows:
            return []
        return run.rows_with_xids(index) or [row if row in run.rows else "burn"]

    return RetestPlan(None, rows)
