"""Finds milabench's printed tables in pasted text.

A table starts at its header. It ends at its totals, at the next header, or where a new paragraph of other
text starts. Within it, a damaged row is an error, since losing it would change the Score. After it, a line
that has the layout of its rows is reported as left out, and any other line is passed over.
"""

import re
from dataclasses import dataclass, field
from itertools import takewhile

from appliance.results.imports.lines import pasted_lines
from appliance.results.imports.run import MAX_ROWS, MAX_RUNS

NEEDED = ("fail", "n", "perf", "score", "weight")
AFTER_WEIGHT = (*NEEDED, "energy", "perf_watt", "median_watt", "enabled", "batch_size", "elapsed")
NAME_COLUMNS = ("bench", "index", "benchmark", "name")
MIN_FIGURES = 3  # a line of a table with this many numbers is taken for a row, whole or not

BAR = re.compile(r"[|│┃]")
PEAK_MEMORY = re.compile(r"peak[ -]?memory")  # the only heading of two words that is read
UNKNOWN = ("nan", "nan%", "n/a", "na", "none", "null", "-", "–", "—")
TRUTHS = {"true": 1.0, "false": 0.0}
NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?(?:e[-+]?\d+)?|inf)%?", re.IGNORECASE | re.ASCII)
NUMBER_LIKE = re.compile(r"(?:[-+−]?\d[\d.,'’e+-]*|nan|inf|n/a)%?", re.IGNORECASE)
ROW_NAME = re.compile(r"[A-Za-z][\w.-]*")
MISHAP = re.compile(r"(?:fail|error|crash|skip|oom|time)\w*", re.IGNORECASE)  # typed in place of the figures
TOTAL = re.compile(r"(Failure rate|Score): (\d+\.\d\d)(?:%? |%?$)")
FACT = re.compile(r"(?:^|[\s>])(cpu|n_cpu|product|n_gpu|memory):\s+(\S.*)$")


@dataclass
class Printed:
    """One table as it was printed. An unknown figure is None, and True and False are 1 and 0."""

    columns: list[str]
    named: bool  # the first column has a heading, as it has since 2024
    margin: int  # the number of words before each line, such as a log's time
    facts: dict[str, str]  # the System section
    line: int
    rows: dict[str, dict[str, float | None]] = field(default_factory=dict)
    totals: dict[str, float] = field(default_factory=dict)
    since_1_3: bool = False  # the first heading is `index`, as it is since milabench 1.3.0
    left_out: list[int] = field(default_factory=list)  # lines apart from it that look like its rows


def find_tables(text: str) -> list[Printed]:
    """Raises ValueError, which names the line."""
    readers: list[_TableReader] = []
    facts: dict[str, str] = {}
    lines = [(number, line.replace("*", "")) for number, line in pasted_lines(text)]
    for number, line in lines:
        try:
            if header := _header(line, facts, number):
                readers.append(_TableReader(header, has_bars=bool(BAR.search(line))))
                facts = {}
            elif found := FACT.search(line):
                facts[found[1]] = found[2].strip()
            elif readers:
                unended = number == lines[-1][0] and not text.rstrip(" ").endswith(("\n", "\r"))
                if readers[-1].take(number, line, unended=unended):
                    facts = {}
            if len(readers) > MAX_RUNS:
                raise ValueError(f"the file has more than {MAX_RUNS:,} tables")
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
    for reader in readers:
        if not reader.table.rows:
            raise ValueError(f"line {reader.table.line}: the table has no rows, so it is cut short")
    return [reader.table for reader in readers]


def _words(line: str) -> list[str]:
    return BAR.sub(" ", line).split()


def _header(line: str, facts: dict[str, str], number: int) -> Printed | None:
    if "fail" not in line.lower():
        return None
    line = PEAK_MEMORY.sub("peak_memory", line.lower())
    words = _words(line)
    if "fail" not in words or words[words.index("fail") + 1 :][:1] != ["n"]:
        return None
    first = words.index("fail")
    columns = _columns(line, words[first:])
    if missing := [column for column in NEEDED if column not in columns]:
        raise ValueError(
            f"the header has no `{'`, `'.join(missing)}`; it is cut short or its lines are wrapped"
        )
    heading = words[first - 1] if first else None
    named = heading in NAME_COLUMNS
    return Printed(columns, named, first - named, facts, number, since_1_3=heading == "index")


def _columns(line: str, words: list[str]) -> list[str]:
    """From `fail` on, without the unit in `energy (Kj)` or a remark after the last heading."""
    headings = [cell.split()[0] for cell in BAR.split(line) if cell.strip()]
    if "fail" in headings and "n" in headings:
        return headings[headings.index("fail") :]
    columns = [word for word in words if not word.startswith("(")]
    end = columns.index("weight") + 1 if "weight" in columns else len(columns)
    return columns[:end] + list(takewhile(AFTER_WEIGHT.__contains__, columns[end:]))


