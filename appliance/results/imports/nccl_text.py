"""Finds the tests in the output of nccl-tests and rccl-tests, in their layouts from 2017 on.

A launcher may put a prefix on each line, so nothing here is anchored to a line's start. NCCL's log goes to
the same stream, and can break into the middle of a table's line.
"""

import re
from dataclasses import dataclass, field
from itertools import takewhile

from appliance.results.imports.collectives import named_in
from appliance.results.imports.lines import pasted_lines
from appliance.results.imports.prefixes import launch_prefixes
from appliance.results.imports.run import MAX_RUNS

MAX_SIZE_LINES = 100_000

MPI_TAG = re.compile(r"\[\d+,[^\[\]]{1,80}\]<std(?:out|err)>:")
LOG = re.compile(r":\d+:\d+ \[\d+\] (?:\S+ ){0,2}NCCL (?:INFO|WARN|TRACE)|[NR]CCL version")
LOG_TIME = re.compile(r"\[\d{4}-[\d: .-]{10,30}\] $")
START = re.compile(r"Collective test starting: *(\S+)")
SETTINGS = re.compile(r"\bnThreads?:?\s+\d+\s+nGpus")
VERSION = re.compile(r"\b([nr]ccl-tests):? [Vv]ersion (\S+)")
RANK = re.compile(
    r"\bRank\s+(?P<rank>\d{1,6})\s+(?:Group\s+(?P<group>\d{1,9})\s+)?(?:Pid\s+\d+\s+)?on\s+(?P<host>\S+)\s+"
    r"device\s+(?P<device>\d{1,4})\s+\[[^\]]{0,20}\](?P<model>.*)"
)
HEADER = re.compile(r"\b(size\s+count|bytes\s+N)\s+type\s")
SIZE_LINE = re.compile(
    r"(?<![\w.,-])(\d{1,15})\s+(\d{1,15})\s+(u?int\d*|char|half|b?float\d*|bf16|double|fp?8\w+)\b"
)
FIGURE = re.compile(r"(?:-?\d+(?:\.\d+)?(?:e[-+]?\d+)?|-?nan|inf)\*?|N/A", re.ASCII)
SUMMARY = re.compile(r"Out of bounds values\s*:\s*(\d{1,18})")
OWN_VERDICT = re.compile(r"(?:Avg bus bandwidth|Out of bounds values)\s*:\s*\S{0,30}\s*FAILED")
CUT_MARK = re.compile(r"\.\.\.|…|⋮|\b(?:snip|truncated|omitted)", re.IGNORECASE)
FAILURE = re.compile(
    r"Test (?:(?:NCCL|CUDA|HIP) )?(?:failure|timeout).*|Segmentation fault|exited on signal.*"
    r"|Failed, (?:NCCL|Cuda) error.*|(?:Cuda|NCCL) failure \S+:\d+.*"
)
TIMES = ("time", "cputime")
CHECKS = ("#wrong", "error", "res")


@dataclass(frozen=True)
class RankPlace:
    host: str
    device: int
    model: str | None
    group: int  # NCCL_TESTS_SPLIT makes several groups, which run side by side


@dataclass(frozen=True)
class Timed:
    """Half of a table's line: the out-of-place or the in-place figures."""

    time_ms: float
    algorithm_gb_s: float
    bus_gb_s: float
    checked: bool
    wrong: bool


@dataclass(frozen=True)
class SizeLine:
    size_bytes: int
    count: int
    data_type: str
    operation: str | None  # None where the column is absent or blank
    root: int | None
    halves: tuple[Timed, ...]  # out-of-place first, if it ran


@dataclass
class Sweep:
    """One launch of one test program."""

    line: int
    program: str | None = None  # only versions since June 2025 print it
    mentioned: set[str] = field(default_factory=set)  # the collectives that the text above it names
    tool: str | None = None
    version: str | None = None
    ranks: dict[int, RankPlace] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)  # those after `type`
    times_in_ms: bool = False
    only_in_place: bool = False
    sizes: list[SizeLine] = field(default_factory=list)
    broken: list[SizeLine] = field(default_factory=list)  # what could be read of each unread line
    unread: list[int] = field(default_factory=list)  # line numbers
    failed_checks: int | None = None  # from its closing summary; None if that is missing
    failure: str | None = None
    stray_failure: str | None = None  # one after its summary, or with the prefix of no launch
    ranks_end_in_cut: bool = False  # a mark such as `...` follows the last rank
    overlaps: bool = False  # another launch had started printing, and had not ended
    has_settings: bool = False  # the line `nThread 1 nGpus 8 ...`
    summaries: int = 0


