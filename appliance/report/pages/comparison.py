"""The page of one run against a base."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from appliance.judge.compare import Comparison, Mean, RowComparison
from appliance.report.document import Bullets, Depth, Detail, Document, Notice, Prose, Section
from appliance.report.findings import fault_line
from appliance.report.table import Cell, Table, TableLine, Tone, figure
from appliance.report.text import NONE
from appliance.words import counted, some

TONES: dict[str, Tone] = {"faster": "good", "slower": "bad", "not-comparable": "dim"}
RELATIONS = {
    "same-work": "same work",
    "tuned": "tuned",
    "other-unit": "another unit",
    "other-work": "other work",
}


def comparison_page(comparison: Comparison) -> Document:
    runs = (comparison.run, comparison.faults), (comparison.base, comparison.base_faults)
    notes = [Prose(note, "warn") for note in comparison.notes]
    return Document(
        f"{comparison.run} against {comparison.base}",
        [
            Section("", [*_conclusions(comparison), *notes], is_answer=True),
            Section("What differs", [Bullets(_differences(comparison))]),
            _rows_section(comparison),
        ],
        faults=[f"in {name}, {fault_line(fault)}" for name, faults in runs for fault in faults],
    )


def _differences(comparison: Comparison) -> list[str]:
    lines = [f"{d.what}: {d.base or 'unknown'} → {d.other or 'unknown'}" for d in comparison.differences]
    return lines or ["The runs record no difference of GPU, driver, image or torch."]


def _conclusions(comparison: Comparison) -> Iterator[Notice]:
    if overall := comparison.overall:
        over = f"{overall.rows} comparable of {counted(len(comparison.rows), 'row')}"
        verdicts = sorted(Counter(row.verdict for row in comparison.rows).items())
        yield Notice("", f"Overall: {_mean_text(overall, over)}")
        yield Notice("", "Rows: " + ", ".join(f"{number} {verdict}" for verdict, number in verdicts))
    else:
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
    if slower := comparison.regressions:
        yield Notice("bad", f"Regression in {counted(len(slower), 'row')}: {', '.join(slower)}")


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
    legend = Prose(
        "A ratio above 1 is faster than the base. A verdict needs the whole 95% interval "
        f"beyond ±{comparison.margin_pct:g}%, or within it.",
        "dim",
    )
    names = defaultdict(list)
    for row in comparison.rows:
        names[row.reason].append(row.name)
    reasons = [Prose(f"{', '.join(rows)}: {reason}") for reason, rows in names.items() if reason]
    brief = (table.without("why"), legend, Section("", reasons))
    return Section("Rows", [Detail(Depth.FULL, lambda: (table, legend), brief)])


def _line(row: RowComparison) -> TableLine:
    return {
        "bench": Cell(row.name, tone="bad" if row.regression else ""),
        "ratio": _ratio_cell(row.ratio),
        "verdict": Cell(row.verdict, tone="bad" if row.regression else TONES.get(row.verdict, "")),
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
            regression=one.verdict == "slower",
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
