"""Small results and traces, for tests that need no run."""

from datetime import UTC, datetime

from appliance.hardware.model import Machine
from appliance.results.model import Planned, Result, Row, Settings, Software
from appliance.results.score import failure_rate, total_score
from appliance.results.trace import Sample, Trace
from appliance.version import __version__


def row(name="row", **values):
    return Row(**{"name": name, "status": "ok", "unit": "items/s", "weight": 1, "size": "full"} | values)


def result(*rows, **values):
    planned = [Planned(name=row.name, weight=row.weight) for row in rows]
    score, coverage = total_score((row.score, row.weight) for row in rows)
    usual = {
        "name": "run",
        "status": "complete",
        "started": datetime(2026, 1, 1, tzinfo=UTC),
        "settings": Settings(device="cpu", devices=[0], size="full", benchmarks=planned),
        "machine": Machine(),
        "software": Software(bench=__version__),
        "score": score,
        "coverage": coverage,
        "failure_rate": failure_rate(rows),
        "rows": rows,
    }
    return Result(**usual | values)


def trace(seconds, items=10, device=0, launch=0, **values):
    """Two seconds of warm-up from time 100, then a measured sample for each of `seconds`."""
    samples = [Sample("warmup", 1, items, 2.0), *(Sample("measure", 1, items, s) for s in seconds)]
    return Trace(device=device, launch=launch, started_s=100, samples=samples, **values)
