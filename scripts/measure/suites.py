"""How long the suites take on one GPU with empty caches, and how well two runs agree. SUITES chooses them."""

import os
import time
from collections.abc import Iterator
from unittest.mock import patch

from scripts.kinds import Figure, Json
from scripts.measure.common import ON_GPU, ONE_GPU, run_rows, scratch

GOALS_S = {"quick": 120, "standard": 1200}
CACHES = (
    "CUDA_CACHE_PATH",
    "TRITON_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "MIOPEN_CUSTOM_CACHE_DIR",
    "MIOPEN_USER_DB_PATH",
)
PACED_BY_GPU_PCT = 90
AGREEMENT = 0.02


def cold(suite: str) -> tuple[dict[str, Json], float]:
    with scratch() as folder, patch.dict(os.environ, dict.fromkeys(CACHES, str(folder))):
        start_s = time.monotonic()
        return run_rows("--suite", suite, *ONE_GPU), time.monotonic() - start_s


def busy_pct(row: Json) -> float:
    return row["gpu_busy_pct"] or 0


def measure() -> Iterator[Figure]:
    for suite in os.environ.get("SUITES", " ".join(GOALS_S)).split():
        (first, seconds), (second, _) = cold(suite), cold(suite)
        goal_s = GOALS_S.get(suite)
        yield (
            f"--suite {suite}",
            f"{seconds:.0f} s",
            f"goal {goal_s} s",
            seconds < goal_s if goal_s and ON_GPU else None,
        )
        for name, row in first.items():
            if row["status"] == second[name]["status"] == "ok":
                change = second[name]["perf"] / row["perf"] - 1
                met = abs(change) <= AGREEMENT if busy_pct(row) >= PACED_BY_GPU_PCT else None
                yield (
                    f"{name}, second run",
                    f"{change:+.1%}",
                    f"GPU busy {busy_pct(row):.0f}%" * bool(busy_pct(row)),
                    met,
                )
            elif "failed" in (row["status"], second[name]["status"]):
                yield name, "failed", row["reason"] or second[name]["reason"], False
