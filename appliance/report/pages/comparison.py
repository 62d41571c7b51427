"""The page of one run, or of several, against a base."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from appliance.judge.comparison import Comparison, Mean, RowComparison, mean_of, rows_in_common
from appliance.judge.published import published_cards
from appliance.report.document import Block, Bullets, Depth, Detail, Document, Fold, Notice, Prose, Section
from appliance.report.findings import fault_lines
from appliance.report.sections.comparison_answer import pair_answer, several_answer
from appliance.report.sections.side_by_side import (
    TONES,
    UNSURE,
    difference,
    overall_section,
    rows_side_by_side,
)
from appliance.report.sections.standing import published_caveat
from appliance.report.table import Cell, Table, TableLine, figure
from appliance.report.text import NONE, lines_by_text
from appliance.words import counted, some

RELATIONS = {
    "same-work": "same work",
    "tuned": "tuned",
    "other-unit": "another unit",
    "other-work": "other work",
}


def comparison_page(*comparisons: Comparison) -> Document:
    """Comparisons with one base. Several are first set side by side, and then given one by one."""
    first, shared = comparisons[0], rows_in_common(comparisons)
    runs = [*((one.run, one.faults) for one in comparisons), (first.base, first.base_faults)]
    faults = [line for name, own in runs for line in fault_lines(own, name)]
    caveat = Prose(published_caveat([published_cards()[first.reference]]) if first.reference else "", "dim")
    chart = overall_section(comparisons, list(map(mean_of, shared)))
    if len(comparisons) == 1:
        blocks = [Detail(Depth.EXHAUSTIVE, lambda: [chart]), *_pair_blocks(first), caveat]
        return Document(_title(first), blocks, pair_answer(first), faults=faults)
    pairs = [Fold(_title(one), [Prose(pair_answer(one).title), *_pair_blocks(one)]) for one in comparisons]
    return Document(
        f"{counted(len(comparisons), 'result')} against {first.base}",
        [chart, rows_side_by_side(comparisons), caveat, Section("One by one", pairs, "pairs")],
        several_answer(comparisons, shared),
        faults=faults,
    )


def _title(comparison: Comparison) -> str:
    return f"{comparison.run} against {comparison.base}"


def _pair_blocks(comparison: Comparison) -> Iterator[Block]:
    if not comparison.reference:
        yield Section("What differs", [Bullets(_differences(comparison))])
    if comparison.rows or not comparison.reference:
        yield _rows_section(comparison)
        notes = [Prose(note, "warn") for note in comparison.notes]
        yield Section("", [*_conclusions(comparison), *notes], is_answer=True)


def _differences(comparison: Comparison) -> list[str]:
    lines = [f"{d.what}: {d.base or 'unknown'} → {d.other or 'unknown'}" for d in comparison.differences]
    return lines or ["The runs record no difference of GPU, driver, image or torch."]


def _conclusions(comparison: Comparison) -> Iterator[Notice]:
    if overall := comparison.overall:
        over = f"{overall.rows} comparable of {counted(len(comparison.rows), 'row')}"
        verdicts = sorted(Counter(row.verdict for row in comparison.rows).items())
        yield Notice("", f"Overall: {_mean_text(overall, over)}")
        yield Notice("", "Rows: " + ", ".join(f"{number} {verdict}" for verdict, number in verdicts))
    elif not comparison.reference:
        yield Notice("", "No row is comparable.")
    if indicative := comparison.indicative:
        over = f"{indicative.rows} of the rows that count the same work"
        yield Notice("", f"Indicative only: {_mean_text(indicative, over)}")
    behind = defaultdict(list)
    for row in comparison.rows:
        for gpu in row.slow_gpus:
            card = gpu.label + (f" ({gpu.uuid})" if gpu.uuid else "")
            behind[card].append(f"{row.name} ({gpu.ratio - 1:+.0%})")
    for card, rows in behind.items():
        yield Notice("bad", f"{card} is slower than the others in {counted(len(rows), 'row')}: {some(rows)}")
    if worse := comparison.worse:
        which = f"{counted(len(worse), 'row')}: {', '.join(worse)}"
        yield (
            Notice("bad", f"Regression in {which}")
            if comparison.regressions
            else Notice("", f"Worse in {which}")
        )


def _mean_text(mean: Mean, over: str) -> str:
    ratio = _ratio(mean.ratio)
    if mean.machine_ratio:
        ratio += f" per GPU, {_ratio(mean.machine_ratio)} for the whole machine"
    if not mean.weighted_rows:
        return f"{ratio} (geometric mean over {over}; none has a weight, so all count equally)"
    some = f"; {mean.weighted_rows} with weight" * (mean.weighted_rows < mean.rows)
    return f"{ratio} (weighted geometric mean over {over}{some})"


def _rows_section(comparison: Comparison) -> Section:
    """The table. In brief, the reasons stand under it in place of a column."""
    lines = [_line(row) for compared in comparison.rows for row in (compared, *_series_lines(compared))]
    table = Table.of(lines, keep=("ratio", "base", "other"))
    if comparison.reference:
        return Section("Rows", [table.without("verdict", "relation")])
    legend = Prose(
        "A ratio above 1 is faster than the base. A verdict needs the whole 95% interval "
        f"beyond ±{comparison.margin_pct:g}%, or within it. {UNSURE}",
        "dim",
    )
    reasons = lines_by_text((row.name, row.reason) for row in comparison.rows if row.reason)
    brief = (table.without("why"), legend, Section("", list(map(Prose, reasons))))
    return Section("Rows", [Detail(Depth.FULL, lambda: (table, legend), brief)])


def _line(row: RowComparison) -> TableLine:
    return {
        "bench": Cell(row.name, tone="bad" if row.worse else ""),
        "difference": Cell(
            difference(row) or NONE, row.ratio, "" if row.indicative else TONES.get(row.verdict, "")
        ),
        "ratio": _ratio_cell(row.ratio),
        "verdict": Cell(row.verdict, tone="bad" if row.worse else TONES.get(row.verdict, "")),
        "95% interval": row.ci95 and Cell(" to ".join(map(_ratio, row.ci95)), row.ci95[0], is_figure=True),
        "per GPU": _ratio_cell(row.per_gpu_ratio),
        "machine": _ratio_cell(row.machine_ratio),
        "base": figure(row.base_perf),
        "other": figure(row.other_perf),
        "unit": row.unit,
        "relation": RELATIONS[row.relation] if row.relation else "",
        "why": _why(row),
    }


def _series_lines(row: RowComparison) -> list[RowComparison]:
    """Each series gets a line of the table, under its row."""
    return [
        RowComparison(
            **one.model_dump(include={"verdict", "ratio", "ci95", "unit"}),
            name=f"{row.name}: mean {name}",
            worse=one.verdict == "slower",
            base_perf=one.base_mean,
            other_perf=one.other_mean,
            weight=0,
        )
        for name, one in row.series.items()
    ]


def _why(row: RowComparison) -> str:
    advice = row.repeat_to_settle and f"--repeat {row.repeat_to_settle} would settle it"
    slow = (f"{gpu.label} is slow" for gpu in row.slow_gpus)
    return "; ".join(str(words) for words in (*slow, row.reason, advice) if words)


def _ratio(value: float | None) -> str:
    return NONE if value is None else f"{value:.3f}" if 0.01 <= value < 1e4 else f"{value:.2e}"


def _ratio_cell(value: float | None) -> Cell:
    return Cell(_ratio(value), value, is_figure=True)
