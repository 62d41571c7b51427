"""The page of `bench watch`: the nodes, and what needs attention on them."""

from collections.abc import Iterator
from dataclasses import replace

from appliance.judge.watch.fleet import WatchedFleet
from appliance.judge.watch.model import ClimbingCounter, FleetWatch, WatchedNode
from appliance.report.document import Block, Depth, Detail, Document, Notice, Prose, Section
from appliance.report.findings import finding_notices, gpu_names, regression_notices, status_cell
from appliance.report.sections.nights import nights_calendar
from appliance.report.table import Cell, Table, TableLine
from appliance.report.text import joined
from appliance.words import counted, some

MAX_QUIET_NODES = 16  # in the brief table
MAX_UNREAD = 50


def watch_page(fleet: WatchedFleet) -> Document:
    state = fleet.state
    nodes = sorted(state.nodes, key=lambda node: (not node.is_failing, not _needs_attention(node)))
    table, notices = Table.of([_line(node) for node in nodes]), [list(_notices(node)) for node in nodes]
    limit = MAX_QUIET_NODES + sum(map(_needs_attention, nodes))
    brief: list[Block] = [replace(table, rows=table.rows[:limit])]
    brief += [Prose(f"and {len(nodes) - limit} more", "dim")] if len(nodes) > limit else []
    nights = " to ".join(map(str, sorted({state.first_night, state.last_night})))
    return Document(
        _headline(state),
        [
            Detail(Depth.EXHAUSTIVE, lambda: nights_calendar(fleet, nodes, table, notices), brief),
            *(notice for own in notices for notice in own),
            Section("", [Prose(note, "dim") for note in _footnotes(state)]),
        ],
        intro=[Prose(f"{counted(state.runs, 'run')} of {counted(len(nodes), 'node')}, {nights}.")],
        recap=f"{_headline(state)}.",
    )


def _needs_attention(node: WatchedNode) -> bool:
    return node.is_failing or node.silent or bool(node.counters)


def _headline(state: FleetWatch) -> str:
    count, nodes = sum(map(_needs_attention, state.nodes)), counted(len(state.nodes), "node")
    gaps = []
    if lost := len(state.lost_runs):
        gaps.append(f"{lost} {'file or folder was' if lost == 1 else 'files or folders were'} left out")
    if state.missing_nodes:
        gaps.append(f"the spec orders {counted(state.missing_nodes, 'more node')}")
    if count:
        return "; ".join([f"{count} of {nodes} {'needs' if count == 1 else 'need'} attention", *gaps])
    if gaps:
        return f"INCONCLUSIVE: {'; '.join(gaps)}"
    if not any(node.compared for node in state.nodes):
        return f"No fault on {nodes}, and no history to compare with yet"
    return f"No regression and no fault on {nodes}"


def _line(node: WatchedNode) -> TableLine:
    return {
        "node": node.host,
        "last night": Cell(joined(node.night, node.silent and "silent"), tone="warn" if node.silent else ""),
        "verdict": status_cell(node.verdict),
        "rates": _rates_cell(node),
        "counters": Cell("climbing", tone="warn") if node.counters else None,
    }


def _rates_cell(node: WatchedNode) -> Cell:
    if node.regressions:
        worst = min(node.regressions, key=lambda one: one.change_pct)
        return Cell(f"{-worst.change_pct:.0f}% slower", tone="bad")
    if not node.compared:
        return Cell("no history", tone="dim")
    return Cell(joined("steady", node.without_history and f"{node.without_history} new"))


def _climb(one: ClimbingCounter) -> str:
    where = one.port or gpu_names([one.gpu])
    return f"{where}: {one.counter} rose from {one.first:,} to {one.latest:,}, starting on {one.since}."


def _notices(node: WatchedNode) -> Iterator[Notice]:
    """What needs attention on a node. An INCONCLUSIVE verdict does not."""
    yield from regression_notices(node.host, node.regressions)
    yield from finding_notices((one for one in node.findings if one.status == "FAIL"), name_nodes=True)
    if node.silent:
        title = f"SILENT {node.host}: no run since {node.night}, while the other nodes go on"
        yield Notice("warn", title, lines=["If it was retired, move its runs out of the folder."])
    if node.counters:
        yield Notice("warn", f"CLIMBING {node.host}: error counters", lines=list(map(_climb, node.counters)))


def _footnotes(state: FleetWatch) -> Iterator[str]:
    if unsure := [node for node in state.nodes if node.verdict == "INCONCLUSIVE"]:
        yield (
            f"INCONCLUSIVE on {some([node.host for node in unsure])}. "
            f"On {unsure[0].host}: {unsure[0].findings[0].checks[0].message}. "
            f"`bench qualify {unsure[0].run}` says more."
        )
    for one in state.unread[:MAX_UNREAD]:
        yield f"Left out: {one.reason}"
    if len(state.unread) > MAX_UNREAD:
        yield f"{len(state.unread) - MAX_UNREAD} more runs were left out. --json lists them."
