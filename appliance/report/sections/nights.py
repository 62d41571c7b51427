"""A grid of nodes by nights, in which each node opens into its findings and trends."""

import math
from collections.abc import Sequence
from datetime import date, timedelta

from appliance.groups import group_by, unique
from appliance.judge.watch.fleet import WatchedFleet
from appliance.judge.watch.model import WatchedNode
from appliance.report.document import Block, Calendar, Notice, Prose
from appliance.report.sections.repairs import repairs_section
from appliance.report.sections.trends import NIGHTS, trend_blocks
from appliance.report.table import Table
from appliance.words import some

MAX_POINTS = 250_000  # in the charts of single rows, which keeps the page to a few MB
STATES = {
    "": "steady",
    "failed": "a fault",
    "open": "an earlier fault is open",
    "slower": "slower than before",
    "unfinished": "unfinished or inconclusive",
    "waived": "a waived fault",
    "none": "no run",
}


def nights_calendar(
    fleet: WatchedFleet, nodes: Sequence[WatchedNode], table: Table, notices: Sequence[Sequence[Notice]]
) -> list[Block]:
    """The grid. `table` and `notices` have an entry for each of the `nodes`."""
    state, rates, by_host = fleet.state, fleet.rates, fleet.rates.timeline.by_host
    count = min(NIGHTS, (state.last_night - state.first_night).days + 1)
    nights = [state.last_night - timedelta(back) for back in reversed(range(count))]
    days, contents = [], []
    for node, own in zip(nodes, notices, strict=True):
        by_night = group_by(by_host[node.host], rates.timeline.nights.__getitem__)
        days.append([_night(node, night, by_night[night], fleet) for night in nights])
        repairs = repairs_section([one for one in node.history if one.is_earlier], "", name_nodes=False)
        trends = trend_blocks(node, by_host[node.host], rates, MAX_POINTS // len(nodes) // count)
        contents.append([*own, repairs, *trends])
    calendar = Calendar(table, [f"{night:%m-%d}" for night in nights], days, contents, STATES)
    return [Prose("Open a node for its findings and trends."), calendar]


def _night(node: WatchedNode, night: date, runs: Sequence[int], fleet: WatchedFleet) -> tuple[str, str]:
    """The state of a night, and words about it."""
    records = [fleet.rates.timeline.records[run] for run in runs]
    if not records:
        return "none", ""
    failed = [fleet.failed[run] for run in runs if run in fleet.failed]
    names = some(unique(name for one in failed for name in one.checks))
    if not all(one.is_waived for one in failed):
        return "failed", f"{night}: FAIL {names}"
    if drop := min(fleet.rates.worst_drop[run] for run in runs):
        return "slower", f"{night}: {-100 * math.expm1(drop):.0f}% slower"
    opened = (one.first_seen for one in node.history if one.state == "open")
    if any(not time or time.timestamp() < records[-1].started_s for time in opened):
        return "open", f"{night}: an earlier fault is open"
    if not any(record.complete for record in records):
        return "unfinished", f"{night}: unfinished"
    if night == node.night and node.verdict != "PASS":
        return "unfinished", f"{night}: {node.verdict}"
    return ("waived", f"{night}: waived {names}") if failed else ("", "")