class _TableReader:
    """Takes the lines that follow one header."""

    def __init__(self, table: Printed, *, has_bars: bool) -> None:
        self.table = table
        self._has_bars = has_bars
        self._last_line = table.line
        self._spacing: int | None = None  # 2 if a blank line follows every line
        self._adjoins = True  # no other text has come since the table's last line
        self._after_gap = False  # a blank line has come since the last text
        self._ended = False

    def take(self, number: int, line: str, *, unended: bool) -> bool:
        """True if the line is a row. `unended` says that the file stops within it."""
        step, self._last_line = number - self._last_line, number
        self._spacing = self._spacing or step
        self._after_gap |= step > self._spacing
        all_words = _words(line)
        words = all_words[self.table.margin :]
        if not any(map(str.isalnum, "".join(words))) or words == ["Scores"]:
            return False
        after_gap, self._after_gap = self._after_gap, False
        follows_table = self._adjoins and not after_gap
        if total := TOTAL.match(" ".join(words)) or TOTAL.match(" ".join(all_words)):
            self.table.totals.setdefault(total[1], float(total[2]))
            self._ended = self._adjoins = True
            return False
        name, figures = self._split(line, words)
        is_whole = bool(name) and len(figures) == len(self.table.columns)
        has_layout = self._has_layout(line, name, figures)
        if self._ended:
            if is_whole and has_layout and follows_table:
                raise ValueError(f"the row {name!r} follows the totals; each table needs its header")
            if has_layout:
                self.table.left_out.append(number)
        elif is_whole and (has_layout or (follows_table and bool(BAR.search(line)) == self._has_bars)):
            if unended and words[-1] == figures[-1]:
                _check_last_figure(line)
            self._add(name, figures)
            self._adjoins = True
            return True
        elif has_layout or (follows_table and self._is_damaged_row(line, words, unended=unended)):
            raise ValueError(
                f"expected a name and {len(self.table.columns)} figures, one for each column, in "
                f"{' '.join(words)!r:.100}; the row is cut short, wrapped or edited"
            )
        elif after_gap and self.table.rows:
            self._ended = True
        elif self._is_damaged_row(line, words, unended=False):  # among other text, so it may be none of ours
            self.table.left_out.append(number)
        self._adjoins = False
        return False

    def _split(self, line: str, words: list[str]) -> tuple[str, list[str]]:
        """The name, and the figures that follow it. A remark after them is dropped."""
        name = list(takewhile(lambda word: not _is_figure(word), words))
        figures = list(takewhile(_is_figure, words[len(name) :]))
        count = len(self.table.columns)
        if len(figures) > count:
            # A remark can start with a dash. Only bars can show that one starts with a number.
            cells = [cell.split() for cell in BAR.split(line) if cell.strip()][1 : count + 2]
            one_each = len(cells) == count and all(len(cell) == 1 for cell in cells[:-1])
            if one_each or not NUMBER_LIKE.fullmatch(figures[count]):
                figures = figures[:count]
        return " ".join(name), figures

    def _has_layout(self, line: str, name: str, figures: list[str]) -> bool:
        """It starts as the table's rows do: a name, two counts, and a percentage under `sem%`."""
        if not ROW_NAME.fullmatch(name) or len(figures) < MIN_FIGURES:
            return False
        if bool(BAR.search(line)) != self._has_bars:
            return False
        known = {
            column: word
            for column, word in zip(self.table.columns, figures, strict=False)
            if word.lower() not in UNKNOWN
        }
        if not (known.get("fail", "0") + known.get("n", "0")).isdecimal():
            return False
        if "sem%" in known:
            return known["sem%"].endswith("%")
        return len(figures) == len(self.table.columns)

    def _is_damaged_row(self, line: str, words: list[str], *, unended: bool) -> bool:
        """For a line that is in the same paragraph as the table."""
        numbers = sum(bool(NUMBER_LIKE.fullmatch(word)) for word in words)
        starts_with_name = bool(ROW_NAME.fullmatch(words[0]))
        if self._has_bars and BAR.search(line):
            first_cell = next(cell.split() for cell in BAR.split(line) if cell.strip())
            return numbers > 0 or len(first_cell) <= self.table.margin + 1
        if numbers >= len(self.table.columns) - 1:
            return True
        if not self._has_bars and numbers >= MIN_FIGURES and len(words) - numbers <= 2:
            return True
        if len(words) == 1:
            return starts_with_name and unended and words[0].islower()
        if len(words) == 2 and MISHAP.fullmatch(words[1]):
            return starts_with_name
        # `nan` may be cut short too.
        only_figures = all(NUMBER_LIKE.fullmatch(word) or word.lower() in ("n", "na") for word in words[1:])
        return starts_with_name and only_figures and words[0].islower() and not self._has_bars

    def _add(self, name: str, figures: list[str]) -> None:
        if name in self.table.rows:
            raise ValueError(f"the row {name!r} is repeated; each table needs its header")
        if len(self.table.rows) >= MAX_ROWS:
            raise ValueError(f"the table has more than {MAX_ROWS:,} rows")
        self.table.rows[name] = dict(zip(self.table.columns, map(_value, figures), strict=True))


def _is_figure(word: str) -> bool:
    return word.lower() in UNKNOWN or word.lower() in TRUTHS or bool(NUMBER_LIKE.fullmatch(word))


def _value(word: str) -> float | None:
    if word.lower() in UNKNOWN:
        return None
    if word.lower() in TRUTHS:
        return TRUTHS[word.lower()]
    if not NUMBER.fullmatch(word):
        raise ValueError(f"{word!r} is not a number as milabench prints them: 1234.56, with no commas")
    return float(word.rstrip("%"))


def _check_last_figure(line: str) -> None:
    """A weight of 10.00 that is cut short could read as 1. Only a spreadsheet drops decimals."""
    lacks_decimals = line[-1] in "0123456789." and not re.search(r"\.\d\d+$", line)
    if lacks_decimals and "\t" not in line:
        raise ValueError(f"the file is cut short within the figure {_words(line)[-1]!r}")
