"""For each failing component, all that its vendor's support asks for."""

from collections.abc import Iterator, Sequence

from appliance.hardware.health import GpuHealth, KernelLine, Port
from appliance.hardware.kernel_log import most_telling
from appliance.hardware.model import Device
from appliance.hardware.xids import MEANINGS
from appliance.judge.claim_evidence import ClaimEvidence
from appliance.judge.comparability import distinct, nccl_version
from appliance.judge.evidence import gpu_in
from appliance.judge.identity import is_same_slot
from appliance.judge.model import (
    Claim,
    ClaimedAdapter,
    ClaimedCounter,
    ClaimedRow,
    ClaimedVersions,
    ClaimedXid,
    Finding,
    identity_of,
)
from appliance.judge.rules.engine import RULES
from appliance.judge.rules.judged import JudgedFleet
from appliance.judge.rules.logged import lines_of
from appliance.judge.verdict.retest import retest_of
from appliance.words import encodable

MAX_KERNEL_LINES = 20  # in one claim; the run folder has more
GPU_COUNTERS = (
    *("ecc_uncorrected", "ecc_uncorrected_lifetime", "ecc_corrected", "ecc_corrected_lifetime"),
    *("remapped_rows", "retired_pages", "repair_pending", "repair_failed", "pcie_replays", "aer"),
    *("links_up", "narrow_links", "link_errors", "slowdown_s"),
)
Count = bool | int | float | None


def claim_of(listed: Finding, name: str, fleet: JudgedFleet) -> Claim:
    """The evidence is that of the run in which the leading check failed, which may be an older one."""
    node, lead = fleet.origins.get((name, listed.checks[0]), (fleet.nodes[name], listed.checks[0]))
    finding = listed.model_copy(update={"gpu": listed.gpu and (lead.gpu or lead.suspect)})
    run = node.claim_evidence
    gpus, retest = _gpus(finding, run), retest_of(finding, run, fleet.spec)
    return Claim(
        node=name,
        run=encodable(node.run),
        rank=run.settings.node_rank,
        started=node.started,
        component=finding.component,
        gpu=listed.gpu,
        port=finding.port,
        cause=finding.cause,
        action=finding.action,
        chassis=fleet.nodes[name].board,
        versions=_versions(gpus or run.machine.gpus, run),
        xids=_xids(gpus, run),
        counters=list(_counters(finding, gpus, run)),
        kernel_lines=_kernel_lines(finding, run),
        row=_failing_row(finding, retest.rows, run),
        retest=retest,
        adapter=_adapter(finding.port, run),
    )


def _adapter(name: str | None, run: ClaimEvidence) -> ClaimedAdapter | None:
    port = next((one for segment in run.health for one in segment.before.ports if one.name == name), None)
    if port is None:
        return None
    cables = [one for one in run.attachments if one.port in (port.name, None)]
    cable = cables[0] if len(cables) == 1 else None
    addresses = {one.name: one.pci_address for one in run.machine.network_adapters}
    return ClaimedAdapter(
        guid=port.guid or (cable.guid if cable and cable.port else None),
        pci_address=port.pci_address or addresses.get(port.adapter),
        board_id=port.board_id,
        firmware=port.firmware,
        gpus=[identity_of(gpu) for gpu in run.port_users.get(port.name, ())],
        switch=cable and cable.switch,
        switch_port=cable and cable.switch_port,
    )


def _gpus(finding: Finding, run: ClaimEvidence) -> list[Device]:
    """The GPUs that the finding is about."""
    if finding.gpu:
        return [gpu for gpu in run.machine.gpus if gpu.index == finding.gpu.index]
    return run.machine.gpus if finding.component in ("gpus", "links") else []


def _versions(gpus: Sequence[Device], run: ClaimEvidence) -> ClaimedVersions:
    machine, software = run.machine, run.software
    return ClaimedVersions(
        driver=distinct(gpu.driver for gpu in gpus),
        vbios=distinct(gpu.vbios for gpu in gpus),
        bios=machine.board.bios,
        kernel=machine.kernel,
        cuda=software.cuda,
        rocm=software.rocm,
        nccl=nccl_version(software),
        torch=software.packages.get("torch"),
        bench=software.bench,
        commit=software.commit,
        image_digest=software.image_digest,
    )


