"""What the terminal, the page and Markdown all say of a verdict on several nodes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import yaml

from appliance.hardware.model import Board
from appliance.judge.model import DECIDING, Check, Finding, GpuIdentity, NodeVerdict, Verdict
from appliance.report.faults import component
from appliance.report.sheet import Cell, Sheet
from appliance.report.text import joined
from appliance.words import counted

TONES = {"FAIL": "bad", "INCONCLUSIVE": "warn", "PASS": "good", "NOTE": ""}


@dataclass(frozen=True)
class Remark:
    """One kind of check that decided nothing, over all the nodes that have it."""

    name: str
    nodes: list[str]  # empty if it is about the fleet as a whole
    messages: dict[str, list[str]]  # each with its own nodes
    next_step: str | None


def tone(status: str) -> str:
    return TONES.get(status, "dim")


def opening(verdict: Verdict) -> str:
    """Such as "6 of 16 nodes fail"."""
    total, counts = len(verdict.nodes), Counter(node.verdict for node in verdict.nodes)
    failing, unsure = counts["FAIL"], counts["INCONCLUSIVE"]
    in_doubt = f"{'is' if unsure == 1 else 'are'} inconclusive"
    if failing:
        text = f"{failing} of {counted(total, 'node')} {'fails' if failing == 1 else 'fail'}"
        return f"{text}, and {unsure} {in_doubt}" if unsure else text
    if unsure:
        text = f"{unsure} of {counted(total, 'node')} {in_doubt}"
    else:
        text = "1 node passes" if total == 1 else f"{total} of {total} nodes pass"
    if verdict.verdict == "FAIL":
        return f"The fleet fails as a whole; {text}"
    return text if unsure or verdict.verdict == "PASS" else f"The fleet is inconclusive as a whole; {text}"


def judge_name(verdict: Verdict) -> str:
    judge = verdict.judged_by
    return f"bench {judge.version} (commit {judge.commit})" if judge.commit else f"bench {judge.version}"


def dates(verdict: Verdict) -> str:
    days = sorted({f"{node.started:%Y-%m-%d}" for node in verdict.nodes if node.started})
    if not days:
        return "not recorded"
    return f"{days[0]} to {days[-1]} (UTC)" if len(days) > 1 else f"{days[0]} (UTC)"


def spec_lines(verdict: Verdict) -> list[str]:
    """As YAML, with a line for each section."""
    lines = (
        yaml.safe_dump([value], default_flow_style=True, sort_keys=False, allow_unicode=True, width=1 << 30)
        for value in verdict.spec.values()
    )
    written = [f"{key}: {line.strip()[1:-1]}" for key, line in zip(verdict.spec, lines, strict=True)]
    return written or ["none, so only the built-in rules apply"]


def worst_first(verdict: Verdict) -> list[NodeVerdict]:
    return sorted(verdict.nodes, key=lambda node: (*DECIDING, "PASS").index(node.verdict))


def nodes_sheet(verdict: Verdict, links: dict[str, str] | None = None) -> Sheet:
    """The worst first. `links` has the id to which a node's name leads."""
    found = defaultdict(list)
    for one in deciding_findings(verdict):
        found[one.node].append(one)
    lines = []
    for node in worst_first(verdict):
        own = [one for one in found[node.name] if one.status == node.verdict]
        lines.append(
            {
                "node": Cell(node.name, link=(links or {}).get(node.name, "")),
                "verdict": Cell(node.verdict, tone=tone(node.verdict)),
                "hardware": node.hardware,
                "power reached": _power_range(node),
                "because of": _because(own, len(node.gpus)),
            }
        )
    return Sheet.of(lines).without_empty("power reached")


def _power_range(node: NodeVerdict) -> str | None:
    """Over its GPUs, as a share of their limits."""
    shares = sorted(round(one.share_pct) for one in node.power)
    return " to ".join(map(str, dict.fromkeys([shares[0], shares[-1]]))) + "%" if shares else None


def power_line(node: NodeVerdict) -> str | None:
    each = ", ".join(f"GPU {one.gpu} {one.share_pct:.0f}%" for one in node.power)
    return f"Share of the power limit reached: {each}" if each else None


def _because(findings: Sequence[Finding], gpu_count: int) -> str:
    """Such as "GPUs 0, 1: outlier (replace)"."""
    alike = defaultdict(list)
    for one in findings:
        alike[one.checks[0].name, one.action, one.gpu.kind if one.gpu else component(one)].append(one)
    parts = []
    for (name, action, kind), group in alike.items():
        indices = [str(one.gpu.index) for one in group if one.gpu]
        who = f"{kind}s {', '.join(indices)}" if len(indices) > 1 else component(group[0])
        if len(indices) == gpu_count > 2:
            who = f"all {gpu_count} {kind}s"
        parts.append(f"{who}: {name} ({action})")
    return "; ".join(parts)


