"""The page of `bench watch`: the nodes, and what needs attention on them."""

from collections.abc import Iterator
from dataclasses import replace

from appliance.groups import unique
from appliance.judge.watch.fleet import WatchedFleet
from appliance.judge.watch.model import FleetWatch, WatchedNode
from appliance.report.document import Block, Depth, Detail, Document, Prose, Section
from appliance.report.findings import finding_notices, status_cell
from appliance.report.sections.nights import nights_calendar
from appliance.report.sections.repairs import repairs_section, waivers_section
from appliance.report.table import Cell, Table, TableLine
from appliance.report.text import joined, span
from appliance.report.watch_notices import node_notices
from appliance.report.work_order import tally
from appliance.words import counted, some

MAX_QUIET_NODES = 16  # in the brief table
MAX_UNREAD = 50


def watch_page(fleet: WatchedFleet) -> Document:
    state = fleet.state
    nodes = sorted(state.nodes, key=lambda node: (not node.is_failing, not node.needs_attention))
    table, notices = Table.of([_line(node) for node in nodes]), [list(node_notices(node)) for node in nodes]
    limit = MAX_QUIET_NODES + sum(node.needs_attention for node in nodes)
    brief: list[Block] = [replace(table, rows=table.rows[:limit])]
    brief += [Prose(f"and {len(nodes) - limit} more", "dim")] if len(nodes) > limit else []
    nights = span(state.first_night, state.last_night)
    about = f"{counted(state.runs, 'run')} of {counted(len(nodes), 'node')}, {nights}."
    work = tally(one for one in state.all_findings if one.status == "FAIL")
    return Document(
        _headline(state),
        [
            Detail(Depth.EXHAUSTIVE, lambda: nights_calendar(fleet, nodes, table, notices), brief),
            *finding_notices(state.findings, name_nodes=True),
            *(notice for own in notices for notice in own),
            repairs_section([one for one in state.all_faults if one.is_earlier], name_nodes=True),
            waivers_section(state.waivers),
            Section("", [Prose(note, "dim") for note in _footnotes(state)]),
        ],
        intro=[Prose(f"{state.title}: {about}" if state.title else about), Prose(work and f"To do: {work}.")],
        recap=f"{_headline(state)}.",
    )


def _headline(state: FleetWatch) -> str:
    count, nodes = sum(node.needs_attention for node in state.nodes), counted(len(state.nodes), "machine")
    gaps = []
    if lost := len(state.lost_runs):
        gaps.append(f"{lost} {'file or folder was' if lost == 1 else 'files or folders were'} left out")
    if state.missing_hosts:
        gaps.append(f"{some(state.missing_hosts)} never reported")
    elif state.missing_nodes:
        gaps.append(f"the order has {counted(state.missing_nodes, 'more machine')}")
    elif state.findings:
        gaps.append(f"the fleet has {counted(len(state.findings), 'problem')}")
    if count:
        return "; ".join([f"{count} of {nodes} {'needs' if count == 1 else 'need'} attention", *gaps])
    if gaps:
        return f"{state.outcome}: {'; '.join(gaps)}"
    sound = f"Nothing is wrong with {nodes}" + " now" * bool(state.all_faults)
    if not any(node.compared for node in state.nodes):
        return f"{sound}, and there is no history to compare with yet"
    return f"{sound}, and nothing has slowed down"


def _line(node: WatchedNode) -> TableLine:
    drifts = joined(*unique(one.quantity for one in node.drifts))
    is_stale = node.silent and node.verdict == "PASS"
    return {
        "node": node.host,
        "last night": Cell(joined(node.night, node.silent and "silent"), tone="warn" if node.silent else ""),
        "verdict": Cell("SILENT", tone="warn") if is_stale else status_cell(node.verdict),
        "rates": _rates_cell(node),
        "counters": Cell("climbing", tone="warn") if node.counters else None,
        "under load": Cell(drifts, tone="warn") if drifts else None,
    }


def _rates_cell(node: WatchedNode) -> Cell:
    if node.regressions:
        worst = min(node.regressions, key=lambda one: one.change_pct)
        return Cell(f"{-worst.change_pct:.0f}% slower", tone="bad")
    if not node.compared:
        return Cell("no history", tone="dim")
    return Cell(joined("steady", node.without_history and f"{node.without_history} new"))


def _footnotes(state: FleetWatch) -> Iterator[str]:
    for one in state.unread[:MAX_UNREAD]:
        yield f"Left out: {one.reason}"
    if len(state.unread) > MAX_UNREAD:
        yield f"{len(state.unread) - MAX_UNREAD} more runs were left out. --json lists them."
