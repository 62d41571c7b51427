"""Compared runs side by side: a chart of the whole, and a table of the rows."""

from collections.abc import Sequence

from appliance.groups import unique
from appliance.judge.comparison import Comparison, Mean, RowComparison
from appliance.report.document import Prose, Section
from appliance.report.table import Cell, Table, TableLine, Tone, bar, figure
from appliance.report.text import NONE, number, relative
from appliance.words import counted

MAX_COLUMNS = 8  # runs in the table
ABOUT_THE_SAME = 0.01
UNSURE = "? marks a difference that may be noise."
TONES: dict[str, Tone] = {"faster": "good", "slower": "bad", "not-comparable": "dim"}


def overall_section(comparisons: Sequence[Comparison], means: Sequence[Mean | None]) -> Section:
    known = [(one.run, mean) for one, mean in zip(comparisons, means, strict=True) if mean]
    if not known:
        return Section("", [])
    base, counts_differ = comparisons[0].base, any(mean.machine_ratio for _, mean in known)
    ranked = sorted([(base, None), *known], key=lambda pair: -(pair[1].ratio if pair[1] else 1))
    longest = max(1, *(mean.ratio for _, mean in known))
    lines: list[TableLine] = [
        {
            "result": name,
            f"speed{' per GPU' * counts_differ} against {base}": bar(
                relative(mean.ratio), mean.ratio, longest
            )
            if mean
            else bar("", 1, longest)._replace(tone="dim"),
            "as a whole": relative(mean.machine_ratio or mean.ratio) if mean and counts_differ else None,
        }
        for name, mean in ranked
    ]
    remark = Prose(f"A geometric mean over the {counted(known[0][1].rows, 'test')} that they share.", "dim")
    return Section("Overall", [Table.of(lines, sortable=False), remark], "overall", is_answer=True)


def rows_side_by_side(comparisons: Sequence[Comparison]) -> Section:
    if len(comparisons) >= MAX_COLUMNS:
        return Section("", [])
    by_name = [{row.name: row for row in one.rows} for one in comparisons]
    lines = []
    for name in unique(name for rows in by_name for name in rows):
        own = [rows.get(name) for rows in by_name]
        first = next(filter(None, own))
        # A published rate is that of the run's own batch, so the runs may have different ones.
        base_perfs = {row.base_perf for row in own if row}
        base = figure(first.base_perf if len(base_perfs) == 1 else None)
        lines.append([Cell(name), base, *map(_cell, own), Cell(first.unit)])
    columns = ["test", comparisons[0].base, *(one.run for one in comparisons), "unit"]
    is_unsure = any(row.verdict == "inconclusive" for one in comparisons for row in one.rows)
    blocks = (Table(columns, lines), Prose(UNSURE * is_unsure, "dim"))
    return Section("Side by side", blocks, "side-by-side", is_answer=True)


def _cell(row: RowComparison | None) -> Cell:
    if row is None or row.other_perf is None:
        return Cell(NONE, tone="bad" if row and row.worse else "dim", is_figure=True)
    tone = "bad" if row.worse else "" if row.indicative else TONES.get(row.verdict, "")
    remark = f"({difference(row) or 'not comparable'})"
    return Cell(number(row.other_perf), row.other_perf, tone, is_figure=True, aside=remark)


def difference(row: RowComparison) -> str:
    """How much faster or slower it is. A ratio of different work gets no such words."""
    if row.ratio is None or (row.verdict == "not-comparable" and not row.indicative):
        return ""
    if abs((row.per_gpu_ratio or row.ratio) - 1) < ABOUT_THE_SAME and row.verdict not in ("faster", "slower"):
        return "about the same"
    words = relative(row.per_gpu_ratio or row.ratio) + " per GPU" * bool(row.per_gpu_ratio)
    return words + "?" * (row.verdict == "inconclusive")
