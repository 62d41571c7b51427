"""Our figures against a bare loop and torch.utils.benchmark, each in a process of its own.

On a GPU the three take turns. A CPU's speed can wander by tens of percent from one turn to the next, so there
they run at once on a single core, which the kernel shares out evenly: they then meet the same machine.
"""

import json
import os
import queue
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from statistics import fmean
from unittest.mock import patch

from appliance.catalog.load import load_catalog
from appliance.results.statistics import across_launches
from appliance.results.store import load_traces
from scripts.kinds import Figure, Json
from scripts.measure.common import ON_GPU, ONE_GPU, REHEARSAL, finished_run, judged, scratch
from tests.support.cli import ROOT, wait_until

Block = tuple[float, ...]  # the start, the end and the items of some steps
ROUNDS, TURN_S = (2, 0.2) if REHEARSAL else (4, 5)
SHARED_S = 30
# A latency row does not time the gap after a sample. On a shared core the worker loses its turn there, as it
# wakes the supervisor, and so waits less in its passes. Long samples make such gaps rare.
LATENCY_SAMPLE_S = 5
MAX_CORES = 4
GOAL = 0.01
# Left alone, glibc hands memory back to the kernel in some processes and not in others, which is worth 5%.
KEPT_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}
WAYS = {"loop": "a bare loop", "timer": "torch.utils.benchmark"}
# A row, and its shapes on a GPU and on the CPU, which takes the full models with less at a time.
ROWS = {
    "fp32": ({"size": 8192}, {"size": 1024}),
    "resnet50-noio": ({"batch_size": 256}, {"batch_size": 2}),
    "bert-fp32": ({"batch_size": 32}, {"batch_size": 1, "tokens": 128}),
    "infer-resnet50-b1": ({"batch_size": 1}, {"batch_size": 1}),
}


def bare_command(**request: object) -> list[str]:
    return [sys.executable, "-m", "scripts.measure.bare", json.dumps(request)]


def bare(name: str, shape: Json, seconds: float) -> dict[str, float]:
    command = bare_command(name=name, shape=shape, seconds=seconds)
    return json.loads(subprocess.check_output(command, cwd=ROOT, stderr=subprocess.DEVNULL))


def ours(
    name: str, shape: Json, seconds: float, prefix: Sequence[str] = ()
) -> tuple[float, tuple[float, float]]:
    """The row's perf, and the start and the end of its timed window."""
    params = dict(shape)
    entry = {"batch_size": params.pop("batch_size", None), "params": params}
    if prefix and load_catalog().entries[name].latency:
        entry["timing"] = {"sample_s": LATENCY_SAMPLE_S}
    arguments = ("--size", "full", "--select", name, "--duration", seconds, *ONE_GPU)
    with finished_run(*arguments, config={"benchmarks": {name: entry}}, prefix=prefix) as done:
        row = done.rows[name]
        assert row["status"] == "ok", row["reason"]
        return row["perf"], load_traces(done.folder, row["samples_file"]).workers[0].window()


def in_turns(name: str, shape: Json) -> dict[str, float]:
    return {"ours": ours(name, shape, TURN_S)[0], **bare(name, shape, TURN_S)}


@contextmanager
def stepping(**request: object) -> Iterator[Callable[[], list[Block]]]:
    """A baseline in the background. Gives the means to read its blocks so far."""
    with scratch() as folder, (folder / "blocks").open("w") as file:
        # A session of its own, like a worker's, since the kernel may share a core out by sessions.
        child = subprocess.Popen(
            bare_command(**request), cwd=ROOT, stdout=file, stderr=subprocess.DEVNULL, start_new_session=True
        )

        def blocks() -> list[Block]:
            assert child.poll() is None, "a baseline has ended"
            return [
                tuple(map(float, line.split())) for line in (folder / "blocks").read_text().split("\n")[:-1]
            ]

        try:
            yield blocks
        finally:
            child.kill()
            child.wait()


def rate_within(blocks: Callable[[], list[Block]], start_s: float, end_s: float) -> float:
    """A block that crosses an edge counts for the part that lies inside."""
    wait_until(lambda: blocks()[-1][1] >= end_s)
    inside = [(max(0, min(b, end_s) - max(a, start_s)), items / (b - a)) for a, b, items in blocks()]
    return sum(seconds * rate for seconds, rate in inside) / sum(seconds for seconds, _ in inside)


def on_one_core(name: str, shape: Json, core: int) -> dict[str, float]:
    with ExitStack() as stack:
        baselines = {
            way: stack.enter_context(stepping(name=name, shape=shape, way=way, core=core)) for way in WAYS
        }
        wait_until(lambda: all(blocks() for blocks in baselines.values()))
        perf, window = ours(name, shape, SHARED_S, prefix=("taskset", "--cpu-list", str(core)))
        return {"ours": perf, **{way: rate_within(blocks, *window) for way, blocks in baselines.items()}}


def rounds(name: str) -> list[dict[str, float]]:
    on_gpu, on_cpu = ROWS[name]
    if ONE_GPU:
        return [in_turns(name, on_gpu if ON_GPU else on_cpu) for _ in range(ROUNDS)]
    cores = queue.SimpleQueue()
    for core in sorted(os.sched_getaffinity(0))[:MAX_CORES]:
        cores.put(core)

    def on_a_free_core(_: object) -> dict[str, float]:
        core = cores.get()
        try:
            return on_one_core(name, on_cpu, core)
        finally:
            cores.put(core)

    with patch.dict(os.environ, KEPT_MEMORY), ThreadPoolExecutor(cores.qsize()) as pool:
        return list(pool.map(on_a_free_core, range(ROUNDS)))


def gap(found: list[dict[str, float]], way: str, base: str) -> tuple[float, float]:
    """The mean gap between two ways over the rounds, and half of its 95% interval."""
    ratios = [rates[way] / rates[base] for rates in found]
    return fmean(ratios) - 1, across_launches(fmean(ratios), ratios).half_width


def measure() -> Iterator[Figure]:
    for name in os.environ.get("ROWS", " ".join(ROWS)).split():
        found = rounds(name)
        between = "the two baselines differ by {:+.1%} ± {:.1%}".format(*gap(found, "timer", "loop"))
        for way, title in WAYS.items():
            mean, noise = gap(found, "ours", way)
            yield (
                f"{name} against {title}",
                f"{mean:+.1%} ± {noise:.1%}",
                between,
                judged(abs(mean) <= max(GOAL, noise)),
            )
