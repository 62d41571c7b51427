"""The tables of a verdict: its nodes, its findings and its serial numbers."""

from collections import Counter
from collections.abc import Mapping, Sequence

from appliance.groups import group_by
from appliance.hardware.model import Board
from appliance.judge.model import DECIDING, Finding, NodeVerdict, Subject, Verdict
from appliance.report.document import Block, Depth, Detail, Fold, Prose, Section
from appliance.report.findings import action_text, component, gpu_names, status_cell
from appliance.report.table import Cell, Table, TableLine
from appliance.report.text import joined, span

FEW_NODES = 40  # in a larger fleet, the nodes that pass are folded away
MAX_FINDINGS = 1000  # in the table, so that a page of a thousand failing nodes is fit to mail


def judge_name(verdict: Verdict) -> str:
    judge = verdict.judged_by
    return f"bench {judge.version} (commit {judge.commit})" if judge.commit else f"bench {judge.version}"


def nodes_section(
    verdict: Verdict, findings: Sequence[Finding], links: Mapping[Subject, str], *, verbose: bool
) -> Section:
    """A line for each node, the worst first. Every format names each faulty component here."""
    found = group_by(findings, lambda one: one.node)
    nodes = sorted(verdict.nodes, key=lambda node: (*DECIDING, "PASS").index(node.verdict))
    lines = [_node_line(node, found[node.name], links) for node in nodes]
    passing = sum(node.verdict == "PASS" for node in nodes)
    if verbose or not passing or len(nodes) <= FEW_NODES:
        return Section("Nodes", [Table.of(lines)], "fleet-nodes")
    fold = Fold(f"{passing} that pass", [Table.of(lines[-passing:])])
    rest = Detail(Depth.FULL, lambda: [fold], [Prose(f"--verbose lists the {passing} that pass.", "dim")])
    return Section("Nodes", [Table.of(lines[:-passing]), rest], "fleet-nodes")


def _node_line(node: NodeVerdict, findings: Sequence[Finding], links: Mapping[Subject, str]) -> TableLine:
    shares = sorted(round(one.share_pct) for one in node.power)
    power = f"{span(shares[0], shares[-1])}%" if shares else None
    first_claim = next((links[one.subject] for one in findings if one.subject in links), "")
    return {
        "node": Cell(node.name, link=first_claim),
        "verdict": status_cell(node.verdict),
        "hardware": node.hardware,
        "power reached": power,
        "because of": _because([one for one in findings if one.status == node.verdict]),
    }


def _because(findings: Sequence[Finding]) -> str:
    """Such as "GPUs 0, 1: outlier (replace)"."""
    alike = group_by(
        findings, lambda one: (one.checks[0].name, one.action, one.gpu.kind if one.gpu else component(one))
    )
    return "; ".join(
        f"{gpu_names(one.gpu for one in group) or kind}: {name} ({action})"
        for (name, action, kind), group in alike.items()
    )


def findings_table(findings: Sequence[Finding], links: Mapping[Subject, str]) -> list[Block]:
    """A line for each component. `links` has the id of each claim's fold, by its subject."""
    lines: list[TableLine] = [
        {
            "status": status_cell(one.status),
            "node": one.node or "all",
            "component": Cell(component(one), link=links.get(one.subject, "")),
            "serial": (one.gpu.serial or one.gpu.uuid) if one.gpu else None,
            "finding": f"{one.checks[0].name}: {one.cause}",
            "action": action_text(one),
        }
        for one in spread_over_nodes(findings, MAX_FINDINGS)
    ]
    legend = "One for each component, the gravest first. INCONCLUSIVE means that evidence is missing."
    return [Prose(legend, "dim"), not_all_shown(len(findings) - len(lines)), Table.of(lines)] if lines else []


def not_all_shown(rest: int) -> Prose:
    return Prose(f"Not all are shown: --format json has {rest} more." if rest > 0 else "", "warn")


def spread_over_nodes(findings: Sequence[Finding], limit: int) -> list[Finding]:
    """At most `limit` findings, in order. It drops a node's repeats of a fault, then the commonest faults."""
    kinds = Counter(one.checks[0].name for one in findings)
    seen, turns = Counter[tuple[str | None, str]](), []
    for place, one in enumerate(findings):
        kind = one.checks[0].name
        seen[one.node, kind] += 1
        turns.append((seen[one.node, kind], kinds[kind], place))
    return [findings[place] for place in sorted(place for *_, place in sorted(turns)[:limit])]


def chassis_serials(board: Board) -> str | None:
    """The product's serial, which a vendor's support asks for, and any others that differ from it."""
    others = {"chassis": board.chassis_serial, "motherboard": board.motherboard_serial}
    named_others = (
        f"{part} {serial}" for part, serial in others.items() if serial not in (None, board.system_serial)
    )
    return joined(board.system_serial, *named_others) or None


def serials_section(verdict: Verdict) -> Section:
    lines: list[TableLine] = [
        {
            "node": node.name,
            "verdict": status_cell(node.verdict),
            "chassis": chassis_serials(node.chassis) or "unknown",
            "cards, by index": joined(
                *(f"{gpu.index}:\N{NO-BREAK SPACE}{gpu.serial or gpu.uuid or 'unknown'}" for gpu in node.gpus)
            ),
        }
        for node in verdict.nodes
    ]
    legend = "A card with no serial is given by its UUID. Only a run as root can read the chassis' serial."
    return Section("Serial numbers", [Prose(legend, "dim"), Table.of(lines)], "serials")
