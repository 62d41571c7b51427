"""Each row by itself: its course over time, what ran, and each worker's figures."""

from pathlib import Path

from appliance.errors import UsageError
from appliance.hardware.model import Telemetry
from appliance.report.document import Block, Charts, FactList, Fold, Prose, Section
from appliance.report.plot import Chart
from appliance.report.sections.timeline import points_per_line, timeline
from appliance.report.table import Cell, Table, TableLine, figure
from appliance.report.text import joined, number
from appliance.results.model import DeviceResult, Row
from appliance.results.nodes import NodeRun
from appliance.results.store import load_traces
from appliance.results.warnings import WarningCode

MAX_WORKERS = 16  # listed for one row; result.json has them all
OPEN_ROWS = 2  # of the weightiest, and as many of the throttled, whose folds are open at first


def row_details_section(node: NodeRun, folder: Path) -> Section:
    rows, points = node.stored_rows, points_per_line(node.stored_rows)
    timelines = [(row, *_timeline(node, row, folder, points)) for row in rows]
    charted = [row for row, charts, _ in timelines if charts and row.status == "ok"]
    weightiest = sorted(charted, key=lambda row: -row.weight)
    throttled = [row for row in rows if row.has_finding(WarningCode.THROTTLED)]
    opened = {row.name for row in (*weightiest[:OPEN_ROWS], *throttled[:OPEN_ROWS])}
    folds = []
    for place, (row, charts, remark) in enumerate(timelines):
        blocks: list[Block] = [Charts(charts, one_legend=True), Prose(remark, "dim")]
        blocks += [Prose(warning, "warn") for warning in row.warnings]
        blocks += [_facts(row), *_workers(node, row), _cases(row)]
        outcome = f"{number(row.perf)} {row.unit}" if row.status == "ok" else row.status
        folds.append(Fold(row.name, blocks, f"row-{place}", aside=outcome, is_open=row.name in opened))
    return Section("Row by row", folds, "details")


def _timeline(node: NodeRun, row: Row, folder: Path, points: int) -> tuple[list[Chart], str]:
    """The charts of a row over time, and a remark on what they lack."""
    if not row.samples_file:
        return [], ""
    try:
        traces = load_traces(folder, row.samples_file).workers
    except UsageError as error:
        return [], f"No chart over time: {error}"
    first = [one for one in traces if one.launch == 0 and (row.plan != "nodes" or one.node == node.rank)]
    remark = f"The charts show the first launch{' on this node' if row.plan == 'nodes' else ''}."
    charts = timeline(row, first, lambda index: node.device(index).label, points)
    return charts, remark if len(first) < len(traces) else ""


def _facts(row: Row) -> FactList:
    latency, launches, scaling = row.latency_ms, row.launch_summary, row.scaling
    facts = {
        "Reason": row.reason,
        "95% interval": row.ci95 and joined(" to ".join(map(number, row.ci95)), row.interval),
        "Launches": len(row.launches) > 1 and joined(*map(number, row.launches)),
        "Single passes": launches
        and launches.min
        and f"{number(launches.min)} to {number(launches.max)} {row.unit}",
        "Latency (ms)": latency and joined(*(f"{key} {number(ms)}" for key, ms in latency if ms is not None)),
        **{
            name.replace("_", " ").capitalize(): f"{number(m.value)} {m.unit}"
            for name, m in row.metrics.items()
        },
        "Scaling": scaling
        and f"{scaling.speedup:.2f} times {scaling.baseline}, "
        f"{scaling.efficiency_pct:.0f}% of ideal ({scaling.kind} scaling)",
        "Loss": row.loss and f"{number(row.loss.first)} at first, {number(row.loss.last)} at last",
        "Energy per item": row.energy_per_item_j and f"{number(row.energy_per_item_j)} J",
        "Model work": row.model_tflop_s and f"{number(row.model_tflop_s)} TFLOP/s",
        "What ran": joined(
            row.batch_size and f"batch {row.batch_size}",
            row.precision,
            row.parameters and f"{row.parameters:,} parameters",
            row.strategy,
            row.compiled and "compiled",
            *row.transports,
        ),
        "Storage": row.storage
        and joined(f"{row.storage.size_bytes / 1e9:.3g} GB in {row.storage.path}", row.storage.file_system),
        "Inputs": joined(
            *(f"{name} {'×'.join(map(str, shape))}" for name, shape in row.input_shapes.items())
        ),
        "Library settings": joined(*(f"{name}={value}" for name, value in row.library_settings.items())),
        "Arguments": row.definition.get("arguments"),
    }
    return FactList.known(facts)


def _workers(node: NodeRun, row: Row) -> list[Block]:
    rate = "perf" if row.plan == "each" else "share of perf"
    lines: list[TableLine] = []
    for worker in row.devices[:MAX_WORKERS]:
        seen = worker.telemetry or Telemetry()
        name = joined(
            row.plan == "nodes" and f"node {worker.node}",
            node.device(worker.device).label,
            any(other.launch for other in row.devices) and f"launch {worker.launch + 1}",
        )
        lines.append(
            {
                "worker": name,
                rate: figure(worker.perf) if worker.status == "ok" else Cell("failed", tone="bad"),
                "sem%": figure(worker.sem_pct, "{:.1f}%"),
                "busy%": figure(seen.mean_utilization_pct, "{:.0f}%"),
                "peak MiB": figure(worker.peak_memory_mib, "{:.0f}"),
                "mean W": figure(seen.mean_power_w, "{:.0f}"),
                "J/item": figure(worker.energy_per_item_j),
                "mean MHz": figure(seen.mean_clock_mhz, "{:.0f}"),
                "max °C": figure(seen.max_temperature_c, "{:.0f}"),
                "CPUs": _cpus(worker),
                "throttling": joined(*seen.throttle_reasons or ()),
            }
        )
    remark = f"The first {MAX_WORKERS} of {len(row.devices)} workers are listed; result.json has all."
    return [Table.of(lines, sortable=False), Prose(remark if len(row.devices) > MAX_WORKERS else "", "dim")]


def _cpus(worker: DeviceResult) -> str:
    node = "" if worker.numa_node is None else f" (NUMA node {worker.numa_node})"
    return (worker.cpus or "") + node


def _cases(row: Row) -> Table:
    lines = [
        [Cell(case.name), figure(case.perf), figure(case.sem_pct, "{:.1f}%"), figure(case.step_ms)]
        for case in row.cases
    ]
    return Table(["case", "perf", "sem%", "step ms"], lines, sortable=False)
