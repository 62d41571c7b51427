"""The page of several runs: what changed between them, each row's trend, and then the runs themselves."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from appliance.groups import gathered
from appliance.judge.comparability import setup
from appliance.judge.faults import faults
from appliance.judge.history.records import records_of
from appliance.judge.history.timeline import Timeline, timeline_of
from appliance.judge.identity import DAY_S
from appliance.judge.model import Finding
from appliance.judge.overview import Overview, overview_of
from appliance.judge.trend import Trend, changes, trends
from appliance.judge.watch.regressions import judge_rates
from appliance.report import summary
from appliance.report.document import (
    Answer,
    Block,
    Charts,
    Depth,
    Detail,
    Document,
    Fold,
    Notice,
    Prose,
    Section,
)
from appliance.report.findings import change_text, fault_lines
from appliance.report.pages.run import failure_rate, run_intro, run_sections, totals
from appliance.report.plot import Chart, Line, Tick, line_chart
from appliance.report.sections.answer import run_answer
from appliance.report.sections.attention import attention
from appliance.report.sections.standing import standing_sections
from appliance.report.table import Cell, Table, TableLine
from appliance.report.text import NONE
from appliance.report.watch_notices import regression_notices
from appliance.results.model import Result, start_s
from appliance.words import counted, natural_order, some

MAX_CHARTS = 300
MAX_EARLIER = 20  # runs whose tables a page that is mailed also holds
SEE_THE_SLOWER_ROWS = 'They are listed under "Needs attention over the runs".'
MarkedTrend = tuple[Trend, str, list[Tick]]  # with its host, and the numbered changes to mark


def history_page(
    runs: Sequence[tuple[Path, Result]], left_out: Sequence[str] = (), max_earlier: int | None = MAX_EARLIER
) -> Document:
    """The runs' history, and then the latest in full. `left_out` says what could not be read."""
    runs = sorted(runs, key=lambda run: start_s(run[1]))
    (folder, latest), results = runs[-1], [result for _, result in runs]
    overview, earlier = overview_of(latest), [(result, faults(result)) for result in results[:-1]]
    faulty = [result.name for result, own in earlier if own]
    fault_notices = [
        Notice("bad", "FAULT", line) for one, own in earlier for line in fault_lines(own, one.name)
    ]
    timeline, by_host = _timeline(runs)
    slowdowns = list(_slowdowns(timeline, by_host))
    figures = [*standing_sections(overview), *run_sections(latest, folder)]
    table = _runs_table([*earlier, (latest, overview.faults)])
    history = Detail(Depth.EXHAUSTIVE, lambda: _trend_blocks(by_host))
    undated = ", ".join(result.name for result in results if not result.started)
    remark = Prose(undated and f"Left out of the trends, as they have no date: {undated}.", "dim")
    return Document(
        summary.hardware(latest),
        [
            totals(latest),
            Section(
                "Needs attention over the runs", [*_earlier_fault(faulty), *slowdowns], "attention", True
            ),
            Section(f"Needs attention in {latest.name}", attention(latest)),
            Section("History", [*fault_notices, table, remark, history], "history"),
            Section("", [Prose(f"The figures of {latest.name}", "bold"), *figures]),
            _earlier_section(results[-2::-1], max_earlier),
        ],
        answer=_answer(overview, len(runs), len(faulty), has_slowed=bool(slowdowns)),
        intro=[
            *run_intro(latest),
            Prose(f"The latest of {len(runs)} runs." if latest.started else ""),
            *(Notice("warn", line) for line in left_out),
        ],
        faults=fault_lines(overview.faults),
        name=f"{summary.hardware(latest)}: {latest.name}",
    )


def _timeline(runs: Sequence[tuple[Path, Result]]) -> tuple[Timeline, dict[str, list[Result]]]:
    """Every node's part of the dated runs, and those runs by the node that wrote them.

    No trend and no change joins the runs of two nodes.
    """
    each = [(records_of(folder, result), result) for folder, result in runs if result.started]
    timeline = timeline_of([record for records, _ in each for record in records])
    result_of = {id(records[0].rates): result for records, result in each}  # the timeline may copy a record
    found = zip(timeline.hosts, (result_of.get(id(one.rates)) for one in timeline.records), strict=True)
    by_host = gathered((host, result) for host, result in found if result)
    return timeline, {host: by_host[host] for host in sorted(by_host, key=natural_order)}


def _answer(latest: Overview, runs: int, faulty: int, *, has_slowed: bool) -> Answer:
    """The latest run's answer, under what the earlier ones add to it. `faulty` counts only those."""
    own = run_answer(latest)
    news = ["some speeds have fallen"] * has_slowed
    news += [f"something was wrong with the hardware in {counted(faulty, 'earlier result')}"] * bool(faulty)
    if not news:
        return replace(own, text=f"{own.text} That is the latest of {runs} results.".strip())
    text = f"The latest, {latest.result.name}: {own.title} {own.text}".strip()
    next_step = "`bench watch` says what still needs attention." if faulty else SEE_THE_SLOWER_ROWS
    title = f"{' and '.join(news).capitalize()}."
    return Answer("bad", title, text, own.next_step if own.tone == "bad" else next_step)