def find_sweeps(text: str) -> list[Sweep]:
    """The tests, in order. Where launches printed at once, their prefixes tell them apart."""
    if "busbw" not in text and "nGpus" not in text:
        return []
    prefixes = launch_prefixes(text, lambda line: SETTINGS.search(line) or HEADER.search(line))
    readers = {prefix: _SweepReader() for prefix in prefixes.all}
    reader = next(iter(readers.values()))
    mentioned: set[str] = set()  # by a line with no prefix, such as the command
    stray_failure = None
    for number, line in pasted_lines(text):
        if (prefix := prefixes.of(line)) is not None:
            reader = readers[prefix]
        elif FAILURE.search(line):
            stray_failure = stray_failure or line[:200]
            continue
        else:
            mentioned = named_in(line) or mentioned
        reader.take(number, line, mentioned)
    sweeps = sorted((sweep for one in readers.values() for sweep in one.finish()), key=lambda one: one.line)
    if len(sweeps) > MAX_RUNS or sum(len(sweep.sizes) for sweep in sweeps) > MAX_SIZE_LINES:
        raise ValueError(f"it has more than {MAX_RUNS:,} tests or {MAX_SIZE_LINES:,} lines of figures")
    for sweep in sweeps:
        sweep.stray_failure = sweep.stray_failure or stray_failure
    return sweeps


def _mixed_outputs(line: int) -> ValueError:
    return ValueError(
        f"line {line}: two launches printed at once, and nothing shows which figures are whose. "
        "nccl-tests that was built without MPI runs a separate copy in each process. "
        "Save each launch's output to its own file, or give its lines a prefix, as `srun --label` does"
    )


def _is_mixed(sweep: Sweep) -> bool:
    """Whether the table has the lines of two launches. One launch repeats its sizes only in whole cycles."""
    cycles: dict[object, list[list[int]]] = {}
    for line in (line for line in sweep.sizes if line.size_bytes):
        own = cycles.setdefault((line.data_type, line.operation, line.root), [[]])
        if own[-1] and line.size_bytes <= own[-1][-1]:
            own.append([])
        own[-1].append(line.size_bytes)
    repeated = [own for own in cycles.values() if sum(map(len, own)) > len(set().union(*own))]
    if sweep.overlaps:
        return bool(repeated) or sweep.summaries > (1 if sweep.columns else 0)
    return any(sweep.summaries > 1 or any(cycle != own[0][: len(cycle)] for cycle in own) for own in repeated)


