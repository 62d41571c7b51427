"""Each device's rate in a row, and how a rate is held to a limit."""

from collections.abc import Iterable, Sequence
from functools import partial
from statistics import fmean, median
from typing import Literal, NamedTuple

from appliance.groups import gathered
from appliance.hardware.model import Device
from appliance.judge import standard
from appliance.judge.evidence import NodeEvidence
from appliance.judge.model import Status, amount
from appliance.judge.ratio import Z95
from appliance.judge.rules.causes import cause_of
from appliance.judge.rules.pace import exemption_for
from appliance.judge.rules.registry import OURS, Rule, Ruling
from appliance.judge.rules.remedies import SLOW
from appliance.judge.spec.model import Spec
from appliance.results.model import DeviceResult, Row
from appliance.results.nodes import NodeRun
from appliance.results.statistics import across_launches

# Declares a rule on a rate. A low rate is a symptom, which any other fault of its GPU is taken to explain.
rate_rule = partial(
    Rule,
    scope="node",
    needs="load",
    remedy=SLOW,
    source=OURS,
    component="links",
    symptom=True,
    limits_rate=True,
)
UNSURE = "Stop other work on the machine, and run again."


class MeasuredRate(NamedTuple):
    """A rate: one GPU's under `each`, else the whole job's. One sample gives no interval."""

    gpu: Device | None
    perf: float
    interval: tuple[float, float] | None

    def against(self, least: float, *, asked: bool) -> Literal["PASS", "FAIL", "INCONCLUSIVE"]:
        """Whether it meets a limit. Only a limit that was `asked` for must be met by the whole interval."""
        low, high = self.interval or (0, float("inf"))
        if high < least:
            return "FAIL"
        return "PASS" if (low if asked else self.perf) >= least else "INCONCLUSIVE"


def rates(node: NodeRun, row: Row) -> list[MeasuredRate]:
    """Each device's rate in a row of the plan `each`, and otherwise the job's."""
    if row.plan != "each":
        return [MeasuredRate(None, row.perf, row.ci95)] if row.perf else []
    launches = gathered((worker.device, worker) for worker in row.devices if (worker.perf or 0) > 0)
    return [_device_rate(node.device(index), workers) for index, workers in launches.items()]


def _device_rate(gpu: Device, launches: Sequence[DeviceResult]) -> MeasuredRate:
    perfs = [worker.perf or 0 for worker in launches]
    if len(perfs) > 1:
        return MeasuredRate(gpu, fmean(perfs), across_launches(fmean(perfs), perfs).ci95)
    [perf], [worker] = perfs, launches
    if worker.ci95 or worker.sem_pct is None:
        return MeasuredRate(gpu, perf, worker.ci95)
    half_width = perf * Z95 * worker.sem_pct / 100  # an imported worker has only a standard error
    return MeasuredRate(gpu, perf, (perf - half_width, perf + half_width))


def with_peers(measured: Sequence[MeasuredRate]) -> list[tuple[MeasuredRate, float]]:
    """Each GPU's rate, with the median of the other GPUs of its model. One that has no such peer is left out.

    With two GPUs, the median of all would hide half the gap.
    """
    models = [(rate, rate.gpu.model) for rate in measured if rate.gpu]
    peers = (
        (rate, [one.perf for one, its in models if its == model and one is not rate])
        for rate, model in models
    )
    return [(rate, median(perfs)) for rate, perfs in peers if perfs]


def held_to(
    node: NodeEvidence,
    row: Row,
    limits: Iterable[tuple[MeasuredRate, float, str]],
    *,
    asked: bool,
    exempt: bool = True,
) -> list[Ruling]:
    """A ruling for each rate that misses its limit, or else for the closest. A text describes each limit.

    A rate that the host set is excused, unless `exempt` is false.
    """
    judged = sorted(limits, key=lambda one: one[0].perf / one[1])
    missed = [one for one in judged if one[0].against(one[1], asked=asked) != "PASS"]
    found = []
    for rate, least, basis in missed or judged[:1]:
        status: Status = rate.against(least, asked=asked)
        message = f"{row.name} at {amount(rate.perf)} {row.unit}, {basis}"
        if status == "INCONCLUSIVE":
            span = " to ".join(map(amount, rate.interval)) if rate.interval else "unknown"
            message += f"; its interval ({span}) straddles the limit"
        cause = cause_of(node, row, rate.gpu) if status != "PASS" else None
        next_step = None if status == "FAIL" else UNSURE
        if status != "PASS" and exempt and (exemption := exemption_for(row, rate.gpu, rate.perf)):
            status, next_step = exemption.outcome(least)
        found.append(
            Ruling(
                status,
                message,
                next_step,
                on=rate.gpu,
                row=row.name,
                measured=rate.perf,
                limit=least,
                cause=cause,
                action="cabling" if rate.gpu is None and status == "FAIL" else None,
            )
        )
    return found


def not_established(
    node: NodeEvidence, row_name: str, spec: Spec, limit: float | None = None
) -> Ruling | None:
    """The ruling on a limit whose row has no rate that can be judged. None if it has one."""
    row = node.rows.get(row_name)
    why = standard.obstacle(node, row, accept_trial=spec.accept_trial) if row else "is missing"
    next_step = f"Run {row_name} on the GPUs, as the catalog defines it."
    return Ruling("INCONCLUSIVE", f"{row_name} {why}", next_step, row=row_name, limit=limit) if why else None
