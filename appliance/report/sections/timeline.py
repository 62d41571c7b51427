"""A row over time: its rate with the warm-up marked, beside power, clock and temperature."""

import math
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import TypeVar

from appliance.judge.model import ClaimedRow
from appliance.report.plot import Chart, Line, Point, line_chart
from appliance.results.model import Row
from appliance.results.trace import Phase, Trace

READINGS = {"power_w": "Power (W)", "clock_mhz": "Clock (MHz)", "temperature_c": "Temperature (°C)"}
MAX_POINTS = 120  # of one line
MIN_POINTS = 8
FOCUS_COLOUR = 5  # vermilion
LIMIT_COLOUR = 6  # black
PAGE_POINTS = 200_000  # of all lines: about 1.6 MB

Item = TypeVar("Item")


def points_per_line(rows: Sequence[Row]) -> int:
    lines = sum(len({worker.device for worker in row.devices}) for row in rows) * (1 + len(READINGS))
    return max(MIN_POINTS, min(MAX_POINTS, PAGE_POINTS // max(lines, 1)))


def timeline(
    row: Row | ClaimedRow,
    traces: Sequence[Trace],
    label: Callable[[int], str],
    points: int,
    focus: int | None = None,
    limit: float | None = None,
) -> list[Chart]:
    """The charts of a row over time. `traces` share one clock: they are of one launch on one node.

    With a `focus`, the other devices are grey. `limit` is drawn across the rates.
    """
    traces = [trace for trace in traces if trace.samples]
    if not traces:
        return []
    origin = min((trace.started_s for trace in traces if trace.started_s is not None), default=0)
    starts = [0 if trace.started_s is None else trace.started_s - origin for trace in traces]
    warm = [start + trace.length_s("warmup") for start, trace in zip(starts, traces, strict=True)]
    end = max(start + trace.length_s("measure") for start, trace in zip(warm, traces, strict=True))

    def chart(
        title: str, lines: Sequence[list[Point]], *, from_zero: bool, level: float | None = None
    ) -> Chart | None:
        series = [Line(label(t.device), line, t.device) for t, line in zip(traces, lines, strict=True)]
        if focus is not None:
            series = _focused(series, focus)
        if level:
            series.append(Line("limit", [(0, level), (end, level)], LIMIT_COLOUR))
        return line_chart(
            title, series, "seconds", band=(max(warm), "warm-up"), from_zero=from_zero, x_end=end
        )

    rates = [list(_rates(trace, start, points)) for start, trace in zip(starts, traces, strict=True)]
    title = "Rate" if row.plan == "each" else "Each rank's share"
    charts = [chart(f"{title} ({row.unit})", rates, from_zero=True, level=limit)]
    for field, name in READINGS.items():
        lines = [_readings(trace, field, origin, end, points) for trace in traces]
        charts.append(chart(name, lines, from_zero=field == "power_w"))
    return [made for made in charts if made]


def _focused(series: Sequence[Line], device: int) -> list[Line]:
    """The lines in grey, and that of `device` on top. Each comes with its device's number as its colour."""
    others = [one.points for one in series if one.colour != device and one.points]
    grey = [Line("" if place else "the others", points, None) for place, points in enumerate(others)]
    return [*grey, *(Line(one.label, one.points, FOCUS_COLOUR) for one in series if one.colour == device)]


def _rates(trace: Trace, clock_s: float, points: int) -> Iterator[Point]:
    """The rate over time. Samples that share a point give their total items over their total time."""
    shares: dict[Phase, int] = {"warmup": points // 4, "measure": points - points // 4}
    for phase, share in shares.items():
        samples = trace.during(phase)
        timed_s = sum(sample.seconds for sample in samples)
        stretch = trace.length_s(phase) / timed_s if timed_s else 1
        for group in _thinned(samples, share):
            seconds = sum(sample.seconds for sample in group)
            if seconds > 0:
                yield clock_s + stretch * seconds / 2, sum(sample.items for sample in group) / seconds
            clock_s += stretch * seconds


def _readings(trace: Trace, field: str, origin: float, end: float, points: int) -> list[Point]:
    if trace.started_s is None:
        return []
    known = [
        (reading.time_s - origin, value)
        for reading in trace.readings
        if (value := getattr(reading, field)) is not None and 0 <= reading.time_s - origin <= end
    ]
    columns = (zip(*group, strict=True) for group in _thinned(known, points))
    return [(fmean(times), fmean(values)) for times, values in columns]


def _thinned(items: Sequence[Item], groups: int) -> Iterator[Sequence[Item]]:
    size = math.ceil(len(items) / groups) or 1
    return (items[start : start + size] for start in range(0, len(items), size))
