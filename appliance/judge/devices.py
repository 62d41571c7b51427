"""Where each device's rate stands against the others', for the views of a run."""

from collections.abc import Sequence
from dataclasses import dataclass

from appliance.hardware.model import Device, Machine
from appliance.judge.evidence import NodeEvidence, bare_result, stated_nodes
from appliance.judge.rules.limits import rates, with_peers
from appliance.judge.rules.rates import spread_in
from appliance.judge.spec.model import SPREAD_PCT, Spec
from appliance.judge.standard import is_host_copy
from appliance.results.model import Row

SLOW_PCT = SPREAD_PCT
NO_SPEC = Spec()


@dataclass(frozen=True)
class Standing:
    perf: float | None  # None: it failed
    ratio: float | None = None  # to the median of the others of its model
    slow: bool = False


def standings(row: Row, gpus: Sequence[Device] = (), rows: Sequence[Row] = ()) -> dict[int, Standing]:
    """Each device's standing in a row. Empty for a job, in which all keep the pace of the slowest.

    The node's other `rows` show its PCIe links, which a host copy is judged by.
    """
    if row.plan != "each":
        return {}
    context = rows if is_host_copy(row) else ()
    [node] = stated_nodes(bare_result(Machine(gpus=list(gpus)), rows=[*context, row]))
    failed = {worker.device for worker in row.devices if worker.status == "failed"}
    ratios, slow = {gpu.index: ratio for gpu, ratio in peer_ratios(node, row)}, slow_devices(node, row)
    found = {device: Standing(None) for device in sorted({worker.device for worker in row.devices})}
    for rate in rates(node, row):
        if rate.gpu and (index := rate.gpu.index) not in failed:
            found[index] = Standing(rate.perf, ratios.get(index), index in slow)
    return found


def peer_ratios(node: NodeEvidence, row: Row) -> list[tuple[Device, float]]:
    """Each device, with its rate over the median of the others of its model."""
    return [(rate.gpu, rate.perf / usual) for rate, usual in with_peers(rates(node, row)) if rate.gpu]


def slow_devices(node: NodeEvidence, row: Row) -> set[int]:
    """The indices of the devices that fail the rule `spread` in a row, with no spec."""
    found = [] if row.on_storage else spread_in(node, row, NO_SPEC)
    return {one.on.index for one in found if one.on and one.status == "FAIL"}
