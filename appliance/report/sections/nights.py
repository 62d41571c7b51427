"""A grid of nodes by nights, in which each node opens into its findings and trends."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta

from appliance.judge.watch.fleet import WatchedFleet
from appliance.judge.watch.model import WatchedNode
from appliance.judge.watch.regressions import FleetRates, gpu_at
from appliance.judge.watch.series import RateHistory
from appliance.report.document import Block, Calendar, Charts, Notice, Prose
from appliance.report.findings import finding_notices
from appliance.report.plot import Chart, Line, Point, line_chart
from appliance.report.table import Table

NIGHTS = 60
MAX_POINTS = 250_000  # in the charts of single rows, which keeps the page to a few MB
MIN_ROW_CHARTS = 3  # of a node's slower rows, whatever the fleet's size
STATES = {
    "": "steady",
    "slower": "slower than before",
    "failed": "a failure",
    "unfinished": "unfinished",
    "none": "no run",
}


def nights_calendar(
    fleet: WatchedFleet, nodes: Sequence[WatchedNode], table: Table, notices: Sequence[Sequence[Notice]]
) -> list[Block]:
    """The grid. `table` and `notices` have an entry for each of the `nodes`."""
    state, rates, by_host = fleet.state, fleet.rates, fleet.rates.timeline.by_host()
    count = min(NIGHTS, (state.last_night - state.first_night).days + 1)
    nights = [state.last_night - timedelta(back) for back in reversed(range(count))]
    days, contents = [], []
    for node, own in zip(nodes, notices, strict=True):
        by_night = defaultdict(list)
        for run in by_host[node.host]:
            by_night[rates.timeline.nights[run]].append(run)
        days.append([_night(node, night, by_night[night], rates) for night in nights])
        unsure = finding_notices((one for one in node.findings if one.status != "FAIL"), name_nodes=False)
        trends = _trends(node, by_host[node.host], rates, MAX_POINTS // len(nodes) // count)
        contents.append([*own, *unsure, *trends])
    calendar = Calendar(table, [f"{night:%m-%d}" for night in nights], days, contents, STATES)
    return [Prose("Open a node for its findings and trends."), calendar]


def _trends(node: WatchedNode, runs: list[int], rates: FleetRates, max_lines: int) -> list[Block]:
    """The chart of all its rows together, and those of as many single rows as fit in `max_lines`."""
    by_row = defaultdict(list)
    for history in rates.current[node.host]:
        by_row[history.work.row].append(history)
    slower = list(dict.fromkeys(one.row for one in sorted(node.regressions, key=lambda one: one.change_pct)))
    rows = list(dict.fromkeys([*slower, *by_row]))
    fitting = len(rows) * max_lines // max(1, len(rates.current[node.host]))
    shown = rows if fitting >= len(rows) else slower[: max(fitting, MIN_ROW_CHARTS)]
    charts = [_chart("All rows, % of their earlier level", _overview(runs, rates), node)]
    for row in shown:
        lines = [_series(history, rates) for history in by_row[row]]
        unit = by_row[row][0].work.unit
        charts.append(_chart(f"{row}, {unit}" if unit else row, lines, node))
    remark = f"Latest run: {node.run}."
    if rest := len(rows) - len(shown):
        remark += f" {rest} more rows have no chart here: give `bench watch` fewer nodes to see them."
    return [Charts([chart for chart in charts if chart], one_legend=True), Prose(remark, "dim")]


def _night(node: WatchedNode, night: date, runs: Sequence[int], rates: FleetRates) -> tuple[str, str]:
    """The state of a night, and words about it."""
    records = [rates.timeline.records[run] for run in runs]
    if not records:
        return "none", ""
    if drop := min(rates.worst_drop[run] for run in runs):
        return "slower", f"{night}: {-100 * math.expm1(drop):.0f}% slower"
    if any(record.has_failed_row for record in records):
        return "failed", f"{night}: a row failed"
    if night == node.night and node.verdict == "FAIL":
        return "failed", f"{night}: FAIL"
    if not any(record.complete for record in records):
        return "unfinished", f"{night}: unfinished"
    return "", ""


def _overview(runs: Sequence[int], rates: FleetRates) -> Iterator[Line]:
    """For each GPU, and for the jobs over several, the geometric mean over the rows."""
    points: dict[tuple[int, str], list[Point]] = defaultdict(list)
    for run in runs[-4 * NIGHTS :]:
        *of_gpus, of_jobs = rates.mean_change[run].tolist()
        gpus = rates.timeline.records[run].gpus
        each = [((gpu.index, gpu.label), change) for gpu, change in zip(gpus, of_gpus, strict=False)]
        for who, change in (*each, ((-1, "jobs"), of_jobs)):
            if not math.isnan(change):
                points[who].append((rates.timeline.nights[run].toordinal(), 100 * math.exp(change)))
    for (index, label), own in sorted(points.items()):
        yield Line(label, own, None if index < 0 else index)


def _series(history: RateHistory, rates: FleetRates) -> Line:
    gpu, nights = gpu_at(history, -1, rates.timeline), rates.timeline.nights
    points = [(nights[run].toordinal(), rate) for run, rate in zip(history.runs, history.rates, strict=True)]
    return Line(gpu.label, points, gpu.index) if gpu else Line("", points)


def _chart(title: str, lines: Iterable[Line], node: WatchedNode) -> Chart | None:
    start, end = node.night.toordinal() - NIGHTS + 1, node.night.toordinal()
    recent = [Line(one.label, [p for p in one.points if p[0] >= start], one.colour) for one in lines]
    start = int(min((one.points[0][0] for one in recent if one.points), default=start))
    ticks = [(day, f"{date.fromordinal(day):%m-%d}") for day in sorted({start, (start + end) // 2, end})]
    marks = [(night.toordinal(), "") for night in {one.since for one in node.regressions}]
    return line_chart(title, recent, "night", x_ticks=ticks, from_zero=False, marks=sorted(marks))