def _xids(gpus: Sequence[Device], run: ClaimEvidence) -> list[ClaimedXid] | None:
    """The driver's, and those that only the kernel log has. None if neither could tell of any."""
    found: list[ClaimedXid] = []
    is_known = False
    for gpu in gpus:
        snapshots = [gpu_in(segment.after, gpu.index) for segment in run.health]
        is_known |= any(snapshot.xids is not None for snapshot in snapshots)
        events = [event for snapshot in snapshots for event in snapshot.xid_events]
        codes = {code for snapshot in snapshots for code in snapshot.xids or ()}
        told = [(event.code, event.time, event.row) for event in events]
        untimed = sorted(codes - {event.code for event in events})  # release 0.1.0 kept only the codes
        found += [
            ClaimedXid(gpu=gpu.index, code=code, meaning=MEANINGS.get(code), time=time, row=row)
            for code, time, row in [*told, *((code, None, None) for code in untimed)]
        ]
        found += [
            ClaimedXid(
                gpu=gpu.index,
                code=line.xid,
                meaning=MEANINGS.get(line.xid),
                time=line.time,
                during_run=line.during_run,
                source="kernel-log",
            )
            for line in lines_of(run.health)
            if line.xid is not None
            and is_same_slot(line.pci_address, gpu.pci_address)
            and not (line.during_run and line.xid in codes)
        ]
    return found if found or is_known else None


def _kernel_lines(finding: Finding, run: ClaimEvidence) -> list[KernelLine] | None:
    """The kernel's lines for a claim. Those about other GPUs are left out, and those about none kept."""
    if not any(segment.kernel_log for segment in run.health):
        return None
    machine, own = run.machine, finding.gpu.pci_address if finding.gpu else None
    paths = {gpu.pci_address: () for gpu in machine.gpus} | {
        gpu.address: gpu.bridges for gpu in machine.bus_gpus or ()
    }
    others = {address for card, bridges in paths.items() for address in (card, *bridges)} if own else set()
    if finding.gpu and not own:  # it was lost before the run, so it is none of those that are listed
        others = {gpu.pci_address for gpu in machine.gpus}
    others -= {None, own, *paths.get(own, ())}
    lines = [line for line in lines_of(run.health) if line.pci_address not in others]
    return most_telling(lines, MAX_KERNEL_LINES)


def _counters(finding: Finding, gpus: Sequence[Device], run: ClaimEvidence) -> Iterator[ClaimedCounter]:
    """The counters for a claim: all of one GPU's or port's, or those of a larger component that changed."""
    for number, segment in enumerate(run.health, 1):
        snapshots = segment.before, segment.after
        parts: list[tuple[int | None, str | None, list[dict[str, Count]]]] = [
            (gpu.index, None, [_of_gpu(gpu_in(snapshot, gpu.index)) for snapshot in snapshots])
            for gpu in gpus
        ]
        ports = [{port.name: port for port in snapshot.ports} if snapshot else {} for snapshot in snapshots]
        parts += [
            (None, name, [_of_port(each.get(name)) for each in ports])
            for name in ports[0] | ports[1]
            if name == finding.port or finding.component in ("network", "links")
        ]
        for gpu, port, (before, after) in parts:
            for name in before | after:
                first, last = before.get(name), after.get(name)
                if finding.gpu or finding.port or first != last:
                    yield ClaimedCounter(
                        name=name, gpu=gpu, port=port, sitting=number, before=first, after=last
                    )


def _of_gpu(snapshot: GpuHealth) -> dict[str, Count]:
    counts: dict[str, Count] = {}
    for name in GPU_COUNTERS:
        value = getattr(snapshot, name)
        counts |= {f"{name}.{k}": v for k, v in value.items()} if isinstance(value, dict) else {name: value}
    return counts


def _of_port(port: Port | None) -> dict[str, Count]:
    return {"active": port.active, "rate_gbit_s": port.rate_gbit_s, **port.errors} if port else {}


def _failing_row(finding: Finding, rows: Sequence[str], run: ClaimEvidence) -> ClaimedRow | None:
    """The row that shows the fault in this run."""
    row = next((run.rows[row].claimed for row in rows if row in run.rows), None)
    if row is None:
        return None
    missed = (one for one in finding.checks if one.status == "FAIL" and one.row == row.name)
    limits = [one.limit for one in missed if RULES[one.name].limits_rate and isinstance(one.limit, float)]
    return row.model_copy(update={"limit": max(limits, default=None)})