def _earlier_fault(faulty: Sequence[str]) -> Iterator[Notice]:
    if faulty:
        title = f"A fault in {counted(len(faulty), 'other run')}."
        yield Notice("bad", title, f"{some(faulty)}. Each fault is under History.")


def _slowdowns(timeline: Timeline, by_host: dict[str, list[Result]]) -> Iterator[Notice]:
    if len(by_host) == 1:
        [own] = by_host.values()
        if slower := [f"{t.change.name} ({_gain(t)})" for t in trends(own) if t.change.verdict == "slower"]:
            yield Notice("bad", f"Slower than at first in {counted(len(slower), 'row')}.", some(slower))
    rates = judge_rates(timeline)
    for host in sorted(rates.regressions, key=natural_order):
        yield from regression_notices(host, rates.regressions[host])


def _runs_table(runs: Sequence[tuple[Result, list[Finding]]]) -> Table:
    """A line for each run. Scores are listed only if they all compare."""
    scores_compare = len({summary.score_basis(result) for result, _ in runs}) == 1
    several_hosts = len({result.machine.hostname for result, _ in runs}) > 1
    lines: list[TableLine] = []
    for result, own in runs:
        facts, score = setup(result), Cell(summary.score_text(result), result.score, is_figure=True)
        lines.append(
            {
                "run": result.name,
                "host": facts["host"] if several_hosts else None,
                "date": summary.date(result),
                "faults": Cell(counted(len(own), "FAULT") if own else "", tone="bad"),
                "tool": facts["tool"],
                "size": result.settings.size,
                **{what: facts[what] for what in ("GPU", "driver", "image", "torch")},
                "Score": score if scores_compare else None,
                "failure rate": Cell(failure_rate(result).value, result.failure_rate, is_figure=True),
            }
        )
    return Table.of(lines)


def _trend_blocks(by_host: dict[str, list[Result]]) -> Iterator[Block]:
    changed, found = list[str](), list[MarkedTrend]()
    for host, own in by_host.items():
        prefix, marks = f"{host}, " if len(by_host) > 1 else "", []
        for change in changes(own):
            what = "; ".join(map(change_text, change.differences))
            changed.append(
                f"{len(changed) + 1}. {prefix}{summary.date(change.run)}, {change.run.name}: {what}"
            )
            marks.append((start_s(change.run), str(len(changed))))
        found += [(trend, prefix, marks) for trend in trends(own)]
    found.sort(key=lambda one: one[0].change.verdict != "slower")
    yield Section("Changes, as marked in the charts", [Prose(line) for line in changed])
    legend = (
        "The last run against the first. The axes do not start at zero, "
        "and a line joins only runs that did the same work."
    )
    charts = Charts.drawn(_chart(*one) for one in found[:MAX_CHARTS])
    remark = Prose(legend if found else "No row did the same work in two dated runs.", "dim")
    yield Section("Each row's trend", [remark, charts])
    if rest := found[MAX_CHARTS:]:
        yield Prose(f"{len(rest)} more trends are left out. `bench watch` shows a whole fleet.", "dim")


def _gain(trend: Trend) -> str:
    return f"{trend.change.ratio - 1:+.1%}" if trend.change.ratio else NONE


def _chart(trend: Trend, prefix: str, marks: Sequence[Tick]) -> Chart | None:
    points = [(start_s(result), row.perf or 0) for result, row in trend.points]
    first, last = points[0][0], points[-1][0]
    form = "%Y-%m-%d" if last - first > 2 * DAY_S else "%m-%d %H:%M"
    times = (first, (first + last) / 2, last)
    ticks = [(time, datetime.fromtimestamp(time, UTC).strftime(form)) for time in times]
    unit = trend.change.unit
    title = f"{prefix}{trend.change.name}: {_gain(trend)}, {trend.change.verdict}" + f" ({unit})" * bool(unit)
    line = Line("", points, dots=True)
    return line_chart(title, [line], "UTC", x_ticks=ticks, from_zero=False, marks=marks)


def _earlier_section(results: Sequence[Result], limit: int | None) -> Section:
    blocks: list[Block] = []
    for one in results[:limit]:
        own = [*run_intro(one), totals(one), *attention(one), *run_sections(one, None)]
        blocks.append(Fold(one.name, own, aside=summary.hardware(one)))
    if older := len(results) - len(blocks):
        blocks.append(Prose(f"For the {older} older ones, see their own reports.", "dim"))
    return Section("The other runs", blocks, "earlier")
