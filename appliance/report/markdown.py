"""Runs as Markdown, for a pull request or a job summary."""

import re
from collections.abc import Sequence

from appliance.report import summary
from appliance.report.faults import fault_lines
from appliance.report.findings import findings
from appliance.report.serving import serving_report
from appliance.report.sheet import Sheet, visible
from appliance.results.model import Result

# Marks, the starts of links that GitHub makes by itself, and emoji codes. `_` within a word is no mark.
MARKS = re.compile(r"[\\`*\[\]|~#$]|(?<![^\W_])_|_(?![^\W_])|(?<!\d):(?=\S)|(?<=www)\.|^[-+=]", re.IGNORECASE)
# A word joiner after @ keeps a name from calling a person.
ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&NoBreak;"})


def escape(text: object) -> str:
    shown = MARKS.sub(r"\\\g<0>", visible(text).strip())
    return re.sub(r"^(\d+)([.)] )", r"\1\\\2", shown).translate(ENTITIES)


def table(sheet: Sheet) -> str:
    rule = [":--" if column in sheet.left else "--:" for column in sheet.columns]
    lines = [map(escape, sheet.columns), rule]
    for row in sheet.rows:
        lines.append(
            [cell.text if re.fullmatch(r"[-+\d.%]*", cell.text) else escape(cell.text) for cell in row]
        )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def bullets(title: str, items: Sequence[str]) -> list[str]:
    """`items` are Markdown already."""
    return [f"### {title}", "\n".join(f"- {item}" for item in items)] if items else []


def fault_blocks(lines: Sequence[str]) -> list[str]:
    return [f"**FAULT** {escape(line)}" for line in lines]


def runs_markdown(results: Sequence[Result], price: float | None = None, unread: Sequence[str] = ()) -> str:
    """`unread` says what was left out."""
    blocks = [f"**{escape(line)}**" for line in unread]
    blocks += [block for result in results for block in _blocks(result, price)]
    return "\n\n".join(blocks) + "\n"


def _serving_blocks(result: Result) -> list[str]:
    if not (report := serving_report(result)):
        return []
    blocks = ["### Serving"]
    for section in report.sections:
        headlines = "\n".join(f"- **{escape(line)}**" for line in section.headlines)
        blocks += [f"#### {escape(section.title)}", headlines, table(section.sheet)]
    return [*blocks, *map(escape, report.notes)]


def _blocks(result: Result, price: float | None) -> list[str]:
    totals = [
        f"**Score: {summary.score_text(result)}** ({escape(summary.coverage_text(result))})",
        f"**Failure rate: {summary.failure_text(result)}**",
    ]
    if price:
        totals.append(f"Price per point: {summary.price_text(result, price)}")
    rows = [(row.name, row) for row in result.rows]
    rows += [
        (f"{row.name} on node {node.rank}", row) for node in summary.other_nodes(result) for row in node.rows
    ]

    def reasons(status: str) -> list[str]:
        return [escape(f"{name}: {row.reason}") for name, row in rows if row.status == status]

    command, series = summary.repeat_command(result), summary.series_sheet(result.rows)
    return [
        f"## {escape(summary.hardware(result))}",
        *fault_blocks(fault_lines(result)),
        escape(summary.subtitle(result)),
        "\n".join(f"- {line}" for line in totals),
        *map(escape, result.notes),
        *bullets("Needs attention", [f"**{escape(f.title)}.** {escape(f.detail)}" for f in findings(result)]),
        "### Rows",
        table(summary.rows_sheet(result.rows, result.machine)) if result.rows else "None has run.",
        escape(summary.legend(result.rows)),
        *_serving_blocks(result),
        *(["### Series", table(series)] if series.rows else []),
        *bullets("Failed", reasons("failed")),
        *bullets("Skipped", reasons("skipped")),
        *(["To repeat it:", f"    {visible(command)}"] if command else []),
    ]
