"""The scaling suite in the JSON layout of a widely copied multi-GPU script, for the tools that read it."""

from collections.abc import Sequence
from typing import Any

from appliance.errors import UsageError
from appliance.groups import group_by
from appliance.results.model import Result, Row

GB_PER_MIB = 1024 * 1024 / 1e9


def multi_gpu_json(result: Result) -> dict[str, Any]:
    """The scaling rows that passed. A figure that is unknown is null."""
    good = [row for row in result.rows if row.status == "ok" and row.device_count]
    inference = [row for row in good if row.name.startswith("scaling-infer-") and row.latency_ms]
    training = [row for row in good if row.name.startswith("scaling-train-")]
    if not inference and not training:
        raise UsageError(
            f"The run {result.name} has no finished scaling rows. Make them with `bench run --suite scaling`."
        )
    count = len(result.settings.devices)
    return {
        "benchmark": "multi_gpu",
        "timestamp": result.started.isoformat() if result.started else None,
        "n_gpus_available": count,
        "gpu_names": [gpu.model for gpu in result.machine.gpus]
        or [f"CPU ({result.machine.cpu.model})"] * count,
        "inference": {f"gpu_{n}": _fp32(n, rows) for n, rows in _by_count(inference, "fp32").items()},
        "training": {f"gpu_{row.device_count}": _training(row) for row in training},
        "fp16": {f"fp16_gpu_{n}": _fp16(n, rows) for n, rows in _by_count(inference, "fp16").items()},
    }


def _by_count(rows: Sequence[Row], precision: str) -> dict[int | None, list[Row]]:
    return group_by(
        (row for row in rows if row.requested_precision == precision), lambda row: row.device_count
    )


def _fp32(count: int | None, rows: Sequence[Row]) -> dict[str, Any]:
    largest = max(rows, key=lambda row: row.batch_size or 0)
    return {
        "n_gpus": count,
        "batch_results": _batches(rows, "p50", "p95", "mean"),
        "memory": _memory(largest, "allocated", "reserved"),
    }


def _fp16(count: int | None, rows: Sequence[Row]) -> dict[str, Any]:
    return {"n_gpus": count, "precision": rows[0].precision, "batch_results": _batches(rows, "p50")}


def _batches(rows: Sequence[Row], *latencies: str) -> dict[str, Any]:
    return {
        f"batch_{row.batch_size}": {
            **{f"{key}_ms": _rounded(getattr(row.latency_ms, key), 2) for key in latencies},
            "fps": _rounded(row.perf, 1),
            "per_sample_ms": _rounded(row.perf and 1000 / row.perf, 2),
        }
        for row in rows
    }


def _training(row: Row) -> dict[str, Any]:
    return {
        "n_gpus": row.device_count,
        "batch_size": (row.batch_size or 1) * (row.device_count or 1),
        "n_steps": sum(worker.steps for worker in row.devices if worker.rank == 0),
        "step_time_mean_ms": _rounded(row.step_ms, 1),
        "steps_per_sec": _rounded(row.step_ms and 1000 / row.step_ms, 2),
        "samples_per_sec": _rounded(row.perf, 2),
        "loss_start": _rounded(row.loss.first if row.loss else None, 4),
        "loss_end": _rounded(row.loss.last if row.loss else None, 4),
        "loss_reduction_pct": _rounded(row.loss.reduction_pct if row.loss else None, 1),
        "memory": _memory(row, "peak"),
    }


def _memory(row: Row, *kinds: str) -> dict[str, float | None]:
    found = {
        f"gpu_{w.rank}_{kind}_gb": getattr(w, f"{kind}_memory_mib") for w in row.devices for kind in kinds
    }
    return {key: _rounded(mib and mib * GB_PER_MIB, 2) for key, mib in found.items()}


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)
