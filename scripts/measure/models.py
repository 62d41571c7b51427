"""Each model row on one GPU: how busy it was, its share of the peak, its host syncs, and `--compile`.

SELECT chooses the rows. Without a GPU they are tiny, which only tries this code.
"""

import os
import subprocess
import sys
import warnings
from collections.abc import Iterator

from appliance.catalog.load import load_catalog
from appliance.results.model import Result, Row
from appliance.worker.loading import load
from scripts.kinds import Figure
from scripts.measure.common import ONE_GPU, run_result, scratch
from tests.gpu.device import DEVICE, SIZE, on_host_waits
from tests.support.cli import ROOT
from tests.support.context import context

STEPS = 3


def count_syncs(name: str, batch_size: int, precision: str | None) -> None:
    """A child of this module. torch's own detector does not see every sync."""
    benchmark = load_catalog().benchmark(name, SIZE)
    with scratch() as folder:
        steps = load(benchmark)(
            context(folder, precision, DEVICE, batch_size=batch_size, cpus=os.cpu_count())
        )
        for _ in range(STEPS):
            next(steps)
        with warnings.catch_warnings(record=True) as caught, on_host_waits("warn"):
            warnings.simplefilter("always")
            for _ in range(STEPS):
                next(steps)
        steps.close()
    print(sum("called a synchronizing" in str(warning.message) for warning in caught) / STEPS)


def syncs(row: Row) -> float | None:
    if not ONE_GPU or row.plan != "each":
        return None
    command = [
        sys.executable,
        "-m",
        "scripts.measure.models",
        row.name,
        str(row.batch_size or 1),
        row.precision or "",
    ]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    return None if done.returncode else float(done.stdout.split()[-1])


def shown(value: float | None, template: str) -> str:
    return "unknown" if value is None else template.format(value)


def measure() -> Iterator[Figure]:
    catalog = load_catalog()
    models = [name for name in catalog.suites["standard"] if catalog.entries[name].parameters]
    arguments = ("--select", os.environ.get("SELECT") or ",".join(models), *ONE_GPU)
    eager, compiled = (Result.model_validate(run_result(*arguments, *more)) for more in ((), ("--compile",)))
    for row, other in zip(eager.rows, compiled.rows, strict=True):
        if row.status != "ok":
            yield row.name, row.status, row.reason, False if row.status == "failed" else None
            continue
        alike = other.status == "ok" and other.batch_size == row.batch_size
        facts = [
            "busy " + shown(row.gpu_busy_pct, "{:.0f}%"),
            "share of peak " + shown(row.mfu_pct, "{:.0f}%"),
            "syncs a step " + shown(syncs(row), "{:.1f}"),
            f"compiled {other.perf / row.perf:.2f} times"
            if alike
            else f"compiled: {other.reason or 'at another batch'}",
        ]
        yield row.name, f"{row.perf:.4g} {row.unit}", ", ".join(facts), other.status != "failed"


if __name__ == "__main__":
    count_syncs(sys.argv[1], int(sys.argv[2]), sys.argv[3] or None)
