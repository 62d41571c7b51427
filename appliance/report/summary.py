"""What every view of a run says about it: the table, the totals and the command that repeats it."""

import shlex
from collections.abc import Iterable, Sequence

from appliance.hardware.model import Machine
from appliance.judge.comparability import setup
from appliance.judge.peak import share_of_peak_pct
from appliance.judge.rules.unfinished import how_far
from appliance.report.sheet import Cell, Sheet, figure, toned
from appliance.report.text import NONE, joined, number
from appliance.results.model import Node, Result, Row, when
from appliance.results.score import MAX_FAILURE_RATE
from appliance.words import counted, some

STATISTICS = ("mean", "p50", "p95", "p99", "max")  # of a series
TONES = {"ok": "", "failed": "bad", "skipped": "dim"}
LEGEND = (
    "perf is per device under the plan each, and otherwise the whole job's. sem% is its standard error, "
    "std% the spread of its samples, and peak_memory is in MiB."
)
STAR_LEGEND = "* ran another precision or batch than asked"
PACE_LEGEND = (
    "busy% is the time in which the GPU ran a kernel, and mfu% the model's FLOP/s over the GPU's peak"
)


def legend(rows: Sequence[Row]) -> str:
    text = f"{LEGEND} {PACE_LEGEND}." if shows_pace(rows) else LEGEND
    return f"{text} {STAR_LEGEND}." if any(map(star, rows)) else text


def shows_pace(rows: Sequence[Row]) -> bool:
    return any(row.gpu_busy_pct is not None or row.mfu_pct is not None for row in rows)


def hardware(result: Result) -> str:
    if result.settings.device == "cpu":
        count = len(result.settings.devices)
        return f"{result.machine.cpu.model or 'The'} CPU, {counted(count, 'worker')}"
    nodes = result.settings.nodes or 1
    return (setup(result)["GPU"] or "An unknown machine") + f", one of {nodes} nodes" * (nodes > 1)


def date(result: Result) -> str | None:
    return f"{when(result):%Y-%m-%d %H:%M} UTC" if result.started else None


def suite_text(result: Result) -> str | None:
    suite = result.settings.suite
    return suite and (f"suite {suite} (changed)" if result.settings.suite_changes else f"suite {suite}")


def score_marks(result: Result) -> list[str]:
    """What keeps the Score from being compared with the suite's usual one."""
    marks = {"PARTIAL": result.coverage.partial, "CHANGED SUITE": bool(result.settings.suite_changes)}
    return [mark for mark, applies in marks.items() if applies and result.score is not None]


def subtitle(result: Result) -> str:
    settings, source = result.settings, result.source
    return joined(
        f"Run {result.name}",
        result.machine.hostname and f"host {result.machine.hostname}",
        date(result),
        suite_text(result),
        source and f"measured by {source.tool}",
        settings.size == "tiny" and "TINY rows",
        settings.compile and "compiled",
        settings.repeat > 1 and f"{settings.repeat} launches",
    )


def reduced(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if row.perf is not None and row.batch_size != row.requested_batch_size]


def score_text(result: Result) -> str:
    return " ".join([number(result.score), *score_marks(result)])


def coverage_text(result: Result) -> str:
    coverage = result.coverage
    if not coverage.weight:
        return "no row has a weight"
    words = [f"weight covered {coverage.weight_covered:g} of {coverage.weight:g}"]
    if coverage.partial and coverage.completed_score is not None:
        words.append(f"completed rows score {number(coverage.completed_score)}")
    if coverage.weight_host_paced is not None:
        paced = coverage.weight_host_paced
        words.append(f"the host paced {f'{paced:g}' if paced else 'none'} of it")
    if changes := result.settings.suite_changes:
        words.append(f"not the usual suite {result.settings.suite}, in {some(changes)}")
    if cut := reduced(result.rows):
        words.append("batch reduced: " + ", ".join(f"{row.name} at {row.batch_size}" for row in cut))
    return "; ".join(words)


def passed(result: Result) -> bool | None:
    return None if result.failure_rate is None else result.failure_rate <= MAX_FAILURE_RATE


