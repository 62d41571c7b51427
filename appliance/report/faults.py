"""A verdict's findings in words, and a run's faults, which every view puts first."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from appliance.judge.faults import faults
from appliance.judge.model import DECIDING, Check, Finding
from appliance.report.text import joined
from appliance.results.model import Result
from appliance.words import some

COMPONENTS = {
    "gpus": "the GPUs",
    "links": "the links",
    "network": "the network",
    "storage": "the storage",
    "host": "the host",
    "run": "the run",
    "fleet": "the fleet",
    "folder": "the folder of runs",
}
MAX_OTHERS = 3  # checks of other names that one finding spells out


@dataclass(frozen=True)
class Paragraph:
    status: str
    title: str
    lines: list[str]
    findings: Sequence[Finding] = ()


def component(finding: Finding) -> str:
    if finding.gpu:
        return f"{finding.gpu.kind} {finding.gpu.index}"
    return finding.port or COMPONENTS[finding.component]


def _own_words(one: Check) -> str:
    return one.text


def one_line(finding: Finding) -> str:
    """Every kind of fault that it has, and the action."""
    by_name = {one.name: _own_words(one) for one in reversed(finding.checks)}
    what = "; ".join(reversed(by_name.values()))
    return f"{joined(finding.node, component(finding))}: {what}. Action: {finding.action}."


def fault_lines(result: Result) -> list[str]:
    return [one_line(finding) for finding in faults(result)]


def with_faults(result: Result, document: dict[str, Any]) -> dict[str, Any]:
    """A JSON document of the run, with `faults` as its first key if it has any."""
    found = [finding.model_dump(mode="json") for finding in faults(result)]
    return {"faults": found} | document if found else document


def paragraphs(findings: Sequence[Finding], *, name_nodes: bool, name_cards: bool = True) -> list[Paragraph]:
    """Findings that say the same of several GPUs of a node, or of several nodes, share a paragraph."""
    groups: dict[object, list[Finding]] = defaultdict(list)
    for one in findings:
        lead = one.checks[0]
        what = (lead.name, lead.row) if lead.row else one.cause  # rates differ in their last digits
        names = frozenset(check.name for check in one.checks if check.status == one.status)
        groups[
            (one.node, one.status, one.action, what, names)
            if one.gpu
            else (one.port, one.status, one.cause, names)
        ].append(one)
    return [_paragraph(group, name_nodes=name_nodes, name_cards=name_cards) for group in groups.values()]


def _paragraph(group: Sequence[Finding], *, name_nodes: bool, name_cards: bool) -> Paragraph:
    first, gpu = group[0], group[0].gpu
    lead, who = first.checks[0], component(first) if gpu else None
    nodes = some(list(dict.fromkeys(one.node for one in group if one.node))) if name_nodes else None
    if gpu and len(group) > 1:
        who = f"{gpu.kind}s {', '.join(str(one.gpu.index) for one in group if one.gpu)}"
    others = defaultdict(list)
    for one in first.checks[1:]:
        if one.status in DECIDING or first.status == "NOTE":
            others[one.name].append(one)
    lines = [f"Likely cause: {lead.cause}."] if lead.cause else []
    for name, checks in list(others.items())[:MAX_OTHERS]:
        more = f" (and {len(checks) - 1} more)" if len(checks) > 1 else ""
        lines.append(f"Also {name}: {_own_words(checks[0])}{more}.")
    if rest := list(others)[MAX_OTHERS:]:
        lines.append(f"Also: {some(rest)}.")
    if name_cards and gpu and len(group) == 1 and (gpu.uuid or gpu.serial or gpu.pci_address):
        serial, address = gpu.serial and f"serial {gpu.serial}", gpu.pci_address and f"PCI {gpu.pci_address}"
        lines.append(f"Card: {joined(gpu.uuid, serial, address)}.")
    lines.append(f"Action: {first.action}. {first.next_step or ''}".strip())
    if len({one.cause for one in group}) > 1:
        who = joined(who, f"such as {component(first)}")
    title = ": ".join(filter(None, [f"{first.status} {lead.name}", joined(nodes, who), _own_words(lead)]))
    return Paragraph(first.status, title, lines, group)
