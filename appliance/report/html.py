"""The HTML report: one file that needs no network."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from appliance.errors import NotReadyError
from appliance.judge.devices import SLOW_PCT
from appliance.report import charts, equipment, summary
from appliance.report.details import details, failures
from appliance.report.faults import fault_lines
from appliance.report.findings import findings
from appliance.report.history import history
from appliance.report.page import render
from appliance.report.serving import serving_report
from appliance.report.timeline import points_per_line
from appliance.results.model import Result, when
from appliance.results.store import load_result, write_atomically
from appliance.results.warnings import WarningCode

REPORT_FILE = "report.html"
MAX_EARLIER = 20  # runs whose tables a page of many also holds
OPEN_ROWS = 2  # whose details are open at first, beside those that were throttled


def write_report(folder: Path) -> Path:
    """Write a run folder's `report.html` from what the folder holds."""
    path, page = folder / REPORT_FILE, runs_html([(folder, load_result(folder))])
    try:
        write_atomically(path, page)
    except OSError as error:
        raise NotReadyError(
            f"Cannot write {path}: {error.strerror}. The results are saved; `bench report` can make it later."
        ) from None
    return path


def runs_html(
    runs: Sequence[tuple[Path, Result]], price: float | None = None, unread: Sequence[str] = ()
) -> str:
    """Of several runs: their history, and then the latest in full. `unread` says what was left out."""
    runs = sorted(runs, key=lambda run: (1, when(run[1]).timestamp()) if run[1].started else (0, 0))
    (folder, latest), results = runs[-1], [result for _, result in runs]
    return render(
        "run.html.j2",
        **run_values(latest, folder, price),
        unread=unread,
        history=history(results) if len(runs) > 1 else None,
        earlier=results[-2::-1][:MAX_EARLIER],
        left_out=max(0, len(runs) - 1 - MAX_EARLIER),
    )


def run_values(result: Result, folder: Path, price: float | None) -> dict[str, Any]:
    """What `run.html.j2` shows of one run."""
    rows, points, nodes = result.rows, points_per_line(result.rows), summary.other_nodes(result)
    failed = list(failures(result, rows, folder, result.settings.node_rank))
    for node in nodes:
        failed += failures(result, node.rows, folder, node.rank)
    each = [details(result, row, folder, points) for row in rows]
    charted = sorted(
        (one.row for one in each if one.charts and one.row.status == "ok"), key=lambda r: -r.weight
    )
    throttled = [row for row in rows if row.has_finding(WarningCode.THROTTLED)]
    return {
        "title": f"{summary.hardware(result)}: {result.name}",
        "result": result,
        "summary": summary,
        "price": price,
        "faults": fault_lines(result),
        "findings": findings(result),
        "serving": serving_report(result),
        "grid": charts.device_grid(result, rows),
        "slow_pct": SLOW_PCT,
        "precisions": charts.precisions(rows),
        "sections": {
            "Latency and throughput against batch": charts.against_batch(rows),
            "Scaling against the ideal": charts.scaling(rows),
            "Bandwidth against message size": charts.bandwidth(rows),
        },
        "failures": failed,
        "details": each,
        "opened": {row.name for row in [*charted[:OPEN_ROWS], *throttled[:OPEN_ROWS]]},
        "nodes": [(node, charts.device_grid(result, node.rows, node.machine)) for node in nodes],
        "equipment": equipment,
    }
