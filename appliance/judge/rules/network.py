"""Rules on the jobs between nodes: the transport that they took, and their rates."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from appliance.groups import group_by
from appliance.hardware.health import Port
from appliance.judge import standard
from appliance.judge.evidence import NodeEvidence
from appliance.judge.kinds import pcie_gb_s
from appliance.judge.model import amount
from appliance.judge.rules.limits import MeasuredRate, held_to, rates
from appliance.judge.rules.load import link_under_load
from appliance.judge.rules.port_kinds import fastest_ports, installed_gpus, model_of
from appliance.judge.rules.registry import OURS, SPEC, RetestPlan, Rule, Ruling
from appliance.judge.spec.impossible import refuse_wrong_unit
from appliance.judge.spec.model import Spec
from appliance.results.model import Row
from appliance.results.warnings import NEXT_STEP, WarningCode

LINE_RATE_SHARE = 0.5
ALL_REDUCE, PAIRS = "all-reduce-multinode", "pairs-multinode"
FABRIC, LOOPBACK = "fabric-multinode", "adapter-loopback"
OF_LINKS = (PAIRS, FABRIC, LOOPBACK)


@Rule(
    "transport",
    "node",
    "load",
    NEXT_STEP[WarningCode.TCP_FALLBACK],
    "configure",
    source=SPEC,
    component="network",
    retest=RetestPlan(ALL_REDUCE),
)
def transport(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """FAIL if NCCL used TCP, and the spec has `infiniband` or `rdma`. A NOTE if the spec has neither key.
    INCONCLUSIVE if it has one, and a fleet ran no row between nodes.
    """
    jobs, ordered = node.jobs_between_nodes, spec.orders_network
    if ordered and (over_tcp := [row.name for row in jobs if "NET/Socket" in row.transports]):
        yield Ruling("FAIL", f"{', '.join(over_tcp)} fell back to TCP, where RDMA was ordered")
    elif ordered and not jobs:
        yield Ruling("NOT_CHECKED", "no job ran over several nodes", "Run it with --nodes.")
    elif ordered and (used := sorted({name for row in jobs for name in row.transports if "NET/" in name})):
        yield Ruling("PASS", f"the jobs between nodes used {', '.join(used)}")
    elif ordered:
        message = "NCCL's logs do not say which network it used"
        yield Ruling("INCONCLUSIVE", message, "Unset NCCL_DEBUG_FILE.")
    elif warned := [row.name for row in jobs if row.has_finding(WarningCode.TCP_FALLBACK)]:
        message = f"{', '.join(warned)} used TCP, though an RDMA adapter is up"
        yield Ruling("NOTE", message, transport.remedy, action="configure")


@Rule(
    "line-rate",
    "node",
    "load",
    "Fix the cause if one is named. Otherwise check the cables and the switches.",
    "cabling",
    source=OURS,
    component="network",
    limits_rate=True,
    retest=RetestPlan(ALL_REDUCE, with_row="all-reduce"),
)
def line_rate(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """FAIL if `all-reduce-multinode` reaches less than half the line rate of the adapters in use, or the
    sound links of `adapter-loopback`, `fabric-multinode` or `pairs-multinode` do. Only a NOTE for the
    all-reduce if a slow port, node or switch was named in the same run, since that holds up the job.
    """
    fabrics = {one.row.name: one for one in node.fabrics}
    is_explained = any(one.by_bandwidth.parts for one in fabrics.values() if one.row.name in (FABRIC, PAIRS))
    for row in (*node.jobs_between_nodes, *(one.row for one in fabrics.values() if one.row.name == LOOPBACK)):
        if row.name not in (ALL_REDUCE, *OF_LINKS) or standard.obstacle(node, row, accept_trial=False):
            continue
        ports = _ports_in_use(node, row)
        if not ports:
            yield Ruling("NOT_CHECKED", f"{row.name} used no RDMA port of a known rate", row=row.name)
            continue
        most_gb_s = _ceiling_gb_s(node, row, ports)
        refuse_wrong_unit(spec, row.name, most_gb_s, "that its adapters can carry")
        least, waived = LINE_RATE_SHARE * most_gb_s, spec.minimum.get(row.name, most_gb_s)
        basis = f"where its adapters and GPUs can carry {amount(most_gb_s)}, and half is required"
        measured = rates(node, row)
        if row.name in fabrics:
            fabric = fabrics[row.name]
            sound = fastest = fabric.sound_speed
            if row.plan == "nodes" and not fabric.arrays.tiers:
                fastest = float(fabric.links.speed.max())  # its few fast links may be those under a leaf
            measured = [MeasuredRate(None, sound, (sound, fastest))]
        for one in held_to(node, row, [(rate, least, basis) for rate in measured], asked=False):
            if one.status == "INCONCLUSIVE" and row.name in fabrics and waived >= least:
                yield one._replace(next_step="The network may be oversubscribed. Give --topology.")
            elif one.status != "PASS" and (waived < least or (is_explained and row.name == ALL_REDUCE)):
                yield one._replace(status="NOTE", next_step=one.next_step or line_rate.remedy, action=None)
            else:
                yield one


def _ports_in_use(node: NodeEvidence, row: Row) -> list[Port]:
    """The RDMA ports that NCCL could use for a row: the fastest, and as many for each GPU as all can have."""
    if not any(name.startswith("NET/") and name != "NET/Socket" for name in row.transports):
        return []
    allowed = {name for worker in node.workers(row) if worker.network for name in worker.network.ports}
    fastest = fastest_ports(
        [p for p in node.ports or () if p.rate_gbit_s and (p.name in allowed or not allowed)]
    )
    # Ports of another model are for storage, and are no GPU's second.
    models = Counter(map(model_of, fastest))
    for_each_gpu = max(max(models.values(), default=0) // installed_gpus(node), 1)
    return sorted(fastest, key=lambda port: -models[model_of(port)])[: for_each_gpu * len(node.devices)]


def _adapters_gbit_s(ports: Sequence[Port]) -> float:
    """What the ports carry together. Those of one card share its PCIe link."""
    cards = group_by(ports, lambda port: port.card_guid or port.adapter)
    total = 0.0
    for own in cards.values():
        rates_gbit_s = [port.rate_gbit_s or 0 for port in own]
        total += min(sum(rates_gbit_s), max(*rates_gbit_s, own[0].pcie_gbit_s or math.inf))
    return total


def _ceiling_gb_s(node: NodeEvidence, row: Row, ports: Sequence[Port]) -> float:
    """The least of what the adapters, the GPUs' PCIe links and the links within the node can carry."""
    limits = [_adapters_gbit_s(ports) / 8]
    slots = [pcie_gb_s(*link_under_load(node, gpu)) for gpu in node.devices]
    if all(slots):
        limits.append(sum(filter(None, slots)))
    if row.name in OF_LINKS:  # every GPU of the node swaps at once
        return min(limits) / len(node.devices)
    within = node.rows.get("all-reduce")
    return min([*limits, within.perf]) if within and within.perf else min(limits)
