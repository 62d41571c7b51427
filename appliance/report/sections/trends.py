"""The charts of one watched node: first those of what has changed, and then the flat ones, folded."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date

from appliance.groups import group_by, unique
from appliance.judge.history.timeline import Timeline
from appliance.judge.watch.drifts import QUANTITIES, LoadHistory, LoadQuantity, load_histories
from appliance.judge.watch.model import ClimbingCounter, WatchedNode
from appliance.judge.watch.regressions import FleetRates, gpu_at
from appliance.judge.watch.series import RateHistory
from appliance.report.document import Block, Charts, Fold, Prose
from appliance.report.findings import gpu_names
from appliance.report.plot import Chart, Line, Point, line_chart
from appliance.words import counted

NIGHTS = 60
MIN_ROW_CHARTS = 3  # of a node's slower rows, whatever the fleet's size
MAX_COUNTER_CHARTS = 8


def trend_blocks(node: WatchedNode, runs: list[int], rates: FleetRates, max_lines: int) -> list[Block]:
    """The charts. Those that show no change are left out if they would pass `max_lines`."""
    by_row = group_by(rates.current[node.host], lambda history: history.work.row)
    slower = unique(one.row for one in sorted(node.regressions, key=lambda one: one.change_pct))
    fitting = len(by_row) * max_lines // max(1, len(rates.current[node.host]))
    onsets = {one.since for one in node.regressions}

    def of_row(row: str) -> Chart | None:
        lines, unit = [_series(history, rates) for history in by_row[row]], by_row[row][0].work.unit
        return _chart(f"{row}, {unit}" if unit else row, lines, node, onsets if row in slower else ())

    changed = [_counter_chart(one, node) for one in node.counters[:MAX_COUNTER_CHARTS]]
    changed += map(of_row, slower[: max(fitting, MIN_ROW_CHARTS)])
    flat: list[Chart | None] = []
    overview = _chart("All rows, % of their earlier level", _overview(runs, rates), node, onsets)
    (changed if slower else flat).append(overview)
    loads = load_histories(rates.timeline, runs[-4 * NIGHTS :])
    for quantity in QUANTITIES:
        if since := {one.since for one in node.drifts if one.quantity == quantity.name}:
            changed.insert(0, _load_chart(quantity, loads, rates.timeline, node, since))
        elif max_lines >= len(QUANTITIES) * len(loads):
            flat.append(_load_chart(quantity, loads, rates.timeline, node, ()))
    remark = f"Latest run: {node.run}."
    if fitting >= len(by_row):
        flat += (of_row(row) for row in by_row if row not in slower)
    elif rest := len(by_row) - len(slower[: max(fitting, MIN_ROW_CHARTS)]):
        remark += f" {rest} more rows have no chart here: give `bench watch` fewer nodes to see them."
    steady = [chart for chart in flat if chart]
    fold = Fold(f"{counted(len(steady), 'chart')} with no change", [Charts(steady, one_legend=True)])
    return [Charts.drawn(changed), *([fold] if steady else []), Prose(remark, "dim")]


def _counter_chart(counter: ClimbingCounter, node: WatchedNode) -> Chart | None:
    points = [(night.toordinal(), count) for night, count in counter.readings]
    title = f"{counter.port or gpu_names([counter.gpu])}: {counter.counter}"
    line = Line("", points, counter.gpu.index if counter.gpu else 0, dots=True)
    return _chart(title, [line], node, [counter.since])


def _load_chart(
    quantity: LoadQuantity,
    loads: Sequence[LoadHistory],
    timeline: Timeline,
    node: WatchedNode,
    onsets: Collection[date],
) -> Chart | None:
    lines, row = [], ""
    for history in loads:
        record = timeline.records[history.runs[-1]]
        gpu, row = record.gpus[history.places[-1]], record.load_row.row if record.load_row else ""
        points = [
            (timeline.nights[run].toordinal(), value) for run, value in history.values(quantity, timeline)
        ]
        lines.append(Line(gpu.label, points, gpu.index))
    return _chart(f"{quantity.name.capitalize()} in {row}, {quantity.unit}", lines, node, onsets)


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


def _chart(title: str, lines: Iterable[Line], node: WatchedNode, onsets: Collection[date]) -> Chart | None:
    start, end = node.night.toordinal() - NIGHTS + 1, node.night.toordinal()
    recent = [Line(one.label, [p for p in one.points if p[0] >= start], one.colour) for one in lines]
    start = int(min((one.points[0][0] for one in recent if one.points), default=start))
    ticks = [(day, f"{date.fromordinal(day):%m-%d}") for day in sorted({start, (start + end) // 2, end})]
    marks = [(night.toordinal(), "") for night in onsets]
    return line_chart(title, recent, "night", x_ticks=ticks, from_zero=False, marks=sorted(marks))
