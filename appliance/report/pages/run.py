"""The page of one run."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from appliance.judge.overview import overview_of
from appliance.report import summary
from appliance.report.document import Block, Depth, Detail, Document, Notice, Prose, Section, Total, Totals
from appliance.report.findings import fault_lines
from appliance.report.sections import equipment
from appliance.report.sections.answer import run_answer
from appliance.report.sections.attention import attention, skipped_section
from appliance.report.sections.charts import chart_sections, devices_section
from appliance.report.sections.failures import failures_section
from appliance.report.sections.row_details import row_details_section
from appliance.report.sections.rows import nodes_section, rows_section, series_table
from appliance.report.sections.serving import serving_section
from appliance.report.sections.standing import standing_sections
from appliance.report.sections.sweeps import sweeps_section
from appliance.report.text import NONE, joined, number
from appliance.results.model import Result
from appliance.results.nodes import node_runs
from appliance.results.score import MAX_FAILURE_RATE


def run_page(
    result: Result, folder: Path, price: float | None = None, left_out: Sequence[str] = ()
) -> Document:
    """A run with its faults and figures. `left_out` says what could not be read beside it."""
    overview = overview_of(result)
    return Document(
        summary.hardware(result),
        [
            *standing_sections(overview),
            Section("", [totals(result, price)], is_answer=True),
            Section("Needs attention", attention(result), "attention", is_answer=True),
            *run_sections(result, folder),
        ],
        intro=[*run_intro(result), *(Notice("warn", line) for line in left_out)],
        answer=run_answer(overview),
        faults=fault_lines(overview.faults),
        name=f"{summary.hardware(result)}: {result.name}",
    )


def run_intro(result: Result) -> list[Block]:
    """Which run it is, and how it was made."""
    host = result.machine.hostname and f"host {result.machine.hostname}"
    return [
        Prose(joined(f"Run {result.name}", host, summary.date(result), summary.conditions(result))),
        Detail(Depth.FULL, lambda: [Prose(equipment.surroundings(result))]),
        *(Prose(note, "warn") for note in result.notes),
    ]


def totals(result: Result, price: float | None = None) -> Totals:
    name, marks = f"{result.source.tool}'s Score" if result.source else "Score", summary.score_marks(result)
    score = Total(name, number(result.score), summary.coverage_text(result), marks=marks, id="score")
    return Totals([score, failure_rate(result), *([_price(result, price)] if price else [])])


def failure_rate(result: Result) -> Total:
    rate = result.failure_rate
    is_high = rate is not None and rate > MAX_FAILURE_RATE
    over = f", above the limit of {MAX_FAILURE_RATE:.0%}" if is_high else ""
    text = NONE if rate is None else f"{rate:.2%} of jobs{over}"
    failed, jobs = sum(row.fail for row in result.rows), sum(row.n for row in result.rows)
    remark = f"{failed} of {jobs} failed. This is no verdict on the machine."
    return Total("Failure rate", text, remark, "bad" if is_high else "", id="failure-rate")


def _price(result: Result, price: float) -> Total:
    if (each := summary.price_per_point(result, price)) is None:
        return Total("Price per point", "not given", "the Score is not complete", id="price")
    basis = joined(
        f"at a price of {price:,.10g}",
        any(map(summary.has_reduced_batch, result.rows)) and "with batches reduced",
        result.settings.suite_changes and "for a changed suite",
    )
    return Total("Price per point", number(each), basis, id="price")


def run_sections(result: Result, folder: Path | None) -> Iterator[Block]:
    """A run's figures. With its `folder`, they go on to each device, each row and the machine."""
    own = node_runs(result)[0]
    yield rows_section(result, linked=folder is not None)
    yield sweeps_section(result.rows)
    yield serving_section(result)
    yield Section("Series", [series_table(result.rows)], "series")
    if folder:
        yield Detail(Depth.FULL, lambda: [devices_section(own)])
        yield Detail(Depth.EXHAUSTIVE, lambda: chart_sections(result.rows))
    yield nodes_section(result, in_full=folder is not None)
    yield failures_section(result, folder)
    yield skipped_section(result)
    if folder:
        yield Detail(Depth.EXHAUSTIVE, lambda: [row_details_section(own, folder)])
        yield Detail(Depth.EXHAUSTIVE, lambda: equipment.equipment_sections(result))
    yield Detail(Depth.FULL, lambda: [equipment.repeat_section(result)])
