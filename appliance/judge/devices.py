"""Where each device's rate stands against the others', for the views of a run."""

from collections.abc import Sequence
from dataclasses import dataclass

from appliance.hardware.model import Device, Machine
from appliance.judge.evidence import bare_result, stated_nodes
from appliance.judge.rules.limits import measured_rates, peers_rate
from appliance.judge.rules.rates import spread_in
from appliance.judge.spec.model import SPREAD_PCT, Spec
from appliance.results.model import Row

SLOW_PCT = SPREAD_PCT


@dataclass(frozen=True)
class Standing:
    perf: float | None  # None: it failed
    ratio: float | None = None  # to the median of the others of its model
    slow: bool = False


def standings(row: Row, gpus: Sequence[Device] = (), rows: Sequence[Row] = ()) -> dict[int, Standing]:
    """Each device's standing in a row. Empty for a job, in which all keep the pace of the slowest.

    A device is slow if it fails the rule `spread`. The node's other `rows` tell that rule the PCIe links.
    """
    if row.plan != "each":
        return {}
    listed = {gpu.index: gpu for gpu in gpus}
    measured = measured_rates(row, lambda index: listed.get(index) or Device(kind="cpu", index=index))
    failed = {worker.device for worker in row.devices if worker.status == "failed"}
    ratios = {rate: rate.perf / usual for rate in measured if (usual := peers_rate(rate, measured))}
    slow = set()
    if min(ratios.values(), default=1) < 1 - SLOW_PCT / 100:
        [node] = stated_nodes(bare_result(Machine(gpus=list(gpus)), rows=[*rows, row]))
        slow = {one.on.index for one in spread_in(node, row, Spec()) if one.on and one.status == "FAIL"}
    found = {device: Standing(None) for device in sorted({worker.device for worker in row.devices})}
    for rate in measured:
        if rate.gpu and rate.gpu.index not in failed:
            found[rate.gpu.index] = Standing(rate.perf, ratios.get(rate), rate.gpu.index in slow)
    return found
