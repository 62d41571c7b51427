"""The charts that set one run's rows, or its devices, side by side."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from appliance.groups import gathered
from appliance.judge.devices import SLOW_PCT, Standing, standings
from appliance.judge.serving import is_serving
from appliance.report.document import Charts, Prose, Section
from appliance.report.plot import Chart, Line, line_chart
from appliance.report.summary import has_reduced_batch
from appliance.report.table import Cell, Table, bar
from appliance.report.text import number
from appliance.results.families import Axis, families
from appliance.results.model import Row
from appliance.results.nodes import NodeRun
from appliance.words import size_name

DEVICES_LEGEND = (
    "With its distance from the median of the others of its model. "
    f"A slow one is more than {SLOW_PCT:g}% below it, beyond the noise."
)


def devices_section(node: NodeRun) -> Section:
    """A line for each row, and a column for each device."""
    found = [(row, standings(row, node.machine.gpus, node.stored_rows)) for row in node.stored_rows]
    found = [(row, each) for row, each in found if len(each) > 1 and any(one.perf for one in each.values())]
    labels = {index: node.device(index).label for index in sorted({n for _, each in found for n in each})}
    lines = []
    for row, each in found:
        fastest = max(one.perf or 0 for one in each.values())
        cells = {label: _standing(each.get(index), fastest) for index, label in labels.items()}
        lines.append({"bench": Cell(row.name, aside=row.unit)} | cells)
    blocks = (Prose(DEVICES_LEGEND, "dim"), Table.of(lines, sortable=False))
    return Section("Each device's rate", blocks if lines else (), "devices")


def _standing(one: Standing | None, fastest: float) -> Cell:
    if one is None or one.perf is None:
        return Cell("failed" if one else "", tone="bad")
    aside = f"{one.ratio - 1:+z.1%}{' slow' if one.slow else ''}" if one.ratio else ""
    return bar(number(one.perf), one.perf, fastest, "bad" if one.slow else "", aside)


def chart_sections(rows: Sequence[Row]) -> Iterator[Section]:
    yield Section("Precisions side by side", [Charts(list(_precisions(rows)))], "precisions")
    yield _section("Latency and throughput against batch", _against_batch(rows))
    yield _section("Scaling against the ideal", _scaling(rows))
    yield _section("Bandwidth against message size", _bandwidth(rows))


def _section(title: str, charts: Iterable[Chart | None]) -> Section:
    return Section(title, [Charts.drawn(charts)])


def _precisions(rows: Sequence[Row]) -> Iterator[Table]:
    for label, family in _families(rows, "precision"):
        bars = [(_precision(row), number(row.perf), row.perf or 0) for row in family]
        yield Table.of_bars((label, family[0].unit), bars)


def _against_batch(rows: Sequence[Row]) -> Iterator[Chart | None]:
    """Latency and throughput at the batch that really ran. Serving rows have a curve of their own."""
    for label, family in _families([row for row in rows if not is_serving(row)], "batch_size"):
        sized = sorted(((row.batch_size, row) for row in family if row.batch_size), key=lambda pair: pair[0])
        ticks = [(float(size), str(size)) for size, _ in sized]
        latencies = []
        for colour, name in enumerate(("mean", "p95", "p99")):
            points = [(size, ms) for size, row in sized if (ms := getattr(row.latency_ms, name, None))]
            latencies.append(Line(name, points, colour, dots=True))
        unit = _throughput(family[0])[1]
        rates = [(size, _throughput(row)[0]) for size, row in sized if _throughput(row)[1] == unit]
        chart = partial(line_chart, x_label="batch", x_ticks=ticks, log_x=True)
        yield chart(f"{label}: latency (ms)", latencies)
        yield chart(f"{label}: throughput ({unit})", [Line("", rates, dots=True)])


def _scaling(rows: Sequence[Row]) -> Iterator[Chart | None]:
    for label, family in _families(rows, "devices"):
        points = sorted(
            (row.device_count, row.scaling.speedup) for row in family if row.scaling and row.device_count
        )
        if len(points) > 1 or (points and points[0][0] > 1):
            points = sorted({(1, 1.0), *points})
            lines = [Line("measured", points, dots=True), Line("ideal", [(n, n) for n, _ in points], None)]
            ticks = [(float(n), str(n)) for n, _ in points]
            yield line_chart(f"{label}: speed-up over one device", lines, "devices", x_ticks=ticks)


def _bandwidth(rows: Sequence[Row]) -> Iterator[Chart | None]:
    for row in rows:
        cases = sorted(
            ((case.size_bytes, case) for case in row.cases if case.size_bytes), key=lambda pair: pair[0]
        )
        if len({size for size, _ in cases}) < 2:
            continue
        others = gathered(
            (name.replace("_", " "), (size, metric.value))
            for size, case in cases
            for name, metric in case.metrics.items()
            if metric.unit == row.unit
        )
        main = "bus bandwidth" if "algorithm bandwidth" in others else ""
        lines = [Line(main, [(size, case.perf) for size, case in cases], dots=True)]
        lines += [Line(name, points, n, True) for n, (name, points) in enumerate(others.items(), 1)]
        ticks = [(size, size_name(size)) for size, _ in cases]
        yield line_chart(f"{row.name} ({row.unit})", lines, "message size", x_ticks=ticks, log_x=True)


def _families(rows: Sequence[Row], axis: Axis) -> Iterator[tuple[str, list[Row]]]:
    for label, family in families(rows, axis).items():
        measured = [row for row in family if row.status == "ok" and (row.perf or 0) > 0]
        if len(measured) > 1:
            yield label, measured


def _precision(row: Row) -> str:
    """What was asked for, and what ran in its place."""
    label = str(row.requested_precision or row.precision or row.name)
    label += f" (ran {row.precision})" * (row.precision not in (None, label))
    return label + f" (batch {row.batch_size})" * has_reduced_batch(row)


def _throughput(row: Row) -> tuple[float, str]:
    items = row.metrics.get("items_per_s")
    return (items.value, items.unit) if items else (row.perf or 0, row.unit)
