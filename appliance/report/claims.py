"""A claim in words and tables. Each can be read, or printed, without the rest of the verdict."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from appliance.hardware.kernel_log import as_dmesg
from appliance.judge.model import Claim, ClaimedCounter, Finding, Verdict
from appliance.report.faults import component, paragraphs
from appliance.report.fleet import chassis_serials
from appliance.report.sheet import Cell, Sheet
from appliance.report.text import joined
from appliance.words import some

COUNTER_NAMES = {
    "ecc_uncorrected": "uncorrectable ECC errors since the driver was loaded",
    "ecc_uncorrected_lifetime": "uncorrectable ECC errors in its life",
    "ecc_corrected": "corrected ECC errors since the driver was loaded",
    "ecc_corrected_lifetime": "corrected ECC errors in its life",
    "repair_pending": "memory repair pending",
    "repair_failed": "memory repair failed",
    "pcie_replays": "PCIe replays",
    "aer": "AER errors",
    "links_up": "GPU links up",
    "narrow_links": "narrow GPU links",
    "link_errors": "GPU link errors",
    "slowdown_s": "seconds of slowdown",
    "rate_gbit_s": "rate in Gbit/s",
}
VERSION_NAMES = {
    "vbios": "VBIOS",
    "bios": "BIOS",
    "cuda": "CUDA",
    "rocm": "ROCm",
    "nccl": "NCCL",
    "image_digest": "image",
}
STATES = ("links_up", "active", "rate_gbit_s")  # for which 0 is no good news


@dataclass(frozen=True)
class WordedClaim:
    title: str
    lines: list[str]
    facts: list[tuple[str, str]]
    xids: Sheet
    counters: Sheet
    notes: list[str]  # on the evidence that is empty or unknown
    kernel_lines: list[str]
    how_to_repeat: str
    command: str


def claims_by_finding(verdict: Verdict) -> dict[int, Claim]:
    """By the `id` of the finding."""
    claims = {(one.node, one.component, one.gpu, one.port): one for one in verdict.claims}
    keys = {id(one): (one.node, one.component, one.gpu, one.port) for one in verdict.findings if one.is_fault}
    return {finding: claims[key] for finding, key in keys.items() if key in claims}


def worded(finding: Finding, claim: Claim) -> WordedClaim:
    [paragraph] = paragraphs([finding], name_nodes=True, name_cards=False)
    gpu, board, retest = claim.gpu, claim.chassis, claim.retest
    card = gpu and joined(
        f"serial {gpu.serial or 'unknown'}", gpu.model, gpu.uuid, gpu.pci_address and f"PCI {gpu.pci_address}"
    )
    facts = {
        "Card" if gpu else "Component": card or component(finding),
        "Chassis": joined(f"serial {chassis_serials(board) or 'unknown'}", board.system),
        "Versions": joined(
            *(f"{VERSION_NAMES.get(name, name)} {value}" for name, value in claim.versions if value)
        ),
        "Run": joined(claim.run, claim.started and f"started {_moment(claim.started)}"),
    }
    where = f"On {claim.node}"
    if retest.nodes > 1:
        where = f"On all {retest.nodes} nodes of the run at once, each with its own --node-rank"
    outcome = "this exits 1 when it meets the fault"
    if retest.needs_other_runs:
        outcome = "run this, and then judge its folder together with the other nodes' runs"
    return WordedClaim(
        title=paragraph.title,
        lines=paragraph.lines,
        facts=list(facts.items()),
        xids=xids_sheet(claim),
        counters=_counters_sheet(claim),
        notes=_notes(claim),
        kernel_lines=[as_dmesg(line) for line in claim.kernel_lines or ()],
        how_to_repeat=f"{where}, {outcome}:",
        command=retest.command,
    )


def brief_lines(claim: Claim, *, one_node: bool) -> list[str]:
    """For the terminal, below the finding."""
    serials = chassis_serials(claim.chassis) if one_node else None
    lines = [f"Chassis: serial {serials}."] if serials else []
    for xid, meaning, when, *_ in xids_sheet(claim).rows:
        lines.append(f"Xid {xid.text} ({meaning.text}): {when.text}.")
    return [*lines, f"Show it again: {claim.retest.command}"]


def _moment(time: datetime) -> str:
    return f"{time.astimezone(UTC) if time.tzinfo else time:%Y-%m-%d %H:%M:%S} UTC"


def xids_sheet(claim: Claim) -> Sheet:
    """The repeats of one code in one row share a line."""
    times = defaultdict(list)
    for one in claim.xids or ():
        during = f"in {one.row}" if one.row else "during the run" if one.during_run else "before the run"
        where = joined(during, not claim.gpu and f"on GPU {one.gpu}")
        times[one.code, one.meaning, where].append(_moment(one.time) if one.time else "time not recorded")
    lines = [
        {"Xid": code, "meaning": meaning or "not in bench's list", "when": f"{some(each)}, {where}"}
        for (code, meaning, where), each in times.items()
    ]
    return Sheet.of(lines)


def _label(counter: ClaimedCounter, claim: Claim) -> str:
    name, _, key = counter.name.partition(".")
    label = COUNTER_NAMES.get(name, name.replace("_", " ") if counter.gpu is not None else name)
    owner = None if claim.gpu or claim.port else counter.port or f"GPU {counter.gpu}"
    resumed = counter.sitting > 1 and f"after resumption {counter.sitting - 1}"
    return joined(owner, f"{label} ({key})" if key else label, resumed)


def _count(value: bool | float | None) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "unknown" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:,.6g}"


def _is_unread(counter: ClaimedCounter) -> bool:
    return counter.before is None and counter.after is None


def _is_quiet(counter: ClaimedCounter) -> bool:
    return counter.before == counter.after == 0 and counter.name not in STATES


def _counters_sheet(claim: Claim) -> Sheet:
    lines = [
        {
            "counter": _label(one, claim),
            "before": _count(one.before),
            "after": Cell(_count(one.after), tone="" if one.before == one.after else "bad"),
        }
        for one in claim.counters
        if not (_is_quiet(one) or _is_unread(one))
    ]
    return Sheet.of(lines, ["counter"])


def _notes(claim: Claim) -> list[str]:
    def listed(title: str, counters: Sequence[ClaimedCounter]) -> list[str]:
        return [f"{title}: {'; '.join(_label(one, claim) for one in counters)}."] if counters else []

    notes = listed("Zero before and after", [one for one in claim.counters if _is_quiet(one)])
    notes += listed("Not reported", [one for one in claim.counters if _is_unread(one)])
    if claim.xids == []:
        notes.append("The driver reported no Xid.")
    elif claim.xids is None and claim.gpu:
        notes.append("No Xids were read from this card.")
    if claim.kernel_lines is None:
        notes.append("The run did not record the kernel log. Attach the host's `dmesg`.")
    elif not claim.kernel_lines:
        notes.append("The run kept no line of the kernel log about it.")
    return notes
