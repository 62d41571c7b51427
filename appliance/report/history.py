"""Many runs in one page: the list of them, what changed between them, and each row's trend."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from appliance.judge.comparability import setup, tool
from appliance.judge.trend import Trend, changes, dated, trends
from appliance.judge.watch.records import records_of
from appliance.judge.watch.regressions import judge_rates
from appliance.judge.watch.timeline import timeline_of
from appliance.report import summary
from appliance.report.faults import Paragraph, fault_lines
from appliance.report.findings import Finding, count
from appliance.report.plot import Chart, Series, line_chart
from appliance.report.sheet import Cell, Sheet
from appliance.report.text import NONE
from appliance.report.watch import regression_paragraphs
from appliance.results.model import Result, when
from appliance.words import counted, natural_order, some

DAY_S = 86_400
MAX_CHARTS = 300


@dataclass(frozen=True)
class History:
    runs: Sheet
    changes: list[str]  # numbered as they are marked
    findings: list[Finding]
    charts: list[Chart]
    undated: list[str]
    uncharted: int = 0


def history(results: Sequence[Result]) -> History:
    """No trend and no change joins the runs of two nodes."""
    runs = [(Path(result.name), result) for result in results]
    by_host = _by_host(results)
    changed: list[str] = []
    charts = []
    for host, own in by_host.items():
        prefix, marks = f"{host}, " if len(by_host) > 1 else "", []
        for change in changes(own):
            what = "; ".join(f"{one.what} {one.base} → {one.other}" for one in change.differences)
            changed.append(f"{prefix}{summary.date(change.run)}, {change.run.name}: {what}")
            marks.append((when(change.run).timestamp(), str(len(changed))))
        charts += [(trend, prefix, marks) for trend in trends(own)]
    charts.sort(key=lambda chart: chart[0].change.verdict != "slower")
    findings = [Finding("bad", one.title, " ".join(one.lines)) for one in slower_than_before(runs)]
    slower = [f"{t.change.name} ({_gain(t)})" for t, _, _ in charts if t.change.verdict == "slower"]
    if slower and len(by_host) == 1:
        findings.insert(0, Finding("bad", f"Slower than at first in {count(slower)}", some(slower)))
    if faulty := [result.name for result in results[:-1] if fault_lines(result)]:
        title = f"A fault in {counted(len(faulty), 'other run')}"
        findings.insert(0, Finding("bad", title, f"{some(faulty)}. The table under History has each fault."))
    return History(
        runs=_runs_sheet(results),
        changes=changed,
        findings=findings,
        charts=[chart for one in charts[:MAX_CHARTS] if (chart := _chart(*one))],
        undated=[result.name for result in results if not result.started],
        uncharted=len(charts[MAX_CHARTS:]),
    )


def slower_than_before(runs: Sequence[tuple[Path, Result]]) -> list[Paragraph]:
    """The regressions that `bench watch` finds."""
    rates = judge_rates(timeline_of([record for run in runs for record in records_of(*run)]))
    by_host = sorted(rates.regressions.items(), key=lambda pair: natural_order(pair[0]))
    return [paragraph for pair in by_host for paragraph in regression_paragraphs(*pair)]


def _by_host(results: Sequence[Result]) -> dict[str, list[Result]]:
    """The dated runs, by the node that wrote them."""
    records = [(records_of(Path(), result)[0], result) for result in dated(results)]
    result_of = {id(record): result for record, result in records}
    timeline = timeline_of([record for record, _ in records])
    return {
        host: [result_of[id(timeline.records[run])] for run in runs]
        for host, runs in sorted(timeline.by_host().items(), key=lambda pair: natural_order(pair[0]))
    }


def _runs_sheet(results: Sequence[Result]) -> Sheet:
    """Scores are listed only where all are of one tool, size and set of weights."""
    one_kind = len(set(map(_suite, results))) == 1
    several_hosts = len({result.machine.hostname for result in results}) > 1
    lines = []
    for result in results:
        facts = setup(result)
        lines.append(
            {
                "run": result.name,
                "host": facts["host"] if several_hosts else None,
                "date": summary.date(result),
                "faults": Cell(" ".join(fault_lines(result)), tone="bad"),
                "tool": facts["tool"],
                "size": result.settings.size,
                **{what: facts[what] for what in ("GPU", "driver", "image", "torch")},
                "Score": Cell(summary.score_text(result), result.score) if one_kind else "",
                "failure rate": Cell(summary.failure_text(result), result.failure_rate),
            }
        )
    sheet = Sheet.of(
        lines, ("run", "host", "date", "faults", "tool", "size", "GPU", "driver", "image", "torch")
    )
    return sheet.without_empty("host", "faults", "driver", "image", "torch", "Score")


def _gain(trend: Trend) -> str:
    return f"{trend.change.ratio - 1:+.1%}" if trend.change.ratio else NONE


def _suite(result: Result) -> tuple[object, ...]:
    weights = frozenset((row.name, row.weight) for row in result.settings.benchmarks if row.weight)
    return tool(result), result.settings.size, weights


def _chart(trend: Trend, prefix: str, marks: Sequence[tuple[float, str]]) -> Chart | None:
    points = [(when(result).timestamp(), row.perf or 0) for result, row in trend.points]
    first, last = points[0][0], points[-1][0]
    form = "%Y-%m-%d" if last - first > 2 * DAY_S else "%m-%d %H:%M"
    ticks = [
        (time, datetime.fromtimestamp(time, UTC).strftime(form)) for time in (first, (first + last) / 2, last)
    ]
    unit = trend.change.unit
    title = f"{prefix}{trend.change.name}: {_gain(trend)}, {trend.change.verdict}" + f" ({unit})" * bool(unit)
    return line_chart(
        title, [Series("", points, dots=True)], "UTC", x_ticks=ticks, from_zero=False, marks=marks
    )