def deciding_findings(verdict: Verdict) -> list[Finding]:
    return [one for one in verdict.findings if one.status in DECIDING]


def findings_sheet(findings: Sequence[Finding], links: dict[int, str] | None = None) -> Sheet:
    """`links` has the id of each finding's claim, by the `id` of the finding."""
    lines = [
        {
            "status": Cell(one.status, tone=tone(one.status)),
            "node": one.node or "all",
            "component": Cell(component(one), link=(links or {}).get(id(one), "")),
            "serial": one.gpu and (one.gpu.serial or one.gpu.uuid),
            "finding": f"{one.checks[0].name}: {one.cause}",
            "action": f"{one.action}. {one.next_step or ''}".strip(),
        }
        for one in findings
    ]
    return Sheet.of(lines).without_empty("serial")


def spread_over_nodes(findings: Sequence[Finding], limit: int) -> list[Finding]:
    """At most `limit`, in their order. It drops a node's repeats of one fault, then the commonest faults."""
    kinds = Counter(one.checks[0].name for one in findings)
    seen, turns = Counter[tuple[str | None, str]](), []
    for place, one in enumerate(findings):
        kind = one.checks[0].name
        seen[one.node, kind] += 1
        turns.append((seen[one.node, kind], kinds[kind], place))
    return [findings[place] for place in sorted(place for *_, place in sorted(turns)[:limit])]


def each_check(verdict: Verdict) -> list[tuple[str | None, Check]]:
    """With the name of its node, in a fleet."""
    if len(verdict.nodes) == 1:
        return [(None, one) for one in verdict.checks]
    of_all = [(None, one) for one in verdict.checks if one.node is None]
    return [*of_all, *((node.name, one) for node in verdict.nodes for one in node.checks)]


def remarks(verdict: Verdict, status: str) -> list[Remark]:
    """Those that call for an action come first."""
    kinds = defaultdict(list)
    for node, one in each_check(verdict):
        if one.status == status:
            kinds[not one.action, one.name, one.next_step].append((node, one))
    found = []
    for (_, name, next_step), each in sorted(kinds.items(), key=lambda pair: pair[0][0]):
        messages: dict[str, list[str]] = defaultdict(list)
        for node, one in each:
            messages[one.message] += [node] if node else []
        nodes = list(dict.fromkeys(node for node, _ in each if node))
        found.append(Remark(name, nodes, dict(messages), next_step))
    return found


def named(nodes: Sequence[str], verdict: Verdict, limit: int | None = None) -> str:
    if not nodes:
        return "the fleet" if len(verdict.nodes) > 1 else verdict.nodes[0].name
    if len(set(nodes)) == len(verdict.nodes):
        return f"all {len(verdict.nodes)} nodes"
    rest = len(nodes[limit:]) if limit else 0
    return ", ".join(nodes[:limit]) + (f" and {rest} more" if rest else "")


def passed_everywhere(verdict: Verdict) -> list[str]:
    """The names of the checks that passed somewhere, and were FAIL or INCONCLUSIVE nowhere."""
    checks = [one for _, one in each_check(verdict)]
    troubled = {one.name for one in checks if one.status in DECIDING}
    return list(
        dict.fromkeys(one.name for one in checks if one.status == "PASS" and one.name not in troubled)
    )


def chassis_serials(board: Board) -> str | None:
    """The product's serial is the one that a vendor's support asks for. Often the chassis has the same."""
    others = {"chassis": board.chassis_serial, "motherboard": board.motherboard_serial}
    named_others = (
        f"{part} {serial}" for part, serial in others.items() if serial not in (None, board.system_serial)
    )
    return joined(board.system_serial, *named_others) or None


def serials_sheet(verdict: Verdict) -> Sheet:
    """A line for each node. A card that tells no serial is given by its UUID."""

    def cards(gpus: Sequence[GpuIdentity]) -> str:
        return joined(
            *(f"{gpu.index}:\N{NO-BREAK SPACE}{gpu.serial or gpu.uuid or 'unknown'}" for gpu in gpus)
        )

    lines = [
        {
            "node": node.name,
            "verdict": Cell(node.verdict, tone=tone(node.verdict)),
            "chassis": chassis_serials(node.chassis) or "unknown",
            "cards, by index": cards(node.gpus) or None,
        }
        for node in verdict.nodes
    ]
    return Sheet.of(lines)
