"""The words with which pages and exports describe a run and its Score."""

from appliance.groups import unique
from appliance.judge.comparability import setup, tool
from appliance.report.table import Tone
from appliance.report.text import joined, number
from appliance.results.model import Result, Row, when
from appliance.words import counted, some

ROW_TONES: dict[str, Tone] = {"ok": "", "failed": "bad", "skipped": "dim"}
SERIES_STATISTICS = ("mean", "p50", "p95", "p99", "max")


def hardware(result: Result) -> str:
    if result.settings.device == "cpu":
        count = len(result.settings.devices)
        return f"{result.machine.cpu.model or 'The'} CPU, {counted(count, 'worker')}"
    if result.settings.endpoint and not result.machine.gpus:
        return result.settings.endpoint
    nodes = result.settings.nodes or 1
    return (setup(result)["GPU"] or "An unknown machine") + f", one of {nodes} nodes" * (nodes > 1)


def date(result: Result) -> str | None:
    return f"{when(result):%Y-%m-%d %H:%M} UTC" if result.started else None


def conditions(result: Result) -> str:
    """How the run was made, such as "suite quick, full size, compiled"."""
    settings = result.settings
    return joined(
        (settings.nodes or 1) > 1 and f"node {settings.node_rank} of {settings.nodes}",
        settings.suite and f"suite {settings.suite}{' (changed)' if settings.suite_changes else ''}",
        result.source and f"measured by {result.source.tool}",
        "TINY rows, which never compare with full-size ones" if settings.size == "tiny" else "full size",
        settings.compile and "compiled",
        settings.repeat > 1 and f"{settings.repeat} launches",
    )


def headline(result: Result) -> str:
    """The run in one line."""
    return f"{result.name} on {hardware(result)}, {conditions(result)}"


def has_reduced_batch(row: Row) -> bool:
    return row.perf is not None and row.batch_size != row.requested_batch_size


def star(row: Row) -> str:
    """The mark on a row that did not run as asked."""
    substituted = row.perf is not None and row.requested_precision not in (None, row.precision)
    return "*" if substituted or has_reduced_batch(row) else ""


def warning_codes(row: Row) -> list[str]:
    return unique(finding.code for finding in row.findings)


def score_marks(result: Result) -> list[str]:
    """What keeps the Score from being compared with the suite's usual one."""
    marks = {"PARTIAL": result.coverage.partial, "CHANGED SUITE": bool(result.settings.suite_changes)}
    return [mark for mark, applies in marks.items() if applies and result.score is not None]


def score_text(result: Result) -> str:
    return " ".join([number(result.score), *score_marks(result)])


def score_basis(result: Result) -> tuple[object, ...]:
    """A key that is equal for runs whose Scores compare."""
    weights = frozenset((row.name, row.weight) for row in result.settings.benchmarks if row.weight)
    return tool(result), result.settings.size, weights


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
    if cut := list(filter(has_reduced_batch, result.rows)):
        words.append("batch reduced: " + ", ".join(f"{row.name} at {row.batch_size}" for row in cut))
    return "; ".join(words)


def price_per_point(result: Result, price: float | None) -> float | None:
    """The price over the Score. A partial Score has none, since what did not run drags it down."""
    return price / result.score if price and result.score and not result.coverage.partial else None


def unreached_rows(result: Result) -> list[str]:
    """The rows that were planned and never reached."""
    done = {row.name for row in result.rows}
    return [planned.name for planned in result.settings.benchmarks if planned.name not in done]
