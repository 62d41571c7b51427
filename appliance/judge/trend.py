"""Each row over many dated runs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from appliance.judge.comparability import Difference, device_count, known_differences, mismatch, setup
from appliance.judge.compare_row import compare_row
from appliance.judge.comparison import RowComparison
from appliance.judge.ratio import DEFAULT_MARGIN_PCT
from appliance.results.model import Result, Row, when

MARKED = ("GPU", "GPU UUIDs", "driver", "image", "torch", "host")


@dataclass(frozen=True)
class Change:
    run: Result  # the first that had it
    differences: list[Difference]


@dataclass(frozen=True)
class Trend:
    """Rows of one name that did the same work, oldest first."""

    points: list[tuple[Result, Row]]
    change: RowComparison  # the last against the first


def dated(results: Sequence[Result]) -> list[Result]:
    return sorted((result for result in results if result.started), key=when)


def changes(results: Sequence[Result]) -> list[Change]:
    """A run that does not record something neither makes a change nor hides one."""
    found, known = [], dict[str, str]()
    for result in dated(results):
        now = {what: value for what, value in setup(result).items() if what in MARKED and value}
        if new := known_differences(known, now):
            found.append(Change(result, new))
        known |= now
    return found


def trends(results: Sequence[Result]) -> list[Trend]:
    """A row whose work changed starts a new trend, so that no line joins different measurements."""
    series: dict[str, list[list[tuple[Result, Row]]]] = defaultdict(list)
    for result in dated(results):
        for row in result.rows:
            if row.status == "ok" and (row.perf or 0) > 0:
                for points in series[row.name]:
                    if _continues(*points[-1], result, row):
                        points.append((result, row))
                        break
                else:
                    series[row.name].append([(result, row)])
    return [_trend(points) for lines in series.values() for points in lines if len(points) > 1]


def _trend(points: list[tuple[Result, Row]]) -> Trend:
    (first_run, first), (last_run, last) = points[0], points[-1]
    return Trend(points, compare_row(first, last, first_run, last_run, DEFAULT_MARGIN_PCT))


def _continues(earlier: Result, before: Row, later: Result, row: Row) -> bool:
    same_job = row.plan == "each" or device_count(before, earlier) == device_count(row, later)
    return same_job and not mismatch(before, row, earlier, later)
