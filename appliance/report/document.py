"""A page as a tree of blocks, with no format. All its text is plain, and each printer escapes it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from appliance.report.plot import Chart
from appliance.report.table import Table, Tone


class Depth(IntEnum):
    """How much detail a format prints."""

    BRIEF = 0  # the terminal
    FULL = 1  # Markdown
    EXHAUSTIVE = 2  # HTML


@dataclass(frozen=True)
class Prose:
    text: str
    tone: Tone = ""


@dataclass(frozen=True)
class Notice:
    """A finding or a conclusion, set apart from what is around it."""

    tone: Tone
    title: str
    text: str = ""  # follows the title on its line
    lines: Sequence[str] = ()
    more: Sequence[str] = ()  # further lines, which a format may fold away


@dataclass(frozen=True)
class Answer:
    """What a page comes to, in words that need no glossary."""

    tone: Tone
    title: str
    text: str = ""
    next_step: str = ""  # only bench's own words, never a user's; a command stands in backticks


@dataclass(frozen=True)
class Total:
    name: str
    value: str
    remark: str = ""
    tone: Tone = ""
    marks: Sequence[str] = ()  # warnings on the value, such as PARTIAL
    id: str = ""


@dataclass(frozen=True)
class Totals:
    items: Sequence[Total]


@dataclass(frozen=True)
class FactList:
    items: Sequence[tuple[str, str]]  # names and values

    @classmethod
    def known(cls, facts: Mapping[str, object]) -> "FactList":
        """Of the facts that have a value."""
        return cls([(name, str(value)) for name, value in facts.items() if value])


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Verbatim:
    items: Sequence[str]  # the lines of a log or of a command


@dataclass(frozen=True)
class Charts:
    items: Sequence[Chart | Table]  # a table here has bars
    one_legend: bool = False

    @classmethod
    def drawn(cls, charts: Iterable[Chart | Table | None], *, one_legend: bool = False) -> "Charts":
        """Of the charts that had something to draw."""
        return cls([chart for chart in charts if chart], one_legend)


@dataclass(frozen=True)
class Section:
    """Blocks under a heading. With no title, it only keeps them together."""

    title: str
    blocks: Sequence["Block"]
    id: str = ""
    is_answer: bool = False  # the terminal prints it last, where it stays on the screen
    aside: str = ""  # smaller words after the title


@dataclass(frozen=True)
class Fold(Section):
    """A section that the reader of a page opens and closes."""

    is_open: bool = False


@dataclass(frozen=True)
class Calendar:
    """A table in which each row has a square for each day, and opens into blocks of its own."""

    table: Table
    dates: Sequence[str]
    days: Sequence[Sequence[tuple[str, str]]]  # for each row and date: a state, and words about it
    contents: Sequence[Sequence["Block"]]  # for each row
    states: dict[str, str]  # what each means


@dataclass(frozen=True)
class Detail:
    """Blocks that are built only for a format of at least this depth. The others print `summary`."""

    depth: Depth
    build: Callable[[], Iterable["Block"]]
    summary: Sequence["Block"] = ()


Listing = Totals | FactList | Bullets | Verbatim | Charts
Block = Answer | Prose | Notice | Table | Listing | Section | Calendar | Detail


@dataclass(frozen=True)
class Document:
    title: str
    blocks: Sequence[Block]
    answer: Answer | None = None  # every format prints it first, and the terminal again at the end
    intro: Sequence[Block] = ()  # what the page is about
    faults: Sequence[str] = ()  # every format prints all of them, before the blocks
    tone: Tone = ""  # of the title
    name: str = ""  # for a browser's tab, if it is not the title
    recap: str = ""  # the terminal's last line


def blocks_at(depth: Depth, blocks: Iterable[Block]) -> Iterator[Block]:
    """What a format of this depth prints: no `Detail` is left, and nothing that is empty."""
    for block in blocks:
        match block:
            case Detail():
                yield from blocks_at(depth, block.build() if depth >= block.depth else block.summary)
            case Section():
                inner = list(blocks_at(depth, block.blocks))
                if inner or isinstance(block, Fold):
                    yield replace(block, blocks=inner)
            case Prose(text="") | Table(rows=[]):
                pass
            case Charts() if depth < Depth.EXHAUSTIVE:
                pass
            case _ if not isinstance(block, Listing) or block.items:
                yield block
