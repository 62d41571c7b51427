"""Whether the GPU or the host set a row's pace, from how busy the driver says that each GPU was."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

from appliance.results.model import DeviceResult, Row, RowFinding
from appliance.results.warnings import WarningCode
from appliance.words import some

MIN_BUSY_PCT = 80.0
BY_NATURE = "host-bound"  # the tag of rows that are meant to measure the host, such as copies and launches


def busy_pct(workers: Sequence[DeviceResult]) -> float | None:
    """The mean over the workers that had work. None unless it is known for all of them."""
    each = [w.telemetry.mean_utilization_pct if w.telemetry else None for w in workers if w.perf]
    known = [pct for pct in each if pct is not None]
    return fmean(known) if known and len(known) == len(each) else None


def idle_gpus(workers: Sequence[DeviceResult]) -> list[tuple[DeviceResult, float]]:
    """For each GPU that was idle for more than a fifth of the time: a worker of it, and the idle percentage.

    In a job, a GPU that waits for another rank counts as busy, since NCCL waits inside a kernel.
    """
    launches = defaultdict(list)
    for worker in workers:
        launches[worker.node, worker.device].append(worker)
    each = [(own[0], busy_pct(own)) for own in launches.values()]
    return [(worker, 100 - pct) for worker, pct in each if pct is not None and pct < MIN_BUSY_PCT]


def host_bound_finding(
    row: Row,
    workers: Sequence[DeviceResult],
    others: Sequence[RowFinding],
    who: Callable[[DeviceResult], str],
) -> list[RowFinding]:
    """The finding, unless the row's nature or one of the `others` explains the idle time."""
    idle = idle_gpus(workers)
    by_nature = BY_NATURE in row.tags or row.is_pulsed or row.on_endpoint
    if not idle or by_nature or any(one.code == WarningCode.LOADER_BOUND for one in others):
        return []
    least, most = (f"{pick(pct for _, pct in idle):.0f}" for pick in (min, max))
    share = most if least == most else f"{least} to {most}"
    gpus = {(worker.node, worker.device) for worker in workers}
    if len(idle) == len(gpus):
        subject = "the GPU was" if len(gpus) == 1 else "every GPU was"
    else:
        subject = f"{some([who(worker) for worker, _ in idle])} {'was' if len(idle) == 1 else 'were'}"
    return [
        WarningCode.HOST_BOUND.found(
            f"{subject} idle for {share}% of the time", (worker.device for worker, _ in idle)
        )
    ]


def host_paced_weight(rows: Sequence[Row]) -> float | None:
    """The weight of the scored rows whose pace the host set. None if no row says how busy its GPUs were."""
    scored = [row for row in rows if row.score and row.weight]
    if all(row.gpu_busy_pct is None for row in scored):
        return None
    return math.fsum(
        row.weight
        for row in scored
        if BY_NATURE in row.tags or row.has_finding(WarningCode.LOADER_BOUND) or idle_gpus(row.devices)
    )
