"""Each device's rate, and whether it is slow against the others. Verdicts and reports share this rule."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Literal

from appliance.hardware.model import Device
from appliance.judge.ratio import Z95
from appliance.results.model import DeviceResult, Row
from appliance.results.pace import BY_NATURE, idle_gpus
from appliance.results.statistics import across_launches

SLOW_PCT = 10.0  # as in gpu-fryer. Sound cards of one model differ by a few percent.


@dataclass(frozen=True)
class MeasuredRate:
    """One GPU's under `each`, else the whole job's. One sample gives no interval."""

    gpu: Device | None
    perf: float
    interval: tuple[float, float] | None

    def against(self, least: float, *, asked: bool) -> Literal["PASS", "FAIL", "INCONCLUSIVE"]:
        """A limit that nobody asked for is not put in doubt by the low end of an interval."""
        low, high = self.interval or (0, float("inf"))
        if high < least:
            return "FAIL"
        return "PASS" if (low if asked else self.perf) >= least else "INCONCLUSIVE"


@dataclass(frozen=True)
class Standing:
    perf: float | None  # None: it failed
    ratio: float | None = None  # to the median of the others of its model
    slow: bool = False


def measured_rates(row: Row, device_of: Callable[[int], Device]) -> list[MeasuredRate]:
    if row.plan != "each":
        return [MeasuredRate(None, row.perf, row.ci95)] if row.perf else []
    launches = defaultdict(list)
    for worker in row.devices:
        if (worker.perf or 0) > 0:
            launches[worker.device].append(worker)
    found = []
    for index, workers in launches.items():
        each = [worker.perf or 0 for worker in workers]
        interval = across_launches(fmean(each), each).ci95 if len(each) > 1 else _interval(workers[0])
        found.append(MeasuredRate(device_of(index), fmean(each), interval))
    return found


def peers_rate(rate: MeasuredRate, measured: Sequence[MeasuredRate]) -> float | None:
    """The median of the other GPUs of its model. With two GPUs, the median of all would hide half the gap."""
    others = [one for one in measured if one is not rate]
    alike = [one.perf for one in others if one.gpu and rate.gpu and one.gpu.model == rate.gpu.model]
    return median(alike) if alike else None


def standings(row: Row, gpus: Sequence[Device] = ()) -> dict[int, Standing]:
    """By device. Empty for one job over several devices, where all keep the pace of the slowest."""
    if row.plan != "each":
        return {}
    listed = {gpu.index: gpu for gpu in gpus}
    measured = measured_rates(row, lambda index: listed.get(index) or Device(kind="cpu", index=index))
    failed = {worker.device for worker in row.devices if worker.status == "failed"}
    waited = {worker.device for worker, _ in idle_gpus(row.devices)}
    found = {device: Standing(None) for device in sorted({worker.device for worker in row.devices})}
    for rate in measured:
        if rate.gpu is None or rate.gpu.index in failed:
            continue
        usual = peers_rate(rate, measured)
        behind = usual is not None and rate.against(usual * (1 - SLOW_PCT / 100), asked=False) == "FAIL"
        host_paced = BY_NATURE in row.tags or rate.gpu.index in waited
        found[rate.gpu.index] = Standing(
            rate.perf, usual and rate.perf / usual, behind and not (host_paced or row.is_pulsed)
        )
    return found


def _interval(worker: DeviceResult) -> tuple[float, float] | None:
    """An imported worker has only a standard error."""
    if worker.ci95 or worker.perf is None or worker.sem_pct is None:
        return worker.ci95
    half_width = worker.perf * Z95 * worker.sem_pct / 100
    return worker.perf - half_width, worker.perf + half_width
