"""Runs and rankings as CSV, with figures unrounded and unknowns empty."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from appliance.groups import unique
from appliance.hardware.model import Machine
from appliance.judge.comparability import device_count, tool
from appliance.judge.faults import faults
from appliance.judge.rank import Ranking
from appliance.report.columns import ROW_COLUMNS
from appliance.report.exports.json import offer_json, saving_fields
from appliance.report.findings import fault_lines
from appliance.report.summary import price_per_point
from appliance.report.text import visible
from appliance.results.model import Result, Row
from appliance.results.nodes import node_runs

# Programs may read these by their places. Any other column of `ROW_COLUMNS` follows them.
FIXED_COLUMNS = (
    *("run", "name", "status", "fail", "n", "perf", "unit", "sem_pct", "std_pct", "peak_memory_mib", "score"),
    *("weight", "ci95_low", "ci95_high", "plan", "batch_size", "precision", "size", "interval"),
    *("energy_per_item_j", "higher_is_better", "devices"),
    *("latency_p50_ms", "latency_p95_ms", "latency_p99_ms"),
    *("reason", "warnings", "tool", "started", "node", "host", "gpu", "run_status", "run_score"),
    *("run_score_partial", "run_failure_rate", "price_per_point", "share_of_peak_pct", "gpu_busy_pct"),
    *("mfu_pct", "run_suite_changed", "series", "run_faults"),
)
ROW_FIELDS = ("name", "status", "perf", "unit", "batch_size", "precision", "size", "interval", "reason")
FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def runs_csv(results: Sequence[Result], price: float | None = None) -> str:
    """A line for each row of each run and node."""
    columns = unique([*FIXED_COLUMNS, *(column.csv for column in ROW_COLUMNS if column.csv)])
    return csv_text(columns, (line for result in results for line in _lines(result, price)))


def ranking_csv(ranking: Ranking) -> str:
    """A line for each offer. Each piece of work adds columns such as `serving:serve-8b:saving_pct`."""
    lines = []
    for offer in ranking.offers:
        by_work = {
            f"{work.shared.work.kind}:{visible(work.shared.work.name)}:{key}": value
            for work in ranking.works
            for key, value in saving_fields(work.costs[offer.result.name]).items()
        }
        lines.append(
            _flat(
                offer_json(ranking, offer) | {"trial": ranking.trial, "currency": ranking.currency} | by_work
            )
        )
    return csv_text(list(lines[0]), lines)


def csv_text(columns: Sequence[str], lines: Iterable[dict[str, object]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({column: _inert(value) for column, value in line.items()} for line in lines)
    return text.getvalue()


def _lines(result: Result, price: float | None) -> Iterator[dict[str, object]]:
    of_run = {
        "run": result.name,
        "tool": tool(result),
        "started": result.started and result.started.isoformat(),
        "run_status": result.status,
        "run_score": result.score,
        "run_score_partial": result.coverage.partial,
        "run_suite_changed": bool(result.settings.suite_changes),
        "run_failure_rate": result.failure_rate,
        "run_faults": " | ".join(fault_lines(faults(result))),
        "price_per_point": price_per_point(result, price),
    }
    for node in node_runs(result):
        models = ", ".join(unique(gpu.model for gpu in node.machine.gpus if gpu.model))
        of_node = {"node": node.rank, "host": node.machine.hostname, "gpu": models}
        yield from (_of_row(row, result, node.machine) | of_node | of_run for row in node.stored_rows)


def _of_row(row: Row, result: Result, machine: Machine) -> dict[str, object]:
    low, high = row.ci95 or (None, None)
    return {
        **{key: getattr(row, key) for key in ROW_FIELDS},
        **{column.csv: column.value(row, machine) for column in ROW_COLUMNS if column.csv},
        **{f"latency_{name}_ms": getattr(row.latency_ms, name, None) for name in ("p50", "p95", "p99")},
        "higher_is_better": row.higher_is_better,
        "ci95_low": low,
        "ci95_high": high,
        "devices": device_count(row, result) if row.n else None,
        "series": json.dumps(row.model_dump()["series"]) if row.series else None,
        "warnings": " | ".join(row.warnings),
    }


def _flat(fields: dict[str, Any]) -> dict[str, object]:
    flat: dict[str, object] = {}
    for key, value in fields.items():
        if key.endswith("_ci95"):
            flat[f"{key}_low"], flat[f"{key}_high"] = value or (None, None)
        else:
            flat[key] = " | ".join(value) if isinstance(value, list) else value
    return flat


def _inert(value: object) -> object:
    """The value, with an apostrophe before any formula. Some spreadsheets start a cell at a semicolon."""
    if not isinstance(value, str):
        return value
    pieces = visible(value).split(";")
    return ";".join("'" * piece.lstrip(' "').startswith(FORMULA_STARTS) + piece for piece in pieces)