def failure_text(result: Result) -> str:
    if result.failure_rate is None:
        return NONE
    over = "" if passed(result) else f", above the limit of {MAX_FAILURE_RATE:.0%}"
    return f"{result.failure_rate:.2%} of jobs{over}"


def price_per_point(result: Result, price: float | None) -> float | None:
    """Only for a complete Score: a partial one is dragged down by what did not run."""
    return price / result.score if price and result.score and not result.coverage.partial else None


def price_basis(result: Result, price: float) -> str:
    if price_per_point(result, price) is None:
        return "not given, as the Score is not complete"
    return joined(
        f"at a price of {price:,.10g}",
        reduced(result.rows) and "with batches reduced",
        result.settings.suite_changes and "for a changed suite",
    )


def price_text(result: Result, price: float) -> str:
    each = price_per_point(result, price)
    return f"{number(each)} " * (each is not None) + price_basis(result, price)


def unfinished(result: Result) -> list[str]:
    """The rows that were planned and never reached."""
    done = {row.name for row in result.rows}
    return [planned.name for planned in result.settings.benchmarks if planned.name not in done]


def unfinished_soak_lines(result: Result) -> list[str]:
    return [
        f"When last saved, {how_far(result, soak)}. Its samples and readings are in {soak.samples_file}."
        for soak in result.unfinished_soaks
    ]


def repeat_command(result: Result) -> str | None:
    """The run's command, without what would tie it to the folder that exists."""
    kept, words = [], iter(result.command)
    for word in words:
        if word == "--run-name":
            next(words, None)
        elif word != "--resume" and not word.startswith("--run-name="):
            kept.append(word)
    return shlex.join(kept) or None


def rows_sheet(rows: Iterable[Row], machine: Machine, *, linked: bool = False) -> Sheet:
    """With `linked`, each name leads to the id `row-<its place>`."""
    lines = []
    for place, row in enumerate(rows):
        codes = [finding.code for finding in row.findings]
        line = {
            "bench": Cell(row.name + star(row), link=f"row-{place}" if linked else ""),
            "fail": figure(row.fail, "{}"),
            "n": figure(row.n, "{}"),
            "perf": figure(row.perf) if row.perf is not None else row.status,
            "unit": row.unit if row.higher_is_better else f"{row.unit} (lower is better)",
            "of peak": figure(share_of_peak_pct(row, machine), "{:.0f}%"),
            "mfu%": figure(row.mfu_pct, "{:.0f}%"),
            "busy%": figure(row.gpu_busy_pct, "{:.0f}%"),
            "plan": row.plan,
            "sem%": figure(row.sem_pct, "{:.1f}%"),
            "std%": figure(row.std_pct, "{:.1f}%"),
            "peak_memory": figure(row.peak_memory_mib, "{:.0f}"),
            "J/item": figure(row.energy_per_item_j),
            "score": figure(row.score),
            "weight": figure(row.weight, "{:.2f}"),
            "notes": joined(row.status == "failed" and row.perf is not None and "failed", *codes),
        }
        lines.append(toned(line, TONES[row.status]))
    sheet = Sheet.of(lines, ("bench", "unit", "plan", "notes"))
    return sheet.without_empty("unit", "of peak", "mfu%", "busy%", "J/item", "notes")


def star(row: Row) -> str:
    """Marks a row that did not run as asked."""
    substituted = row.perf is not None and row.requested_precision not in (None, row.precision)
    return "*" if substituted or reduced([row]) else ""


def series_sheet(rows: Iterable[Row]) -> Sheet:
    lines = [
        {
            "bench": row.name,
            "series": name,
            "unit": one.unit,
            "better": "higher" if one.higher_is_better else "lower",
            "count": figure(one.count, "{}"),
            **{key: figure(getattr(one, key)) for key in STATISTICS},
        }
        for row in rows
        for name, one in row.series.items()
    ]
    return Sheet.of(lines, ("bench", "series", "unit", "better"))


def other_nodes(result: Result) -> list[Node]:
    """The nodes whose rows are not in `result.rows`."""
    return [node for node in result.nodes if node.rank != result.settings.node_rank]
