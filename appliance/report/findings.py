"""The judge's findings and regressions in words."""

from collections.abc import Iterable, Sequence

from appliance.groups import group_by, unique
from appliance.judge.comparability import Difference
from appliance.judge.model import DECIDING, Check, Finding, GpuIdentity, ListedWaiver
from appliance.judge.watch.model import ClimbingCounter, Drift
from appliance.report.document import Notice
from appliance.report.table import Cell, Tone
from appliance.report.text import joined
from appliance.words import MAX_NAMED, listed, some

COMPONENTS = {"gpus": "GPUs", "folder": "folder of runs"}  # the others go by their names
STATUS_TONES: dict[str, Tone] = {"FAIL": "bad", "INCONCLUSIVE": "warn", "PASS": "good", "NOTE": ""}
MAX_OTHERS = 3  # checks of other names that one finding spells out


def status_cell(status: str) -> Cell:
    return Cell(status.replace("_", " "), tone=STATUS_TONES.get(status, "dim"))


def component(finding: Finding) -> str:
    if finding.gpu:
        return f"{finding.gpu.kind} {finding.gpu.index}"
    if finding.gpus:
        return f"all {len(finding.gpus)} {finding.gpus[0].kind}s"
    return finding.port or finding.switch or f"the {COMPONENTS.get(finding.component, finding.component)}"


def part_names(findings: Iterable[Finding]) -> str:
    """Such as "GPU 3 and the links"."""
    names = unique("the network port " * bool(one.port) + component(one) for one in findings)
    return listed(names) if len(names) <= MAX_NAMED else some(names)


def gpu_names(gpus: Iterable[GpuIdentity | None]) -> str:
    """Such as "GPU 3", "GPUs 0, 2" or "GPUs 0 to 7"."""
    kinds = {gpu.index: gpu.kind for gpu in gpus if gpu}
    if not kinds:
        return ""
    first, last = min(kinds), max(kinds)
    if len(kinds) == last - first + 1 > 2:
        return f"{kinds[first]}s {first} to {last}"
    return f"{kinds[first]}{'s' if len(kinds) > 1 else ''} {', '.join(map(str, sorted(kinds)))}"


def card_lines(gpu: GpuIdentity | None) -> list[str]:
    """The line by which to find the card, if anything is known of it."""
    if not gpu:
        return []
    known = joined(
        gpu.uuid, gpu.serial and f"serial {gpu.serial}", gpu.pci_address and f"PCI {gpu.pci_address}"
    )
    return [f"Card: {known}."] if known else []


def cause_lines(check: Check) -> list[str]:
    return [f"Likely cause: {check.cause}."] if check.cause else []


def check_names(finding: Finding) -> list[str]:
    """The names of the checks that gave it its status."""
    return unique(one.name for one in finding.checks if one.status == finding.status)


def _by_name(checks: Iterable[Check]) -> dict[str, str]:
    """The text of the first check of each name, and where else that check found something."""
    texts = {}
    for name, (first, *others) in group_by(checks, lambda one: one.name).items():
        rows = unique(one.row for one in others if one.row and one.row != first.row)
        more = f" (also in {some(rows)})" if rows else f" (and {len(others)} more)"
        texts[name] = first.text + more * bool(others)
    return texts


def action_text(finding: Finding | ClimbingCounter | Drift) -> str:
    return f"{finding.action}. {finding.next_step or ''}".strip()


def waiver_subject(waiver: ListedWaiver) -> str:
    return joined(some(waiver.node or ()), waiver.component)


def waiver_terms(waiver: ListedWaiver) -> str:
    return joined(
        waiver.until and f"until {waiver.until}", waiver.repaired and f"repaired on {waiver.repaired}"
    )


def fault_line(finding: Finding) -> str:
    """A finding in one line, with every kind of fault that it has and the action."""
    what = "; ".join(_by_name(finding.checks).values())
    return f"{joined(finding.node, component(finding))}: {what}. Action: {action_text(finding)}"


def fault_lines(findings: Iterable[Finding], run: str = "") -> list[str]:
    """A line for each. On a page of several runs, it starts with the name of its `run`."""
    return [f"in {run}, " * bool(run) + fault_line(one) for one in findings]


def change_text(change: Difference) -> str:
    return f"{change.what} {change.base} → {change.other}"


def alike_findings(findings: Iterable[Finding]) -> list[list[Finding]]:
    """The findings in groups that say the same of several GPUs of a node, or of several nodes."""
    return list(group_by(findings, _likeness).values())


def _likeness(one: Finding) -> object:
    lead = one.checks[0]
    what = (lead.name, lead.row) if lead.row else one.cause  # rates differ in their last digits
    key = (one.node, one.action, what) if one.gpu else (one.port, one.switch, one.cause, len(one.gpus))
    return one.status, frozenset(check_names(one)), key


def finding_notices(findings: Iterable[Finding], *, name_nodes: bool) -> list[Notice]:
    return [finding_notice(group, name_nodes=name_nodes) for group in alike_findings(findings)]


def finding_notice(group: Sequence[Finding], *, name_nodes: bool, name_card: bool = True) -> Notice:
    """One of the groups of `alike_findings`: what was found, why, on which card, and what to do."""
    first = group[0]
    who = component(first) if first.gpus else gpu_names(one.gpu for one in group)
    lead, *rest = first.checks
    nodes = some(unique(one.node for one in group if one.node)) if name_nodes else None
    rest = [one for one in rest if not (first.gpus and (one.name, one.row) == (lead.name, lead.row))]
    others = _by_name(one for one in rest if one.status in DECIDING or first.status == "NOTE")
    lines = cause_lines(lead)
    lines += [f"Also {name}: {text}." for name, text in list(others.items())[:MAX_OTHERS]]
    if unspelled := list(others)[MAX_OTHERS:]:
        lines.append(f"Also: {some(unspelled)}.")
    if name_card and len(group) == 1:
        lines += card_lines(first.gpu)
    lines.append(f"Action: {action_text(first)}")
    if len({one.cause for one in group}) > 1:
        who = joined(who, f"such as {component(first)}")
    title = ": ".join(filter(None, [f"{first.status} {lead.name}", joined(nodes, who), lead.text]))
    return Notice(STATUS_TONES[first.status], title, lines=lines)
