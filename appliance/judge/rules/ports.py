"""Rules on InfiniBand and RoCE ports."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from statistics import median_low

from appliance.hardware.adapter_models import adapter_model
from appliance.hardware.health import Port
from appliance.judge.evidence import NodeEvidence
from appliance.judge.model import Status
from appliance.judge.rules.network import ALL_REDUCE
from appliance.judge.rules.order import at_least, ordered
from appliance.judge.rules.port_kinds import (
    alike,
    installed_gpus,
    is_in_use,
    is_wanted,
    named_devices,
    orders_of,
)
from appliance.judge.rules.registry import OURS, RetestPlan, Rule, Ruling
from appliance.judge.rules.remedies import CABLE
from appliance.judge.spec.adapters import firmware_order, is_adapter
from appliance.judge.spec.model import Infiniband, Spec
from appliance.words import counted

# InfiniBand's counters stop at their highest value. The kernel's struct ib_pma_portcounters has their widths.
CEILINGS = {
    "link_downed": 255,
    "link_error_recovery": 255,
    "symbol_error": 65535,
    "port_rcv_errors": 65535,
    "local_link_integrity_errors": 15,
    "excessive_buffer_overrun_errors": 15,
}
MANY_FLAPS, FLAPS_PAST_ITS_KIND = 20, 3
CLEAR_COUNTERS = "Clear its counters with `perfquery -R`, and run again."


def _declare_terms(key: str, kind: str) -> None:
    """Declares the rules on one section of the spec. `infiniband` and `rdma` have the same keys."""
    term = partial(ordered, scope="node", action="cabling", component="network")

    def counted_ports(node: NodeEvidence, order: Infiniband) -> list[Port]:
        ports = [port for port in node.ports or () if key == "rdma" or port.link_layer == kind]
        return [port for port in ports if is_wanted(port, order.devices)]

    def ordered_ports(node: NodeEvidence, order: Infiniband) -> list[Port]:
        """The active ports that the spec names. If it names none, the fastest, and of those the best fit."""

        def unfitness(port: Port) -> tuple[float, bool]:
            return -(port.rate_gbit_s or 0), not (order.model and is_adapter(port, order.model))

        best = sorted((port for port in counted_ports(node, order) if port.active), key=unfitness)
        return best if order.devices else best[: order.ports]

    @term(f"{key}.devices")
    def devices(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
        """FAIL if a device that the spec names is down or missing."""
        order = getattr(spec, key)
        for name in order.devices or () if order and node.ports is not None else ():
            own = [port for port in counted_ports(node, order) if is_wanted(port, [name])]
            if any(port.active for port in own):
                yield Ruling("PASS", f"{name} is active", port=own[0].name)
            elif own:
                yield Ruling("FAIL", f"{name} is down", CABLE, port=own[0].name)
            else:
                yield Ruling("FAIL", f"there is no {kind} device {name}", port=name)

    @term(f"{key}.ports")
    def port_count(node: NodeEvidence, spec: Spec) -> Ruling | None:
        """FAIL if fewer ports are active."""
        if not (order := getattr(spec, key)):
            return None
        ports = counted_ports(node, order)
        down = [port.name for port in ports if not port.active]
        found = at_least(
            f"active {kind} ports", None if node.ports is None else len(ports) - len(down), order.ports
        )
        blamed = down[0] if len(down) == 1 and found.status == "FAIL" else None
        return (
            found._replace(message=f"{found.message}; not active: {', '.join(down)}", port=blamed)
            if down
            else found
        )

    @term(f"{key}.min_rate_gbit_s")
    def port_rate(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
        """FAIL if an ordered port is slower. Ports beyond the order, such as those for storage, may be."""
        if (order := getattr(spec, key)) and (least := order.min_rate_gbit_s):
            for port in ordered_ports(node, order):
                yield at_least(f"Gbit/s on {port.name}", port.rate_gbit_s, least)._replace(port=port.name)

    @term(f"{key}.model", action="replace")
    def model(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
        """FAIL if an ordered adapter has another model, board id or part number. INCONCLUSIVE if it does not
        tell the kind of name that the spec gives.
        """
        if (order := getattr(spec, key)) and (wanted := order.model):
            for port in ordered_ports(node, order):
                own = ", ".join(filter(None, [adapter_model(port), port.board_id, port.part_number]))
                yield _as_ordered(port, "model", is_adapter(port, wanted), own, wanted)

    @term(f"{key}.firmware", action="configure")
    def firmware(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
        """FAIL if an ordered adapter has another firmware."""
        if (order := getattr(spec, key)) and (wanted := order.firmware):
            for port in ordered_ports(node, order):
                met = firmware_order(port, wanted) == 0 if port.firmware else None
                yield _as_ordered(port, "firmware", met, port.firmware, wanted)

    @term(f"{key}.min_firmware", action="configure")
    def min_firmware(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
        """FAIL if an ordered adapter has older firmware. INCONCLUSIVE if the version is another chip's."""
        if (order := getattr(spec, key)) and (least := order.min_firmware):
            for port in ordered_ports(node, order):
                age = firmware_order(port, least)
                met = None if age is None else age >= 0
                yield _as_ordered(port, "firmware", met, port.firmware, f"{least} or later")