class _SweepReader:
    def __init__(self) -> None:
        self.sweeps: list[Sweep] = []
        self._hosts: set[str] = set()
        self._mentioned: set[str] = set()
        self._mentioned_for_all: set[str] = set()
        self._only_in_place = False
        self._unfinished: tuple[int, list[str]] | None = None  # a line that the log broke into
        self._size_lines = 0

    def finish(self) -> list[Sweep]:
        self._drop_unfinished()
        awaits_table = False  # some launch has started, and has printed neither a table nor a failure
        for sweep in self.sweeps:
            if _is_mixed(sweep) or (awaits_table and sweep.columns and not sweep.has_settings):
                raise _mixed_outputs(sweep.line)
            awaits_table |= not (sweep.sizes or sweep.unread or sweep.failure)
        return [sweep for sweep in self.sweeps if sweep.columns or sweep.failure or sweep.ranks]

    def take(self, number: int, line: str, mentioned_for_all: set[str]) -> None:
        self._mentioned_for_all = mentioned_for_all
        line = self._without_log(" ".join(MPI_TAG.sub("", line).replace("|", " ").split()))
        if found := SIZE_LINE.search(line):
            self._start_size(number, line[found.start() :].split())
            self._take_failure(line)
        elif self._unfinished and (more := _last_figures(line)):
            self._unfinished[1].extend(more)
            self._finish_size()
        elif found := START.search(line):
            self._new(number).program = found[1]
        elif SETTINGS.search(line):
            if self.sweeps and self.sweeps[-1].has_settings:
                self._new(number)
            self._before_table(number).has_settings = True
        elif found := RANK.search(line):
            self._take_rank(number, found)
        elif (found := HEADER.search(line)) and "algbw" in line:
            self._take_header(number, line[found.end() :].split(), old=found[1].startswith("bytes"))
        elif (SUMMARY.search(line) or OWN_VERDICT.search(line)) and self.sweeps:
            self._take_summary(line)
        elif not self._take_failure(line):
            self._take_other(number, line)

    def _take_rank(self, number: int, found: re.Match[str]) -> None:
        model = " ".join(found["model"].split()) or None
        place = RankPlace(found["host"], int(found["device"]), model, int(found["group"] or 0))
        sweep, rank = self._before_table(number), int(found["rank"])
        if sweep.ranks.get(rank, place) != place:
            raise _mixed_outputs(number)
        sweep.overlaps |= rank in sweep.ranks
        sweep.ranks[rank], sweep.ranks_end_in_cut = place, False
        self._hosts.add(place.host)

    def _take_summary(self, line: str) -> None:
        self._drop_unfinished()
        sweep = self.sweeps[-1]
        if found := SUMMARY.search(line):
            sweep.failed_checks = max(int(found[1]), sweep.failed_checks or 0)
            sweep.summaries += 1
        if found := OWN_VERDICT.search(line):
            sweep.failure = sweep.failure or f"the test's own summary says `{found[0]}`"

    def _take_failure(self, line: str) -> bool:
        found = FAILURE.search(line)
        if found and self.sweeps:
            sweep = self.sweeps[-1]
            if sweep.failed_checks is None:
                sweep.failure = sweep.failure or found[0][:200]
            else:
                sweep.stray_failure = sweep.stray_failure or found[0][:200]
        return bool(found)

    def _take_other(self, number: int, line: str) -> None:
        if found := VERSION.search(line):
            sweep = self._before_table(number)
            sweep.tool, sweep.version = found[1], found[2]
        elif "in-place" in line:
            self._only_in_place = "out-of-place" not in line
        elif "Collective test concluded" in line:
            self._mentioned = set()
        elif names := named_in(line):
            self._mentioned = names
        elif CUT_MARK.search(line) and self.sweeps and not self.sweeps[-1].columns:
            self.sweeps[-1].ranks_end_in_cut = True

    def _without_log(self, line: str) -> str:
        """What stands before NCCL's message. The message's host name can touch a figure: `-1node7:51:51`."""
        if not (found := LOG.search(line)):
            return line
        before = line[: found.start()]
        if found[0].startswith(":"):
            word = before.rpartition(" ")[2][-100:]
            known = next((word[n:] for n in range(len(word)) if word[n:] in self._hosts), None)
            before = before.removesuffix(known or word.removeprefix("N/A").lstrip("-.0123456789"))
        before = LOG_TIME.sub("", before)
        return before if SIZE_LINE.search(before) or self._unfinished else ""

    def _new(self, number: int) -> Sweep:
        self._drop_unfinished()
        last = self.sweeps[-1] if self.sweeps else None
        if last and not (last.program or last.columns or last.ranks or last.failure or last.has_settings):
            return last  # it has only its version so far
        if len(self.sweeps) >= MAX_RUNS:
            raise ValueError(f"it has more than {MAX_RUNS:,} tests")
        is_open = any(not (sweep.summaries or sweep.failure) for sweep in self.sweeps)
        mentioned = self._mentioned or self._mentioned_for_all
        self.sweeps.append(Sweep(number, mentioned=mentioned, overlaps=is_open))
        self._mentioned = set()
        return self.sweeps[-1]

    def _before_table(self, number: int) -> Sweep:
        """The sweep that a line from above a table belongs to."""
        if not self.sweeps or self.sweeps[-1].columns or self.sweeps[-1].failure:
            return self._new(number)
        return self.sweeps[-1]

    def _take_header(self, number: int, columns: list[str], *, old: bool) -> None:
        last = self.sweeps[-1] if self.sweeps else None
        if last and last.columns == columns and not (last.sizes or last.unread or last.failure):
            last.overlaps = True  # several processes printed it
            return
        places = [place for place, column in enumerate(columns) if column in TIMES]
        in_order = all(columns[place + 1 : place + 3] == ["algbw", "busbw"] for place in places)
        if not in_order or not 0 < len(places) == sum(column in CHECKS for column in columns) <= 2:
            raise ValueError(f"line {number}: the header is cut short, wrapped or edited")
        sweep = self._before_table(number)
        sweep.columns, sweep.times_in_ms = columns, old
        sweep.only_in_place = self._only_in_place and len(places) == 1

    def _start_size(self, number: int, words: list[str]) -> None:
        self._drop_unfinished()
        self._size_lines += 1
        if self._size_lines > MAX_SIZE_LINES:
            raise ValueError(f"it has more than {MAX_SIZE_LINES:,} lines of figures")
        if not self.sweeps:
            self._new(number)
        sweep = self.sweeps[-1]
        if not sweep.columns:
            raise ValueError(f"line {number}: these figures have no header (`size count type ...`) above")
        if sweep.failed_checks is not None:
            if sweep.overlaps:
                raise _mixed_outputs(number)
            sweep.unread.append(number)  # quoted further down, or of a test whose header is lost
            return
        self._unfinished = number, words
        self._finish_size()

    def _finish_size(self) -> None:
        assert self._unfinished
        sweep = self.sweeps[-1]
        line = _read_size(self._unfinished[1], sweep)
        if line is None:
            self._drop_unfinished()
        elif len(line.halves) == sum(column in TIMES for column in sweep.columns):
            sweep.sizes.append(line)
            self._unfinished = None

    def _drop_unfinished(self) -> None:
        if self._unfinished:
            (number, words), sweep = self._unfinished, self.sweeps[-1]
            sweep.unread.append(number)
            if line := _read_size(words, sweep):
                sweep.broken.append(line)
            self._unfinished = None


