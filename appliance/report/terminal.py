"""The closing table, and what stands under it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from rich.console import Console

from appliance.judge.peak import share_of_peak_pct
from appliance.judge.standard import is_toy
from appliance.report import summary
from appliance.report.faults import fault_lines
from appliance.report.grids import in_grid, show_cases, show_grids
from appliance.report.serving import show_serving
from appliance.report.sheet import Sheet, show_sheet, toned
from appliance.report.text import joined, number, plain, say
from appliance.results.model import Result, Row
from appliance.results.score import total_score
from appliance.results.warnings import NEXT_STEP, WarningCode
from appliance.words import counted

COLUMNS = ("bench", "fail", "n", "perf", "unit", "sem%", "std%", "peak_memory", "score", "weight")
PACE_COLUMNS = ("busy%", "mfu%")
STYLES = {"ok": "", "failed": "red", "skipped": "dim"}
MAX_NAMED = 6  # rows that one warning lists
# The built-in rows earn these in their tiny form, on any machine. The result and the report keep them.
USUAL_WHEN_TINY = (
    WarningCode.WIDE_INTERVAL,
    WarningCode.FEW_SAMPLES,
    WarningCode.UNSTEADY_WARMUP,
    WarningCode.PRECISION_SUBSTITUTED,
    WarningCode.LOADER_BOUND,
    WarningCode.HOST_BOUND,
)


def headline(result: Result) -> str:
    settings = result.settings
    if settings.device == "cpu":
        workers = len(settings.devices)
        devices = f"the CPU ({joined(result.machine.cpu.model, counted(workers, 'worker'))})"
    else:
        models = Counter(gpu.model or "unknown GPU" for gpu in result.machine.gpus)
        models = models or Counter("unknown GPU" for _ in settings.devices)  # an imported table names none
        devices = joined(*(f"{count} x {model}" for model, count in models.items())) or "an unknown machine"
    return joined(
        f"{result.name} on {devices}",
        (settings.nodes or 1) > 1 and f"node {settings.node_rank} of {settings.nodes}",
        summary.suite_text(result),
        "TINY rows, which never compare with full-size ones" if settings.size == "tiny" else "full size",
        settings.compile and "compiled",
    )


def show_result(out: Console, result: Result) -> None:
    faults = fault_lines(result)
    show_faults(out, faults)
    say(out, headline(result), "bold")
    for note in result.notes:
        say(out, note, "yellow")
    listed = [row for row in result.rows if not in_grid(row)]
    show_sheet(out, summary.rows_sheet(listed, result.machine).only([*COLUMNS, *PACE_COLUMNS]))
    show_grids(out, result.rows, summary.star)
    say(out, _legend(result), "dim")
    shares = [
        f"{row.name} {pct:.0f}%" for row in result.rows if (pct := share_of_peak_pct(row, result.machine))
    ]
    if shares:
        say(out, f"\nShare of the datasheet's peak: {', '.join(shares)}")
    show_sheet(out, summary.series_sheet(result.rows))
    show_serving(out, result)
    show_cases(out, result.rows)
    show_sheet(out, _nodes_sheet(result))
    say(out)
    _show_totals(out, result)
    failures = [_failure(row) for row in result.rows if row.status == "failed"]
    for node in summary.other_nodes(result):
        failures += [f"node {node.rank}: {_failure(row)}" for row in node.rows if row.status == "failed"]
    _show_list(out, "Failed", failures, "red")
    skipped = _by_text((row.name, row.reason or "") for row in result.rows if row.status == "skipped")
    _show_list(out, "Skipped", (f"{', '.join(names)}: {reason}" for reason, names in skipped.items()))
    _show_list(out, "Warnings", _warnings(result.rows), "yellow")
    if result.status != "complete":
        state = "was interrupted" if result.status == "interrupted" else "is still running, or was killed,"
        count = f"{len(result.rows)} of {len(result.settings.benchmarks)} rows"
        say(out, f"\nThis run {state} with {count} done. Add --resume to its command to finish it.", "yellow")
    for line in summary.unfinished_soak_lines(result):
        say(out, line, "yellow")
    if faults:  # the top of a long table has left the screen by now
        say(out, f"\nThis run has {counted(len(faults), 'FAULT')}, named at its top.", "bold red")


def closing_line(result: Result) -> str | None:
    """For a trial of the tiny rows: what the run was, and what to do next."""
    ran = [row for row in result.rows if row.status != "skipped"]
    if result.status != "complete" or not ran or not all(map(is_toy, ran)):
        return None
    on_cpu, failed = result.settings.device == "cpu", sum(row.status == "failed" for row in ran)
    what = f"This was a trial of {counted(len(ran), 'tiny row')}{' on the CPU' if on_cpu else ''}"
    if failed:
        return f"{what}, and {failed} failed. Read their logs, in the run's folder."
    step = "run it on a machine with a GPU" if on_cpu else "leave out --size tiny"
    if all(row.on_storage for row in ran):
        step = "add --size full"
    return f"{what}: bench works. To measure the hardware, {step}."


def show_faults(out: Console, lines: Sequence[str]) -> None:
    for line in lines:
        out.print(plain(f"FAULT {line}", "bold red"), soft_wrap=True)
    if lines:
        say(out)


def _legend(result: Result) -> str:
    between = any(row.interval == "between-launches" for row in result.rows)
    basis = "between launches" if between else "within-run"
    legend = f"{_what_perf_is(result.rows)}; peak_memory is in MiB; sem% is {basis}"
    if summary.shows_pace(result.rows):
        legend += f"\n{summary.PACE_LEGEND}"
    return f"{legend}\n{summary.STAR_LEGEND}" if any(map(summary.star, result.rows)) else legend


def _what_perf_is(rows: Sequence[Row]) -> str:
    plans = {row.plan == "each" for row in rows}
    if plans == {False}:
        return "perf is the whole job's"
    return "perf is per device" + ", or the whole job's where devices work together" * (len(plans) > 1)


def _nodes_sheet(result: Result) -> Sheet:
    """The main table is node 0's. This Score is of each node's own rows."""
    own = [planned for planned in result.settings.benchmarks if planned.definition.get("plan") != "nodes"]
    lines = []
    for node in result.nodes:
        counts = Counter[str](row.status for row in node.rows)
        scores = {row.name: row.score for row in node.rows}
        score, _ = total_score((scores.get(planned.name), planned.weight) for planned in own)
        line = {
            "node": node.rank,
            "host": node.machine.hostname,
            "status": node.status,
            **{status: counts[status] for status in STYLES},
            "own rows' score": number(score),
        }
        lines.append(toned(line, "bad" if counts["failed"] or node.status == "interrupted" else ""))
    return Sheet.of(lines, ("host", "status"))


def _show_totals(out: Console, result: Result) -> None:
    style = "red" if summary.passed(result) is False else ""
    say(out, f"Failure rate: {summary.failure_text(result)}", style)
    say(out, f"Score:        {summary.score_text(result)} ({summary.coverage_text(result)})", "bold")


def _failure(row: Row) -> str:
    log = next((worker.log for worker in row.devices if worker.is_cause), None)
    return f"{row.name}: {row.reason}" + (f" [{log}]" if log else "")


def _warnings(rows: Iterable[Row]) -> Iterable[str]:
    """One entry for each kind, with its next step said once."""
    kinds: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for row in rows:
        for finding in row.findings:
            if not (finding.code in USUAL_WHEN_TINY and is_toy(row)):
                kinds[finding.code].append((row.name, finding.evidence))
    for code, found in kinds.items():
        lines = [f"  {', '.join(names)}: {evidence}" for evidence, names in _by_text(found).items()]
        if code in (WarningCode.WIDE_INTERVAL, WarningCode.FEW_SAMPLES) and len(lines) > MAX_NAMED:
            lines = [f"  {', '.join(name for name, _ in found)}"]
        yield f"{code}: {NEXT_STEP.get(code, '')}"
        yield from lines


def _by_text(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    names = defaultdict(list)
    for name, text in pairs:
        names[text].append(name)
    return names


def _show_list(out: Console, title: str, lines: Iterable[str], style: str = "") -> None:
    for place, line in enumerate(lines):
        if place == 0:
            say(out, f"\n{title}", f"bold {style}")
        out.print(plain(f"  {line}"), soft_wrap=True)