def _as_ordered(port: Port, what: str, met: bool | None, own: str | None, wanted: str) -> Ruling:
    message = f"the {what} of {port.name} is {own or 'not known'}"
    if met is None:
        message += f", which does not show whether it is {wanted}" * bool(own)
        next_step = "Write that key as the adapter tells it. A part number can be read only as root."
        return Ruling("INCONCLUSIVE", message, next_step, port=port.name, measured=own or None, limit=wanted)
    message += f", where {wanted} was ordered" * (not met)
    return Ruling("PASS" if met else "FAIL", message, port=port.name, measured=own, limit=wanted)


_declare_terms("infiniband", "InfiniBand")
_declare_terms("rdma", "RDMA")


@Rule(
    "infiniband-errors",
    "node",
    "load",
    CABLE,
    "cabling",
    source=OURS,
    spec_keys=("infiniband.max_errors", "rdma.max_errors"),
    component="network",
    fault="event",
    retest=RetestPlan(ALL_REDUCE),
)
def port_errors(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """FAIL if an InfiniBand or RoCE port went down during the run, or counted more errors than `max_errors`.
    Errors are a NOTE if the spec has no limit. A counter at its ceiling can count no more, which is
    INCONCLUSIVE under a limit, and otherwise a NOTE. A bond's legs are counted.
    """
    limit = min((one.max_errors for one in orders_of(spec) if one.max_errors is not None), default=None)
    rises: dict[str, Counter[str]] = {}
    dropped = set()
    stuck: dict[str, list[str]] = {}
    for segment in node.health:
        after = {port.name: port for port in segment.after.ports} if segment.after else {}
        for before in (port for port in node.network_ports(segment.before) if port.active and segment.after):
            now = after.get(before.name) or Port(name=before.name, active=False)
            both = before.errors.keys() & now.errors.keys()
            rise = Counter({key: now.errors[key] for key in both}) - Counter(before.errors)
            if both:
                rises[before.name] = rises.get(before.name, Counter()) + rise
            if now.active is False or rise["link_downed"]:
                dropped.add(before.name)
            full = [key for key, count in now.errors.items() if count == CEILINGS.get(key)]
            if full and is_wanted(now, named_devices(spec)):
                stuck[before.name] = full
    for port in sorted(dropped):
        yield Ruling("FAIL", f"{port} went down during the run", port=port)
    for port, full in stuck.items():
        message = f"{port} can count no more errors: {', '.join(full)} is at its ceiling"
        yield Ruling(
            "NOTE" if limit is None else "INCONCLUSIVE", message, CLEAR_COUNTERS, port=port, action="rerun"
        )
    for port, rise in rises.items():
        if rise and port not in dropped:
            status: Status = "NOTE" if limit is None else "FAIL" if rise.total() > limit else "PASS"
            counts = ", ".join(f"{key} {count:,}" for key, count in sorted(rise.items()))
            message = f"{port} counted errors during the run: {counts}"
            yield Ruling(
                status, message, CABLE, port=port, measured=rise.total(), limit=limit, action="cabling"
            )
    if unread := [port.name for port in node.ports or () if port.active and port.name not in rises]:
        status = "NOT_CHECKED" if limit is None else "INCONCLUSIVE"
        yield Ruling(status, f"no error counters on {', '.join(unread)}")
    elif not rises and not dropped:
        yield Ruling("NOT_APPLICABLE", "no RDMA port is active")
    elif not dropped and not stuck and not any(rises.values()):
        yield Ruling("PASS", f"no error on {len(rises)} RDMA ports", measured=0, limit=limit)


@Rule("port-down", "port", "snapshot", component="network")
def port_down(node: NodeEvidence, spec: Spec, port: Port) -> Ruling | None:
    """A NOTE if a port is down or gone while others of its kind are active, or if a leg of a bond is down."""
    now = next((one for one in node.ports or () if one.name == port.name), None)
    others = sum(bool(other.active) for other in node.ports or () if other.link_layer == port.link_layer)
    if (now and now.active is not False) or not others or named_devices(spec):
        return None
    message = f"{port.name} is {'down' if now else 'gone'}, beside {others} active {port.link_layer} ports"
    next_step = f"{CABLE} If it is meant to be unused, list the others under `devices` in the spec."
    return Ruling("NOTE", message, next_step, port=port.name, action="cabling")


@port_down.also("port", "snapshot")
def leg_down(node: NodeEvidence, spec: Spec, port: Port) -> Ruling | None:
    down = [name for name, has_carrier in port.legs.items() if has_carrier is False]
    if not (down and is_in_use(port, spec)):
        return None
    message = f"{port.name} is a bond, and its leg {', '.join(down)} is down"
    return Ruling("NOTE", message, CABLE, port=port.name, action="cabling")


@Rule("port-flaps", "port", "snapshot", source=OURS, component="network")
def port_flaps(node: NodeEvidence, spec: Spec, port: Port) -> Ruling | None:
    """A NOTE if a port had gone down 20 times before the run, or 3 times more than most ports of its kind."""
    # A boot adds a few to every port, and so does a switch's restart.
    counts = {one.name: one.errors.get("link_downed", 0) for one in node.health[0].before.ports}
    own = counts.get(port.name, 0)
    usual = median_low([counts.get(other.name, 0) for other in alike(node, port)] or [own])
    if not is_in_use(port, spec) or (own < MANY_FLAPS and own < usual + FLAPS_PAST_ITS_KIND):
        return None
    times = f"{own} times or more" if own == CEILINGS["link_downed"] else f"{own} times"
    message = f"{port.name} has gone down {times} since its counters were cleared"
    return Ruling("NOTE", message, CABLE, port=port.name, measured=own, action="cabling")


@Rule("port-rate", "port", "snapshot", CABLE, "cabling", source=OURS, component="network")
def slow_port(node: NodeEvidence, spec: Spec, port: Port) -> Ruling | None:
    """FAIL if a port is slower than most of its model, and the GPUs need it to have equal shares of those
    ports. Any other slower port is a NOTE, as it may be for storage. The spec's `min_rate_gbit_s` overrules.
    """
    if not (port.rate_gbit_s and is_in_use(port, spec)):
        return None
    rates = [other.rate_gbit_s for other in alike(node, port) if other.rate_gbit_s and is_in_use(other, spec)]
    top, gpus = max(rates), installed_gpus(node)
    fast = rates.count(top)
    agreed = any(0 < (order.min_rate_gbit_s or 0) <= port.rate_gbit_s for order in orders_of(spec))
    if port.rate_gbit_s == top or agreed:
        return Ruling("PASS", f"{port.name} runs at {port.rate_gbit_s:g} Gbit/s", port=port.name)
    fast_ones_suffice = fast % gpus == 0 or gpus % fast == 0
    if fast_ones_suffice and len(rates) - fast > 1 and not port.board_id:  # a pair for storage
        return None
    is_needed = not fast_ones_suffice and (len(rates) % gpus == 0 or gpus % len(rates) == 0)
    status: Status = "FAIL" if is_needed and 2 * fast > len(rates) else "NOTE"
    message = (
        f"{port.name} runs at {port.rate_gbit_s:g} Gbit/s, and {counted(fast, 'port')} like it at {top:g}"
    )
    next_step = f"{CABLE} If it is meant to be slower, list the others under `devices` in the spec."
    return Ruling(
        status, message, next_step, port=port.name, measured=port.rate_gbit_s, limit=top, action="cabling"
    )
