"""Prints documents in a terminal."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

from rich.console import Console
from rich.text import Text

from appliance.report import document as tree
from appliance.report.table import Table, Tone
from appliance.report.text import visible
from appliance.words import counted

WIDTH = 120
STYLES: dict[Tone, str] = {"bad": "red", "warn": "yellow", "good": "green", "dim": "dim", "bold": "bold"}
Spans = list[tuple[str, str]]  # one line, as texts with their styles


def console(file: IO[str] | None = None) -> Console:
    """A console that never reads markup or emoji codes in what it prints."""
    made = Console(file=file or sys.stdout, markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = WIDTH
    return made


def say(out: Console, text: str = "", style: str = "") -> None:
    """Print lines whole, so that a path or a command can be copied."""
    for line in text.split("\n"):
        out.print(Text(visible(line), style), soft_wrap=True)


def show(out: Console, *documents: tree.Document) -> None:
    """Print the documents. Lines are never wrapped, and no two empty lines follow each other."""
    started = gap = False
    for spans in (line for document in documents for line in _document(document)):
        if spans and out.is_terminal:
            line = Text.assemble("\n" * gap, *((visible(text), style) for text, style in spans))
            line.rstrip()
            out.print(line, soft_wrap=True)
        elif spans:  # many times faster
            plain = "\n" * gap + visible("".join(text for text, _ in spans))
            out.file.write(f"{plain.rstrip()}\n")
        started = started or bool(spans)
        gap = started and not spans
    out.file.flush()


def _line(text: str, tone: Tone = "", *, bold: bool = False) -> Spans:
    return [(text, f"{'bold' * bold} {STYLES.get(tone, '')}".strip())] if text else []


def _document(document: tree.Document) -> Iterator[Spans]:
    yield from ([], *_answer(document.answer), [])
    yield from (_line(f"FAULT {fault}", "bad", bold=True) for fault in document.faults)
    yield from ([], _line(document.title, document.tone, bold=True))
    yield from _blocks(list(tree.blocks_at(tree.Depth.BRIEF, [*document.intro, *document.blocks])))
    yield from ([], _line(document.recap, document.tone, bold=True))
    if document.faults:  # the top of a long table has left the screen by now
        yield _line(f"Named at the top: {counted(len(document.faults), 'FAULT')}.", "bad", bold=True)
    yield from ([], *_answer(document.answer))


def _answer(answer: tree.Answer | None) -> list[Spans]:
    if answer is None:
        return []
    more = filter(None, [answer.text, answer.next_step and f"Next: {answer.next_step}"])
    return [_line(answer.title, answer.tone, bold=True), *map(_line, more)]


def _blocks(blocks: Sequence[tree.Block]) -> Iterator[Spans]:
    for block in sorted(blocks, key=lambda block: isinstance(block, tree.Section) and block.is_answer):
        yield from _block(block)


def _block(block: tree.Block) -> Iterable[Spans]:
    match block:
        case tree.Prose():
            return [_line(block.text, block.tone)]
        case tree.Notice():
            gap: list[Spans] = [[]] if block.lines else []
            more = f" ({len(block.more)} more)" if block.more else ""
            first = _line(f"{block.title} {block.text}".rstrip() + more, block.tone)
            return [*gap, first, *(_line(f"  {line}") for line in block.lines), *gap]
        case tree.Totals():
            width = max(len(total.name) for total in block.items) + 1
            return [[], *(_total(total, width) for total in block.items), []]
        case tree.FactList():
            return [[(f"{name}: ", "bold"), (value, "")] for name, value in block.items]
        case tree.Bullets() | tree.Verbatim():
            return [_line(f"  {item}") for item in block.items]
        case Table():
            return _table(block)
        case tree.Section(blocks=[Table(), *_], aside=""):  # the table's own headings say what it is
            return [*_blocks(block.blocks), []]
        case tree.Section():
            return [[], _line(f"{block.title} {block.aside}".strip(), "bold"), *_blocks(block.blocks), []]
    raise TypeError(f"A terminal cannot show {type(block).__name__}. Put it in a Detail.")


def _total(total: tree.Total, width: int) -> Spans:
    remark = f". {total.remark}" if total.remark.endswith(".") else f" ({total.remark})" * bool(total.remark)
    value = " ".join([total.value, *total.marks])
    return _line(f"{total.name + ':':{width}} {value}{remark}", total.tone, bold=True)


def _table(table: Table) -> Iterator[Spans]:
    headings, *rows = table.padded()
    yield from ([], _line("  ".join(headings), "bold"))
    for texts, cells in zip(rows, table.rows, strict=True):
        yield [(f"{text}  ", STYLES.get(cell.tone, "")) for text, cell in zip(texts, cells, strict=True)]
