"""The prefixes, such as `node7:`, that pdsh, srun and the like put on the lines of each launch."""

import re
from collections.abc import Callable, Iterable
from itertools import groupby

from appliance.results.imports.lines import pasted_lines
from appliance.results.imports.run import MAX_RUNS

MAX_PREFIX = 150  # characters
TIME_STAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]?|\d\d:\d\d:\d\d(?:[.,]\d+)?|\d+\.\d+(?=\])")


class LaunchPrefixes:
    def __init__(self, prefixes: Iterable[str]) -> None:
        self.all = dict.fromkeys(prefixes)
        self._lengths = sorted({len(prefix) for prefix in self.all}, reverse=True)

    def of(self, line: str) -> str | None:
        """The longest that the line starts with, so that node10 is not taken for node1."""
        start = _without_time(line) if any(self.all) else ""
        return next((start[:length] for length in self._lengths if start[:length] in self.all), None)


def launch_prefixes(text: str, find_heading: Callable[[str], re.Match[str] | None]) -> LaunchPrefixes:
    """Those of the launches that took turns in `text`. If none did, the empty prefix, which every line has.

    `find_heading` finds what every launch prints after a `#`. What stands before that is the launch's prefix.
    """
    headings = (found for _, line in pasted_lines(text) if (found := find_heading(line)))
    starts = (_without_time(found.string[: found.start()]).partition("#")[0].strip() for found in headings)
    prefixes = LaunchPrefixes(start[:MAX_PREFIX] for start in starts if start)
    if len(prefixes.all) > MAX_RUNS:
        raise ValueError(f"it has more than {MAX_RUNS:,} tests")
    if len(prefixes.all) > 1:
        turns = groupby(filter(None, (prefixes.of(line) for _, line in pasted_lines(text))))
        if any(number > len(prefixes.all) for number, _ in enumerate(turns, 1)):
            return prefixes
    return LaunchPrefixes([""])


def _without_time(line: str) -> str:
    """The start of a line, without what changes from one line of a launch to the next."""
    return " ".join(TIME_STAMP.sub("", line[: 2 * MAX_PREFIX]).split())
