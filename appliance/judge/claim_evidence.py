"""What is kept of a judged node's run, from which claims are made. It holds no samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from appliance.catalog.model import fingerprint_of
from appliance.groups import gathered, unique
from appliance.hardware.health import Health, Port
from appliance.hardware.model import Device, Machine
from appliance.judge import standard
from appliance.judge.evidence import NodeEvidence, RowEvidence, gpu_in, snapshots_in
from appliance.judge.model import ClaimedRow
from appliance.results.layout import Attachment
from appliance.results.model import Settings, Software, UnfinishedSoak


class RowWork(NamedTuple):
    """What a row was asked to do."""

    defined_as: str  # the fingerprint of its definition alone
    is_tiny: bool
    fingerprint: str | None = None  # which covers a user's file too
    batch_size: int | None = None  # after any halving


class RowBrief(NamedTuple):
    claimed: ClaimedRow
    soak: bool
    failed: bool  # in any attempt
    work: RowWork
    length_s: float  # how long it was to last or, if it is a soak that was cut short, had lasted
    over_tcp: bool = False
    on_storage: bool = False


@dataclass(frozen=True)
class ClaimEvidence:
    machine: Machine
    software: Software
    health: list[Health]
    settings: Settings
    command: list[str]
    rows: dict[str, RowBrief]
    planned_rows: list[str]  # those that were skipped too
    slowed_in: dict[int, list[str]]  # by GPU, the rows in which it was slowed down
    hottest_in: dict[int, list[str]]  # by GPU, the one row in which it was hottest
    attachments: list[Attachment]
    port_users: dict[str, list[Device]]  # by RDMA port, the GPUs that sent through it

    def port(self, name: str | None) -> Port | None:
        """A port as it was last seen. One that was gone by the end is not active."""
        for age, snapshot in enumerate(reversed(snapshots_in(self.health))):
            if port := next((one for one in snapshot.ports if one.name == name), None):
                return port.model_copy(update={"active": False}) if age else port
        return None

    def rows_with_xids(self, index: int) -> list[str]:
        """The rows that ran when a GPU had an Xid. A row that uses no GPU brought none about."""
        events = (event for segment in self.health for event in gpu_in(segment.after, index).xid_events)
        rows = [event.row for event in events if event.row]
        return [row for row in rows if not (standard.tagged(row, "storage") or standard.tagged(row, "host"))]


def claim_evidence_of(node: NodeEvidence) -> ClaimEvidence:
    result, windows = node.result, {gpu.index: node.windows(gpu) for gpu in node.devices}
    ran = {name: one for name, one in node.evidence.items() if one.row.status != "skipped"}
    rows = {name: _brief(one, result.settings) for name, one in ran.items()}
    for soak in node.unfinished_soaks:
        cut_short = _unfinished_brief(soak, result.settings)
        if soak.name not in rows or (cut_short.failed and not rows[soak.name].failed):
            rows[soak.name] = cut_short
    return ClaimEvidence(
        machine=node.machine,
        software=node.software,
        health=node.health,
        settings=result.settings.model_copy(update={"benchmarks": [], "node_rank": node.rank}),
        command=result.command,
        rows=rows,
        planned_rows=list(node.rows),
        attachments=node.attachments,
        port_users=_port_users(node),
        slowed_in={
            index: [name for name, seen in each if seen.slowdown_reasons] for index, each in windows.items()
        },
        hottest_in={
            index: [max(each, key=lambda window: window[1].max_temperature_c or 0)[0]]
            for index, each in windows.items()
            if each
        },
    )


def flag_value(command: Sequence[str], flag: str) -> str | None:
    """A flag's value in a run's own command."""
    for word, following in pairwise([*command, ""]):
        if word.partition("=")[0] == flag:
            return word.partition("=")[2] or following
    return None


def _port_users(node: NodeEvidence) -> dict[str, list[Device]]:
    ends = (one.ends[end] for one in node.fabrics for end in one.ends_of.get(one.place_of(node), ()))
    users = gathered((port, node.device(end.device)) for end in ends for port in end.ports)
    return {port: unique(gpus) for port, gpus in users.items()}


def _unfinished_brief(soak: UnfinishedSoak, settings: Settings) -> RowBrief:
    defined = next((one.definition for one in settings.benchmarks if one.name == soak.name), {})
    unit, plan = str(defined.get("unit", "")), str(defined.get("plan", "each"))
    claimed = ClaimedRow(name=soak.name, unit=unit, plan=plan, samples_file=soak.samples_file)
    lasted_s = min((one.measured_s or 0 for one in soak.devices), default=0)
    work = RowWork(fingerprint_of(defined), settings.size == "tiny")
    return RowBrief(claimed, True, any(one.status == "failed" for one in soak.devices), work, lasted_s)


def _brief(evidence: RowEvidence, settings: Settings) -> RowBrief:
    """A brief of the first attempt that failed, or else of the last."""
    row = next((one for one in evidence.row.attempts if one.status == "failed"), evidence.row)
    claimed = ClaimedRow(name=row.name, unit=row.unit, plan=row.plan, samples_file=row.samples_file)
    return RowBrief(
        claimed,
        soak=row.is_soak,
        failed=row.status == "failed",
        work=RowWork(evidence.defined_as, row.size == "tiny", row.fingerprint, row.batch_size),
        length_s=settings.duration_s or (row.timing.min_s if row.timing else 0),
        over_tcp="NET/Socket" in row.transports,
        on_storage=row.on_storage,
    )
