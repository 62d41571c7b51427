"""Checks of what joins nodes: InfiniBand and RoCE ports, the transport that jobs took, and their rates."""

from collections import Counter
from collections.abc import Iterator, Sequence

from appliance.hardware.health import Port
from appliance.judge import standard
from appliance.judge.evidence import NodeEvidence
from appliance.judge.kinds import pcie_gb_s
from appliance.judge.model import Check, Status, amount, check
from appliance.judge.rules.floors import refuse_wrong_unit
from appliance.judge.rules.load import link_under_load
from appliance.judge.rules.order import at_least
from appliance.judge.rules.pairs import pair_checks
from appliance.judge.rules.rates import held_to, rates
from appliance.judge.rules.table import CABLE, CHECKS
from appliance.judge.spec.model import Infiniband, Spec
from appliance.results.model import Row
from appliance.results.warnings import WarningCode

LINE_RATE_SHARE = 0.5
ALL_REDUCE, PAIRS = "all-reduce-multinode", "pairs-multinode"


def fabric_checks(node: NodeEvidence, spec: Spec) -> Iterator[Check]:
    yield from port_checks(node, spec)
    yield from _transports(node, ordered=spec.orders_network)
    yield from _line_rates(node, spec)
    yield from pair_checks(node, spec)


def rdma_ports(node: NodeEvidence) -> list[Port] | None:
    """As they were at the end."""
    last = node.health[-1].after if node.health else None
    return last.ports if last else None


def infiniband_ports(node: NodeEvidence) -> list[Port] | None:
    ports = rdma_ports(node)
    return None if ports is None else [port for port in ports if port.link_layer == "InfiniBand"]


def port_checks(node: NodeEvidence, spec: Spec) -> Iterator[Check]:
    orders = [order for order in (spec.infiniband, spec.rdma) if order]
    if spec.infiniband:
        yield from _ordered("infiniband", "InfiniBand", infiniband_ports(node), spec.infiniband)
    if spec.rdma:
        yield from _ordered("rdma", "RDMA", rdma_ports(node), spec.rdma)
    ports = rdma_ports(node) or []
    limit = min((order.max_errors for order in orders if order.max_errors is not None), default=None)
    yield from _port_errors(node, ports, limit)
    named = [name for order in orders for name in order.devices or ()]
    for port in ports:
        wanted = not named or any(_is_called(port, name) for name in named)
        alike = sum(bool(other.active) for other in ports if other.link_layer == port.link_layer)
        if port.active is False and alike and not named:
            message = f"{port.name} is down, beside {alike} active {port.link_layer} ports"
            next_step = f"{CABLE} If it is meant to be unused, list the others under `devices` in the spec."
            yield check("port-down", "NOTE", message, next_step, port=port.name, action="cabling")
        if port.active and wanted and port.pcie_gbit_s and port.pcie_gbit_s < (port.rate_gbit_s or 0):
            yield _narrow_adapter(node, port)


def _is_called(port: Port, name: str) -> bool:
    """By its adapter's name, or by its own, as sysfs or NCCL writes it."""
    return name.replace(":", "/") in (port.name, port.name.partition("/")[0])


def _ordered(key: str, kind: str, ports: list[Port] | None, order: Infiniband) -> Iterator[Check]:
    """Ports beyond the order, such as those for storage, may be slower."""
    for name in order.devices or () if ports is not None else ():
        own = [port for port in ports or () if _is_called(port, name)]
        if any(port.active for port in own):
            yield check(f"{key}.devices", "PASS", f"{name} is active", port=own[0].name)
        else:
            message = f"{name} is down" if own else f"there is no {kind} device {name}"
            yield check(
                f"{key}.devices", "FAIL", message, CABLE if own else None, port=own[0].name if own else name
            )
    if ports and order.devices:
        ports = [port for port in ports if any(_is_called(port, name) for name in order.devices)]
    active = [port for port in ports or () if port.active]
    count = at_least(
        f"{key}.ports", f"active {kind} ports", None if ports is None else len(active), order.ports
    )
    if down := [port.name for port in ports or () if not port.active]:
        blamed = down[0] if len(down) == 1 and count.status == "FAIL" else None
        count = count.model_copy(
            update={"message": f"{count.message}; not active: {', '.join(down)}", "port": blamed}
        )
    yield count
    fastest = sorted(active, key=lambda port: -(port.rate_gbit_s or 0))
    for port in (fastest if order.devices else fastest[: order.ports]) if order.min_rate_gbit_s else ():
        rate = at_least(
            f"{key}.min_rate_gbit_s", f"Gbit/s on {port.name}", port.rate_gbit_s, order.min_rate_gbit_s or 0
        )
        yield rate.model_copy(update={"port": port.name})


def _narrow_adapter(node: NodeEvidence, port: Port) -> Check:
    status: Status = "FAIL" if node.machine.hypervisor in (None, "none") else "NOTE"
    message = (
        f"{port.name} runs at {port.rate_gbit_s:g} Gbit/s, and its PCIe link carries {port.pcie_gbit_s:.0f}"
    )
    return check(
        "adapter-pcie",
        status,
        message,
        CHECKS["adapter-pcie"].remedy,
        port=port.name,
        measured=port.pcie_gbit_s,
        limit=port.rate_gbit_s,
        action="cabling",
    )


