"""Rows that read best as a table of their own: model by batch, devices by batch, and message sizes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from statistics import median

from appliance.groups import group_by
from appliance.judge.serving import family_of
from appliance.report.document import Block, Prose, Section
from appliance.report.summary import star
from appliance.report.table import Cell, Table, figure, toned
from appliance.report.text import NONE, number
from appliance.results.families import family_name
from appliance.results.model import Row
from appliance.words import counted

Measures = dict[str, Callable[[Row], Cell]]  # by their headings
MAX_SIZES = 12  # columns of a table by size. An imported sweep can have hundreds of sizes.
PACE: Measures = {
    "busy%": lambda row: figure(row.gpu_busy_pct, "{:.0f}%"),
    "mfu%": lambda row: figure(row.mfu_pct, "{:.0f}%"),
}


def is_in_a_sweep(row: Row) -> bool:
    by_batch = row.definition.get("latency") and row.requested_batch_size is not None
    return bool(by_batch) or _counts_devices(row)


def sweeps_section(rows: Sequence[Row]) -> Section:
    by_model, by_devices, training = (defaultdict[str, list[Row]](list) for _ in range(3))
    for row in filter(is_in_a_sweep, rows):
        if not row.definition.get("latency"):
            training[family_name(row, "devices")].append(row)
        elif _counts_devices(row):
            by_devices[family_name(row, "devices", "batch_size")].append(row)
        else:
            by_model[str(row.definition.get("workload"))].append(row)
    blocks: list[Block] = [_by_batch("latency", own, family_of) for own in by_model.values()]
    blocks += [_by_batch(_titled(name, own), own, _devices) for name, own in by_devices.items()]
    blocks += [_training(_titled(name, own), own) for name, own in training.items()]
    return Section("Sweeps", [*blocks, *_cases(rows)], "sweeps")


def _cases(rows: Sequence[Row]) -> Iterator[Block]:
    sized = [row for row in rows if any(case.size_bytes for case in row.cases)]
    # Sizes are rounded to whole chunks, so the same place in two sweeps can differ by a few bytes.
    for names, members in group_by(sized, lambda row: tuple(case.name for case in row.cases)).items():
        title, step = f"{members[0].unit} by size", -(-len(names) // MAX_SIZES)
        sizes = [{c.name: figure(c.perf, "{:.3g}") for c in row.cases[::-step][::-1]} for row in members]
        lines = [{title: Cell(row.name)} | own for row, own in zip(members, sizes, strict=True)]
        yield Table.of(lines, sortable=False)
    for row in rows:
        if links := sorted((case for case in row.cases if case.members), key=lambda case: case.perf):
            middle = number(median(link.perf for link in links))
            slowest = f"{number(links[0].perf)} ({links[0].name})"
            count = counted(len(links), "link")
            yield Prose(f"{row.name}: {count}, median {middle} {row.unit}, slowest {slowest}")


def _counts_devices(row: Row) -> bool:
    return row.plan == "all" and "devices" in row.axes and "devices" in row.definition


def _devices(row: Row) -> str:
    count = row.definition["devices"]
    return "1 device" if count == 1 else f"{count} devices"


def _titled(name: str, rows: Sequence[Row]) -> str:
    return next((f"{name}, {row.scaling.kind} scaling" for row in rows if row.scaling), name)


def _by_batch(title: str, rows: Sequence[Row], label: Callable[[Row], str]) -> Table:
    """A column for each batch. The rows of each label have a line for their rate, and for each measure."""
    batches = {f"batch {size}": size for size in sorted({row.requested_batch_size or 1 for row in rows})}
    lines = []
    for name, labelled in group_by(rows, label).items():
        own = {row.requested_batch_size or 1: row for row in labelled}
        members = list(own.values())
        for place, (measure, cell) in enumerate([(members[0].unit, _rate), *_measures(members).items()]):
            cells = {batch: cell(own[size]) if size in own else Cell("") for batch, size in batches.items()}
            if any(one.text not in ("", NONE) for one in cells.values()):
                line = {title: Cell("" if place else name), " ": Cell(measure)} | cells
                lines.append(toned(line, "dim" if place else ""))
    return Table.of(lines, sortable=False)


def _rate(row: Row) -> Cell:
    return Cell((number(row.perf) if row.status == "ok" else row.status) + star(row), is_figure=True)


def _field(part: str, key: str, form: str | None = None) -> Callable[[Row], Cell]:
    return lambda row: figure(getattr(getattr(row, part), key, None), form)


def _metric(key: str) -> Callable[[Row], Cell]:
    return lambda row: figure(row.metrics[key].value if key in row.metrics else None)


def _sem(row: Row) -> Cell:
    return figure(row.sem_pct, "{:.1f}%")


def _speedup(row: Row) -> Cell:
    text = f"{row.scaling.speedup:.2f}x ({row.scaling.efficiency_pct:.0f}%)" if row.scaling else NONE
    return Cell(text, is_figure=True)


def _measures(rows: Sequence[Row]) -> Measures:
    measures: Measures = {"sem%": _sem}
    if any(row.launch_summary and row.launch_summary.n > 1 for row in rows):
        measures = {
            "SE +/-": _field("launch_summary", "se"),
            "N": _field("launch_summary", "n", "{}"),
            "MIN": _field("launch_summary", "min"),
            "MAX": _field("launch_summary", "max"),
        }
    if unit := next((row.metrics["items_per_s"].unit for row in rows if "items_per_s" in row.metrics), None):
        measures[unit] = _metric("items_per_s")
    measures |= {f"{key} ms": _field("latency_ms", key) for key in ("p50", "p95", "p99")}
    return measures | {"speed-up (eff.)": _speedup} | PACE


def _training(title: str, rows: Sequence[Row]) -> Table:
    columns: Measures = {
        title: lambda row: Cell(_devices(row)),
        rows[0].unit: _rate,
        "sem%": _sem,
        "step ms": lambda row: figure(row.step_ms),
        "steps/s": _metric("steps_per_s"),
        "speed-up": _speedup,
        "first loss": _field("loss", "first"),
        "last": _field("loss", "last"),
        "reduction": _field("loss", "reduction_pct", "{:.1f}%"),
        "peak MiB": lambda row: figure(row.peak_memory_mib, "{:.0f}"),
        **PACE,
    }
    return Table.of([{name: cell(row) for name, cell in columns.items()} for row in rows], sortable=False)
