"""Reads a run folder with every row worked out again from its raw samples, and says where the two differ."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from appliance.errors import UsageError
from appliance.hardware.model import Device
from appliance.judge.evidence import NodeEvidence, RowEvidence, nodes_of
from appliance.results import older
from appliance.results.details import endurance
from appliance.results.figures import fill_row
from appliance.results.jobs import lacked_shared_memory, never_fitted
from appliance.results.model import Result, Row
from appliance.results.score import failure_rate, total_score
from appliance.results.store import load_result, load_traces, result_path
from appliance.results.trace import Trace, Traces
from appliance.results.warnings import WarningCode
from appliance.version import __version__

ROUNDING = 1e-6  # another machine's libraries may differ in the last digits
ROW_FIELDS = (
    "status",
    "unit",
    "batch_size",
    "requested_batch_size",
    "size",
    "plan",
    "higher_is_better",
    "n",
    "fail",
    "perf",
    "ci95",
    "sem_pct",
    "score",
    "precision",
    "input_shapes",
    "transports",
)
# Another release may have worked these out otherwise. Its run is judged by our own, from the samples.
STATISTICS = ("ci95", "sem_pct")
WORKER_FIELDS = ("device", "status", "perf", "ci95", "measured_s")


def read_nodes(run: Path) -> list[NodeEvidence]:
    """The nodes of a run folder, with each row worked out again from its samples."""
    result, folder = load_result(run), result_path(run).parent
    nodes = nodes_of(result, run, lambda row: _examine(row, folder, result))
    return [replace(node, has=(*node.has, "samples")) for node in nodes]


def _examine(row: Row, folder: Path, result: Result) -> RowEvidence:
    evidence = _recomputed(row, folder, result)
    if earlier := [_recomputed(attempt, folder, result) for attempt in row.attempts]:
        evidence.row = evidence.row.model_copy(update={"attempts": [one.row for one in earlier]})
    for number, one in enumerate(earlier, 1):
        evidence.discrepancies += [f"in attempt {number}, {text}" for text in one.discrepancies]
    if row.samples_file and not row.samples_file.endswith(f"/{row.name}.a{len(row.attempts) + 1}.json"):
        evidence.discrepancies.append(f"{row.samples_file} is not the file of this row and attempt")
    return evidence


def _recomputed(row: Row, folder: Path, result: Result) -> RowEvidence:
    if row.samples_file is None:
        return RowEvidence(row, discrepancies=[] if row.status == "skipped" else ["it has no raw samples"])
    try:
        samples = load_traces(folder, row.samples_file)
        traces = samples.workers
        if row.status == "skipped" and (never_fitted(traces) or lacked_shared_memory(traces)):
            return RowEvidence(row)
        fresh = _filled(_as_asked(row, samples), traces, result)
    except UsageError as error:
        return RowEvidence(row, discrepancies=[f"its samples cannot be read: {error}".rstrip(".")])
    evidence = RowEvidence(fresh, discrepancies=list(_differences(row, fresh, result))[:3])
    if row.wrong_result:
        evidence.row = fresh.model_copy(update={"wrong_result": True})
    for trace in traces if row.is_soak else ():
        if share := endurance([trace], row.unit).get("sustained_share"):
            evidence.sustained_pct[trace.device] = min(
                share.value, evidence.sustained_pct.get(trace.device, math.inf)
            )
    return evidence


def _as_asked(row: Row, samples: Traces) -> Row:
    """The row, with what its samples and its definition say in place of its own word."""
    defined: dict[str, Any] = row.definition
    values = {key: defined.get(key, getattr(row, key)) for key in ("unit", "size", "plan")}
    values["requested_batch_size"] = defined.get("batch_size", row.requested_batch_size)
    asked = row.model_copy(update=values | {"higher_is_better": True})
    if samples.unit is not None:
        return asked.model_copy(update={"unit": samples.unit, "batch_size": samples.batch_size})
    log = next((trace.log for trace in samples.workers), None)
    batch_size = older.batch_size(log, asked.batch_size, asked.requested_batch_size)
    return asked.model_copy(update={"batch_size": batch_size})


def differences_in_totals(node: NodeEvidence) -> Iterator[str]:
    """The Score and the failure rate, worked out again from the rows."""
    result, rows = node.result, node.rows
    if node.rank != result.settings.node_rank:
        return
    planned = result.settings.benchmarks
    score, coverage = total_score((rows[p.name].score if p.name in rows else None, p.weight) for p in planned)
    pairs = [
        ("the Score", result.score, score),
        ("the weight covered", result.coverage.weight_covered, coverage.weight_covered),
        ("the Score's being partial", result.coverage.partial, coverage.partial),
        ("the failure rate", result.failure_rate, failure_rate(list(rows.values()))),
        *((f"the weight of {p.name}", rows[p.name].weight, p.weight) for p in planned if p.name in rows),
    ]
    yield from _unequal(pairs)


def _filled(row: Row, traces: Sequence[Trace], result: Result) -> Row:
    asked = row.model_copy(
        update={"perf": None, "ci95": None, "sem_pct": None, "score": None, "findings": []}
    )
    kind = result.settings.device or "cuda"
    try:
        columns = (map(attrgetter(key), t.samples) for t in traces for key in ("items", "seconds"))
        if not traces or any(min(column, default=0) < 0 for column in columns):
            raise ValueError
        with np.errstate(all="raise", under="ignore"):
            return fill_row(asked, traces, lambda index: Device(kind=kind, index=index).label)
    except (ArithmeticError, ValueError, IndexError):  # no time, no steps, or ranks out of step
        raise UsageError(f"{row.samples_file} holds no measurement that a run could have made.") from None


def _differences(summary: Row, fresh: Row, result: Result) -> Iterator[str]:
    unchecked = () if result.software.bench == __version__ else STATISTICS
    pairs: list[tuple[object, ...]] = [
        (key, getattr(summary, key), getattr(fresh, key)) for key in ROW_FIELDS if key not in unchecked
    ]
    pairs.append(("the series' means", *([s.mean for s in one.series.values()] for one in (summary, fresh))))
    pairs.append(("the number of workers", len(summary.devices), len(fresh.devices)))
    pairs.append(("the cases", [case.perf for case in summary.cases], [case.perf for case in fresh.cases]))
    pairs.append(("the links' figures", "alike", "alike" if summary.links == fresh.links else "others"))
    pairs.append(("the latency", *(one.latency_ms and one.latency_ms.p50 for one in (summary, fresh))))
    for said, found in zip(summary.devices, fresh.devices, strict=False):
        pairs += [
            (f"{k} of device {found.device}", getattr(said, k), getattr(found, k))
            for k in WORKER_FIELDS
            if getattr(said, k) != getattr(found, k) and k not in unchecked
        ]
        reasons = (one.telemetry and one.telemetry.throttle_reasons for one in (said, found))
        pairs.append((f"the throttling of device {found.device}", *reasons))
    yield from _unequal(pairs)
    if summary.has_finding(WarningCode.BATCH_REDUCED) and summary.batch_size == summary.requested_batch_size:
        yield "its warning says that the batch was cut, and the summary says not"
    if fresh.wrong_result and not summary.wrong_result:
        yield "the samples hold a wrong result that the summary leaves out"


def _unequal(pairs: Iterable[tuple[object, ...]]) -> Iterator[str]:
    for what, stated, true in pairs:
        if not _same(stated, true):
            yield f"{what} is {_shown(stated)} in the summary and {_shown(true)} by the samples"


def _same(first: object, second: object) -> bool:
    if first == second:
        return True
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=ROUNDING, abs_tol=1e-12)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    return False


def _shown(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_shown, value))}]"
    return f"{value:.7g}" if isinstance(value, float) else str(value)
