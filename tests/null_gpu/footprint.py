"""Measures rows' footprints: each point in a process of its own, as rank 0 of a job with no peers."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from appliance.catalog.footprints import Footprint, FootprintPoint, work_key
from appliance.catalog.load import load_catalog
from appliance.protocol import Measure
from appliance.runner.preloads import FOR_MODELS
from appliance.worker.server import preload
from tests.null_gpu.cards import CARDS, ROOT, null_gpu_env
from tests.null_gpu.known import CANNOT_RUN, NO_FOOTPRINT, reason_in

ENDLESS_H100 = replace(CARDS["h100"], memory_mib=1 << 21)
SMALL_MIB = 8 << 10  # a batch is halved until it needs no more than this
RANKS = (1, 2, 4, 8)
WARM_STEPS = 2  # the optimizer has its state, and DDP has its final buckets
BY_NAME = TypeAdapter(dict[str, Footprint])


def rows_by_work(catalog):
    """The full-size rows that can have a footprint, grouped by it, under the name of each group's first."""
    groups = defaultdict(list)
    for name in catalog.entries:
        row = catalog.benchmark(name, "full")
        if not (row.storage or reason_in(CANNOT_RUN | NO_FOOTPRINT, name)):
            groups[work_key(row)].append(row)
    return {rows[0].name: rows for rows in groups.values()}


def measure_in_a_child(names, *flags):
    """The footprints of these groups. One that fails is left out, and its traceback is printed."""
    with tempfile.NamedTemporaryFile() as answer:
        command = [sys.executable, "-m", "tests.null_gpu.footprint", answer.name, *flags, *names]
        subprocess.run(command, env=null_gpu_env(ENDLESS_H100), cwd=ROOT, check=True)
        return BY_NAME.validate_json(answer.read())


def rank_counts(row):
    """Under DDP, a rank's memory does not depend on how many there are."""
    if row.plan == "each":
        return [1]
    if row.strategy == "ddp" and row.batch_per == "device" and "training" in row.tags:
        return [2]
    return [count for count in RANKS if count >= max(row.min_devices, 1 + (row.plan == "nodes"))]


def footprint(rows, scratch, *, one_point):
    """At each of the rows' own batch sizes, and at the smaller ones that a small card would be given."""
    first, points, compiled = rows[0], [], False
    for ranks in rank_counts(first)[-1 if one_point else 0 :]:
        batches = sorted({row.batch_size or 1 for row in rows}, reverse=True)[: 1 if one_point else None]
        for batch_size in batches:  # it grows as it goes
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
                point, compiled = child.submit(measure_point, first, ranks, batch_size, scratch).result()
            points.append(point)
            print(first.name, point, flush=True)
            is_too_large = len(batches) == 1 or point.peak_mib > SMALL_MIB
            if batch_size == batches[-1] > 1 and is_too_large and not (first.fixed_batch or one_point):
                batches.append(batch_size // 2)
    return Footprint(work=work_key(first), compiled=compiled, points=points)


def measure_point(row, ranks, batch_size, scratch):
    import torch
    import torch.distributed as dist

    from appliance.hardware.sysfs import MIB
    from appliance.protocol import Place
    from appliance.worker.loading import load
    from appliance.worker.measure import _context
    from tests.null_gpu import device

    nodes = 2 if row.plan == "nodes" else 1
    place = Place(rank=0, world_size=ranks, nodes=nodes, meeting="", store=None, limit_s=0)
    row = row.model_copy(update={"batch_size": batch_size})
    settled = {"duration_s": None, "compile": False, "cpus": 1, "seed": 0, "scratch": scratch}
    task = Measure(benchmark=row, kind="cuda", precision=row.precision, **settled)
    ctx = _context(task if row.plan == "each" else task.model_copy(update={"place": place}))
    if row.plan != "each":
        os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE=str(ranks))
        dist.init_process_group(
            "nccl", store=dist.HashStore(), rank=0, world_size=ranks, device_id=ctx.device
        )
    steps = load(row)(ctx)
    for _ in range(WARM_STEPS):
        next(steps)
    before = device.launches()
    next(steps)
    launches = device.launches() - before
    for case in ctx.cases:
        next(case.steps)
    for check in ctx.final_checks:
        check()
    peak_mib = round(torch.cuda.max_memory_allocated() / MIB)
    return FootprintPoint(ranks, batch_size, peak_mib, launches), ctx.record.compiled


def main(answer, *arguments):
    preload(FOR_MODELS)
    from tests.null_gpu import haste, values

    values.install()
    haste.install()
    haste.preload_the_compiler()
    groups, found = rows_by_work(load_catalog()), {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in (word for word in arguments if word != "--one-point"):
            try:
                found[name] = footprint(groups[name], scratch, one_point="--one-point" in arguments)
            except Exception:
                sys.excepthook(*sys.exc_info())
    Path(answer).write_bytes(BY_NAME.dump_json(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