def _last_figures(line: str) -> list[str]:
    """The rest of a broken line. Only a launcher's prefix, such as `0:`, may stand before it."""
    words = line.split()
    figures = list(takewhile(FIGURE.fullmatch, reversed(words)))[::-1]
    prefix = words[: len(words) - len(figures)]
    return figures if len(figures) > 1 and (not prefix or prefix[-1][-1] in ":])Z") else []


def _read_size(words: list[str], sweep: Sweep) -> SizeLine | None:
    """The line with those of its halves that are whole, or None if it is damaged."""
    size, count, data_type, *rest = words
    operation = rest.pop(0) if rest and rest[0].isalpha() else None
    columns = [column for column in sweep.columns if column not in ("redop", "op")]
    figures = list(takewhile(FIGURE.fullmatch, rest))
    if len(figures) > len(columns):  # the log split a number in two
        return None
    starts = [place for place, column in enumerate(columns) if column in TIMES]
    checks = [place for place, column in enumerate(columns) if column in CHECKS]
    try:
        root = int(figures[0]) if columns[0] == "root" and figures else None
        halves = [
            _timed(figures[start : start + 3], figures[check], columns[check], sweep)
            for start, check in zip(starts, checks, strict=True)
            if check < len(figures)
        ]
    except ValueError:
        return None
    return SizeLine(int(size), int(count), data_type, operation, root, tuple(halves))


def _timed(figures: list[str], check: str, check_column: str, sweep: Sweep) -> Timed:
    time, algorithm, bus = map(float, figures)
    if not all(0 <= value < 1e15 for value in (time, algorithm, bus)):
        raise ValueError("not a measurement")
    checked = check != "N/A"
    # Until 2022 the column held the largest rounding error, which is seldom 0. rccl-tests stars a bad one.
    wrong = check.endswith("*") or (checked and check_column == "#wrong" and float(check) != 0)
    return Timed(time if sweep.times_in_ms else time / 1000, algorithm, bus, checked, wrong)
