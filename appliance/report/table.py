"""A table as data. Every format prints its tables from this."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

from rich.cells import cell_len

from appliance.report.text import NONE, number, visible

Tone = Literal["", "good", "warn", "bad", "dim", "bold"]


class Cell(NamedTuple):
    text: str
    value: float | None = None  # what it sorts by
    tone: Tone = ""
    is_figure: bool = False  # a column with a figure is aligned to the right
    link: str = ""  # the id of a fold in the same document
    aside: str = ""  # smaller words after the text
    bar_pct: float | None = None  # the length of a bar behind the text
    mark_pct: float | None = None  # the place of a line across that bar

    @property
    def words(self) -> str:
        return f"{self.text} {self.aside}" if self.aside else self.text


TableLine = Mapping[str, Cell | str | None]


def figure(value: float | None, form: str | None = None) -> Cell:
    """The cell of a number, which `form` formats."""
    return Cell(number(value) if value is None or form is None else form.format(value), value, "", True)


def bar(
    text: str, value: float, longest: float, tone: Tone = "", aside: str = "", mark: float | None = None
) -> Cell:
    """A cell with a bar, which is full at `longest`, and has a line across it at `mark`."""
    length_pct, mark_pct = min(100, 100 * value / longest), mark and 100 * mark / longest
    return Cell(text, tone=tone, aside=aside, bar_pct=length_pct, mark_pct=mark_pct)


def toned(line: TableLine, tone: Tone) -> TableLine:
    return {column: _cell(value)._replace(tone=tone) for column, value in line.items()} if tone else line


def _cell(value: Cell | str | None) -> Cell:
    return value if isinstance(value, Cell) else Cell(NONE if value is None else value)


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: list[list[Cell]]
    sortable: bool = True

    @classmethod
    def of(cls, lines: Sequence[TableLine], keep: Collection[str] = (), *, sortable: bool = True) -> Self:
        """A table from lines that map headings to cells. It has no empty column, except those in `keep`."""
        cells = {column: [_cell(line[column]) for line in lines] for column in (lines[0] if lines else ())}
        columns = [
            column
            for column, own in cells.items()
            if column in keep or any(cell.text not in ("", NONE) for cell in own)
        ]
        rows = [list(row) for row in zip(*(cells[column] for column in columns), strict=True)]
        return cls(columns, rows, sortable)

    @classmethod
    def of_bars(cls, headings: tuple[str, str], bars: Sequence[tuple[str, str, float]]) -> Self:
        """A bar chart, from each bar's label, text and length."""
        longest = max(length for _, _, length in bars)
        rows = [[Cell(label), bar(text, length, longest)] for label, text, length in bars]
        return cls(list(headings), rows, sortable=False)

    def without(self, *columns: str) -> Self:
        kept = [place for place, column in enumerate(self.columns) if column not in columns]
        rows = [[row[place] for place in kept] for row in self.rows]
        return replace(self, columns=[self.columns[place] for place in kept], rows=rows)

    def right_aligned(self) -> list[bool]:
        """For each column, whether it has figures."""
        return [any(cell.is_figure for cell in column) for column in zip(*self.rows, strict=True)]

    def padded(self) -> list[list[str]]:
        """The headings and then each row, as texts with the width of their column."""
        columns = []
        for heading, right, *cells in zip(self.columns, self.right_aligned(), *self.rows, strict=True):
            texts = [visible(heading), *(visible(cell.words) for cell in cells)]
            width = max(map(cell_len, texts))
            gaps = ((text, " " * (width - cell_len(text))) for text in texts)
            columns.append([gap + text if right else text + gap for text, gap in gaps])
        return [list(line) for line in zip(*columns, strict=True)]