def _port_errors(node: NodeEvidence, ports: list[Port], limit: int | None) -> Iterator[Check]:
    name = "infiniband-errors"
    rises: dict[str, Counter[str]] = {}
    dropped = set()
    for segment in node.health:
        after = {port.name: port for port in segment.after.ports} if segment.after else {}
        for before in (port for port in segment.before.ports if port.active and segment.after):
            now = after.get(before.name) or Port(name=before.name, active=False)
            both = before.errors.keys() & now.errors.keys()
            rise = Counter({key: now.errors[key] for key in both}) - Counter(before.errors)
            if both:
                rises[before.name] = rises.get(before.name, Counter()) + rise
            if now.active is False or rise["link_downed"]:
                dropped.add(before.name)
    for port in sorted(dropped):
        yield check(name, "FAIL", f"{port} went down during the run", port=port)
    for port, rise in rises.items():
        if rise and port not in dropped:
            status: Status = "NOTE" if limit is None else "FAIL" if rise.total() > limit else "PASS"
            counts = ", ".join(f"{key} {count:,}" for key, count in sorted(rise.items()))
            message = f"{port} counted errors during the run: {counts}"
            yield check(
                name, status, message, CABLE, port=port, measured=rise.total(), limit=limit, action="cabling"
            )
    if unread := [port.name for port in ports if port.active and port.name not in rises]:
        status = "NOT_CHECKED" if limit is None else "INCONCLUSIVE"
        yield check(name, status, f"no error counters on {', '.join(unread)}")
    elif not rises and not dropped:
        yield check(name, "NOT_APPLICABLE", "no RDMA port is active")
    elif not dropped and not any(rises.values()):
        yield check(name, "PASS", f"no error on {len(rises)} RDMA ports", measured=0, limit=limit)


def jobs_between_nodes(node: NodeEvidence) -> list[Row]:
    return [one.row for one in node.rows.values() if one.row.plan == "nodes" and one.row.perf]


def _transports(node: NodeEvidence, *, ordered: bool) -> Iterator[Check]:
    jobs = jobs_between_nodes(node)
    if ordered and (over_tcp := [row.name for row in jobs if "NET/Socket" in row.transports]):
        yield check("transport", "FAIL", f"{', '.join(over_tcp)} fell back to TCP, where RDMA was ordered")
    elif ordered and not jobs:
        yield check("transport", "NOT_CHECKED", "no job ran over several nodes", "Run it with --nodes.")
    elif ordered and (used := sorted({name for row in jobs for name in row.transports if "NET/" in name})):
        yield check("transport", "PASS", f"the jobs between nodes used {', '.join(used)}")
    elif ordered:
        message = "NCCL's logs do not say which network it used"
        yield check("transport", "INCONCLUSIVE", message, "Unset NCCL_DEBUG_FILE.")
    elif warned := [row.name for row in jobs if row.has_finding(WarningCode.TCP_FALLBACK)]:
        message = f"{', '.join(warned)} used TCP, though an RDMA adapter is up"
        yield check("transport", "NOTE", message, CHECKS["transport"].remedy, action="configure")


def _line_rates(node: NodeEvidence, spec: Spec) -> Iterator[Check]:
    for row in jobs_between_nodes(node):
        if row.name not in (ALL_REDUCE, PAIRS) or standard.obstacle(node, row, accept_trial=False):
            continue
        ports = _ports_in_use(node, row)
        if not ports:
            yield check(
                "line-rate", "NOT_CHECKED", f"{row.name} used no RDMA port of a known rate", row=row.name
            )
            continue
        most_gb_s = _ceiling_gb_s(node, row, ports)
        refuse_wrong_unit(spec, row.name, most_gb_s, "that its adapters can carry")
        least, waived = LINE_RATE_SHARE * most_gb_s, spec.minimum.get(row.name, most_gb_s)
        basis = f"where its adapters and GPUs can carry {amount(most_gb_s)}, and half is required"
        for one in held_to(
            "line-rate", node, row, [(r, least, basis) for r in rates(node, row)], asked=False
        ):
            is_waived = one.status != "PASS" and waived < least
            yield one.model_copy(update={"status": "NOTE", "action": None}) if is_waived else one


def _ports_in_use(node: NodeEvidence, row: Row) -> list[Port]:
    """NCCL takes the fastest of the ports that it may use, and one for each GPU at most."""
    if not any(name.startswith("NET/") and name != "NET/Socket" for name in row.transports):
        return []
    allowed = {name for worker in node.workers(row) if worker.network for name in worker.network.ports}
    ports = [
        p for p in rdma_ports(node) or () if p.active and p.rate_gbit_s and (p.name in allowed or not allowed)
    ]
    top = max((port.rate_gbit_s or 0 for port in ports), default=0)
    return [port for port in ports if port.rate_gbit_s == top][: len(node.devices)]


def _ceiling_gb_s(node: NodeEvidence, row: Row, ports: Sequence[Port]) -> float:
    """The least of what the adapters, the GPUs' PCIe links and the links within the node can carry."""
    limits = [sum(port.rate_gbit_s or 0 for port in ports) / 8]
    slots = [pcie_gb_s(*link_under_load(node, gpu)) for gpu in node.devices]
    if all(slots):
        limits.append(sum(filter(None, slots)))
    if row.name == PAIRS:  # every GPU of the node swaps at once
        return min(limits) / len(node.devices)
    within = node.rows.get("all-reduce")
    return min([*limits, within.row.perf]) if within and within.row.perf else min(limits)
