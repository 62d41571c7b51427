"""What needs attention on a watched node, in words."""

from collections.abc import Iterator, Sequence

from appliance.groups import group_by, unique
from appliance.judge.watch.model import ClimbingCounter, Drift, Regression, WatchedNode
from appliance.report.document import Notice
from appliance.report.findings import action_text, card_lines, change_text, finding_notices, gpu_names
from appliance.report.text import joined, number, span
from appliance.words import some


def node_notices(node: WatchedNode) -> Iterator[Notice]:
    """The gravest first. What a node leaves in doubt is told only if it has no fault."""
    yield from finding_notices((one for one in node.findings if one.status == node.verdict), name_nodes=True)
    yield from regression_notices(node.host, node.regressions)
    by_part = group_by(node.counters, lambda one: (one.gpu, one.port))
    by_quantity = group_by(node.drifts, lambda one: one.quantity)
    yield from (_climbing(node.host, counters) for counters in by_part.values())
    yield from (_drifting(node.host, drifts) for drifts in by_quantity.values())
    if node.silent:
        title = f"SILENT {node.host}: no run since {node.night}, while the other nodes go on"
        yield Notice("warn", title, lines=["If it was retired, move its runs out of the folder."])


def regression_notices(host: str, regressions: Sequence[Regression]) -> Iterator[Notice]:
    """A notice for each night on which some regressions began."""
    for night, group in sorted(group_by(regressions, lambda one: one.since).items()):
        group.sort(key=lambda one: one.change_pct)
        worst = group[0]
        losses = span(*(f"{-one.change_pct:.0f}" for one in (group[-1], worst)))
        rows = some(unique(one.row for one in group))
        who = joined(host, gpu_names(one.gpu for one in group))
        rates = f"{number(worst.before)} → {number(worst.latest)} {worst.unit}".rstrip()
        lines = [f"Worst: {joined(worst.row, gpu_names([worst.gpu]))}, {rates} ({worst.change_pct:+.1f}%)."]
        changed = some(unique(change_text(change) for one in group for change in one.changes), "; ")
        lines.append(
            f"Changed that night: {changed}." if changed else "No software or card changed that night."
        )
        if any(one.against_replaced_card for one in group):
            lines.append("A new card is held to the rate of the card that it replaced.")
        lines += [*card_lines(worst.gpu), f"First slow run: {worst.since_run}"]
        yield Notice("bad", f"SLOWER {who}: by {losses}% since {night}, in {rows}", lines=lines)


def climb_text(one: ClimbingCounter) -> str:
    return f"{one.counter} rose from {one.first:,} to {one.latest:,}, starting on {one.since}"


def drift_text(one: Drift) -> str:
    verb = "rose" if one.latest > one.before else "fell"
    return f"its {one.quantity} in {one.row} {verb} from {one.before:.0f} to {one.latest:.0f} {one.unit}"


def _climbing(host: str, counters: Sequence[ClimbingCounter]) -> Notice:
    lead, *others = sorted(counters, key=lambda one: not one.is_grave)
    title = f"CLIMBING {joined(host, lead.port or gpu_names([lead.gpu]))}: {climb_text(lead)}"
    lines = [*(f"Also {climb_text(one)}." for one in others), *card_lines(lead.gpu)]
    return Notice("bad" if lead.is_grave else "warn", title, lines=[*lines, f"Action: {action_text(lead)}"])


def _drifting(host: str, drifts: Sequence[Drift]) -> Notice:
    worst = max(drifts, key=lambda one: abs(one.latest - one.before))
    who = joined(
        host, gpu_names(one.gpu for one in drifts), len(drifts) > 1 and f"such as GPU {worst.gpu.index}"
    )
    lines = [*card_lines(worst.gpu), f"Action: {action_text(worst)}"]
    return Notice("warn", f"DRIFTING {who}: {drift_text(worst)}, since {worst.since}", lines=lines)
