"""Checks over several nodes: that each is there once, and that none falls outside the others."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

from appliance.hardware.model import Device
from appliance.judge.model import Check, Status, amount, check
from appliance.judge.rules.order import card_count
from appliance.judge.rules.storage import of_storage
from appliance.judge.rules.table import CHECKS, SLOW
from appliance.judge.spec.model import Spec
from appliance.judge.standard import tagged
from appliance.judge.verdict.node import JudgedNode, Point
from appliance.judge.verdict.repeats import marks
from appliance.results.search import UnreadRun
from appliance.results.store import node_folder
from appliance.words import counted, encodable

MAX_UNREAD_NAMED = 20
MIN_NODES = 5  # in a group; the MAD of fewer is too rough
MAD_TO_DEVIATION = 1.4826
DEVIATIONS = 5  # a fleet has a hundred thousand figures, and three deviations would flag a hundred of them
FLOOR_PCT = 8.0  # however even the fleet, a rate this close to its median is no outlier
HOST_FLOOR_PCT = 25.0  # where the host sets the pace
WHOLE_NODE_SLOW = (
    "All this node's GPUs are slow. Compare its BIOS settings, CPUs and cooling with the others'."
)


def without_copies(nodes: Sequence[JudgedNode]) -> list[JudgedNode]:
    """Node 0's folder holds the other nodes' rows. Where a node's own folder came too, that one counts."""
    own = {(node.run_name, node.rank, node.hostname, *node.uuids) for node in nodes if node.own_folder}
    return [
        node
        for node in nodes
        if node.own_folder
        or (node_folder(node.run_name, node.rank), node.rank, node.hostname, *node.uuids) not in own
    ]


def unread_checks(unread: Sequence[UnreadRun]) -> Iterator[Check]:
    """One check for all that was left out, since any of it may be the run of a faulty node."""
    if unread:
        message = "; ".join(one.reason.rstrip(".") for one in unread[:MAX_UNREAD_NAMED])
        if len(unread) > MAX_UNREAD_NAMED:
            message += f"; and {len(unread) - MAX_UNREAD_NAMED} more, which --json lists"
        next_step = (
            "Unpack it, or ask for the whole run folder. If it is no part of this order, move it away."
        )
        yield check("left-out", "INCONCLUSIVE", message, next_step, measured=len(unread), limit=0)


def count_checks(
    nodes: Sequence[JudgedNode],
    names: Sequence[str],
    spec: Spec,
    *,
    alone: bool = False,
    new_run: bool = False,
) -> Iterator[Check]:
    """Checks that each node is there once, and that there are as many as were ordered.

    A node that judges itself is `alone`. A `new_run` over several nodes may be on a part of the order.
    """
    holders: dict[object, JudgedNode] = {}
    by_host: dict[str | None, list[JudgedNode]] = defaultdict(list)
    count = len(nodes)
    for name, node in zip(names, nodes, strict=True):
        first = next((holders[mark] for mark in marks(node) if mark in holders), None)
        first = first or next(
            (other for other in by_host[node.hostname] if _is_other_half(node, other)), None
        )
        holders |= {mark: node for mark in marks(node) if mark not in holders}
        by_host[node.hostname].append(node)
        if first:
            found = _overlap(node, first)
            count -= found.status != "INCONCLUSIVE"
            yield found.model_copy(update={"node": name})
    unknown = sum(not (node.uuids or node.board or node.hostname) for node in nodes)
    if alone and (spec.nodes or 1) > 1:
        message = f"this is one node, and the spec orders {spec.nodes}"
        yield check("nodes", "NOT_CHECKED", message, "Give all their runs.", measured=1, limit=spec.nodes)
    elif new_run and count == nodes[0].run_nodes < (spec.nodes or 0):
        message = f"this run has {count} of the {spec.nodes} nodes that were ordered"
        next_step = "Put it in one folder with the other nodes' runs, and give that to `bench qualify`."
        yield check("nodes", "INCONCLUSIVE", message, next_step, measured=count, limit=spec.nodes)
    elif spec.nodes is not None:
        status: Status = (
            "FAIL" if count != spec.nodes else "INCONCLUSIVE" if unknown and count > 1 else "PASS"
        )
        message = f"{counted(count, 'distinct node')} where {spec.nodes} were ordered"
        if count < spec.nodes:
            message += f": {spec.nodes - count} missing"
        if status == "INCONCLUSIVE":
            message += f"; {unknown} have no UUID or name to tell them apart"
        yield check("nodes", status, message, CHECKS["nodes"].remedy, measured=count, limit=spec.nodes)
    elif count == len(nodes) > 1:
        yield check("nodes", "PASS", f"{count} nodes, none of them twice", measured=count)


def _is_other_half(node: JudgedNode, other: JudgedNode) -> bool:
    """Machines that merely share a name have their GPUs at the same addresses."""
    mine, theirs = ({gpu.pci_address for gpu in one.gpus} for one in (node, other))
    other_board = node.board and other.board and node.board != other.board
    return bool(node.hostname and mine and theirs) and not mine & theirs and not other_board


def _overlap(node: JudgedNode, first: JudgedNode) -> Check:
    """Of two runs that share a GPU or a board, and of which neither has replaced the other."""
    both = f"{encodable(node.run)} and {encodable(first.run)}"
    if node.uuids and not set(node.uuids) & set(first.uuids):
        return check("nodes", "NOTE", f"{both} have the same board, and count as one node")
    if node.started and first.started and node.started != first.started:
        next_step = "Run again on the machine that the GPU came from."
        return check("nodes", "INCONCLUSIVE", f"{both} share a GPU, which was moved between them", next_step)
    same = "GPU UUIDs" if node.uuids else "machine"
    return check("nodes", "FAIL", f"{both} have the same {same}: one node was sent twice")


def network_checks(nodes: Sequence[JudgedNode], names: Sequence[str], spec: Spec) -> Iterator[Check]:
    """Ports that are up do not show that the nodes reach each other."""
    untested = [name for name, node in zip(names, nodes, strict=True) if not node.joined_others]
    if not spec.orders_network or not untested:
        return
    next_step = (
        f"On each node, run `bench qualify --nodes {len(nodes)} --node-rank R --rendezvous NODE0:29400`, "
        "with the spec."
    )
    if len(untested) == len(nodes):
        yield check(
            "transport", "INCONCLUSIVE", "a network was ordered, and no row ran between the nodes", next_step
        )
        return
    for name in untested:
        found = check(
            "transport",
            "INCONCLUSIVE",
            "a network was ordered, and this node ran no row between nodes",
            next_step,
        )
        yield found.model_copy(update={"node": name})


def alike_checks(nodes: Sequence[JudgedNode], names: Sequence[str], spec: Spec) -> Iterator[Check]:
    """Nodes of another model are named for that alone, and are then set against each other."""
    listed = {name: node.gpus for name, node in zip(names, nodes, strict=True) if node.gpus}
    models = {name: _distinct(gpus, "model") for name, gpus in listed.items()}
    yield from _odd_ones(models, "GPUs are")
    for model in dict.fromkeys(models.values()):
        same = {name: gpus for name, gpus in listed.items() if models[name] == model}
        yield from _odd_ones({name: _distinct(gpus, "vbios") for name, gpus in same.items()}, "VBIOS is")
        yield from _odd_ones({name: _distinct(gpus, "driver") for name, gpus in same.items()}, "driver is")
        if spec.gpus.count is None:
            yield from _odd_counts({name: card_count(gpus) for name, gpus in same.items()})


def _distinct(gpus: Sequence[Device], field: str) -> str:
    return ", ".join(sorted({getattr(gpu, field) for gpu in gpus} - {None}))


def _odd_ones(values: dict[str, str], what: str) -> Iterator[Check]:
    counts = Counter(filter(None, values.values()))
    usual = max(counts, key=lambda value: (counts[value], value), default=None)
    for name, value in values.items():
        if value and value != usual:
            message = f"its {what} {value}, and on {counted(counts[usual or ''], 'other node')} {usual}"
            next_step = "Ask the vendor to make the nodes alike, or put the agreed value in the spec."
            found = check(
                "fleet-alike", "NOTE", message, next_step, measured=value, limit=usual, action="configure"
            )
            yield found.model_copy(update={"node": name})


def _odd_counts(cards: dict[str, int]) -> Iterator[Check]:
    """A fleet may have as many nodes of four GPUs as of eight. It has none of seven."""
    counts = Counter(cards.values())
    usual = max(counts, key=lambda count: (counts[count], count))
    for name, count in cards.items():
        if count != usual:
            short = count < usual and (2 * counts[usual] > len(cards) or usual % count)
            message = f"it has {counted(count, 'GPU')}, and the others have {usual}"
            status: Status = "FAIL" if short else "NOTE"
            next_step = CHECKS["fleet-alike"].remedy
            found = check(
                "fleet-alike", status, message, next_step, measured=count, limit=usual, action="configure"
            )
            yield found.model_copy(update={"node": name})


def outlier_checks(nodes: Sequence[JudgedNode], names: Sequence[str]) -> Iterator[Check]:
    groups: dict[tuple[str, str, str], list[tuple[str, Point]]] = defaultdict(list)
    for name, node in zip(names, nodes, strict=True):
        for point in node.points:
            groups[point.row, *point.group].append((name, point))
    found: list[Check] = []
    small, judged = defaultdict(list), 0
    for (row, model, _), members in groups.items():
        if len({name for name, _ in members}) < MIN_NODES:
            small[model].append(row)
        else:
            judged += 1
            found += map(of_storage, _outliers(members)) if tagged(row, "storage") else _outliers(members)
    yield from found
    for model, rows in small.items():
        message = f"fewer than {MIN_NODES} nodes of {model} ran {', '.join(dict.fromkeys(rows))} alike"
        yield check("outlier", "NOT_CHECKED", message)
    if not groups:
        yield check("outlier", "NOT_CHECKED", "no row has a rate that can be set against the fleet's")
    elif judged and not found:
        yield check("outlier", "PASS", "no node or GPU falls outside the fleet")


def _outliers(members: Sequence[tuple[str, Point]]) -> Iterator[Check]:
    usual = median(point.perf for _, point in members)
    deviation = MAD_TO_DEVIATION * median(abs(point.perf - usual) for _, point in members)

    def reach_of(point: Point) -> float:
        return max(DEVIATIONS * deviation, usual * (HOST_FLOOR_PCT if point.on_host else FLOOR_PCT) / 100)

    gpu_counts = Counter(name for name, _ in members)
    slow_counts = Counter(name for name, point in members if point.perf < usual - reach_of(point))
    for name, point in members:
        reach = reach_of(point)
        if abs(point.perf - usual) <= reach:
            continue
        slow = point.perf < usual
        status: Status = "NOTE" if not slow else "FAIL" if point.high < usual - reach else "INCONCLUSIVE"
        message = (
            f"{point.row} at {amount(point.perf)} {point.unit}, {point.perf / usual - 1:+.1%} against "
            f"the fleet's median of {amount(usual)}, where ±{reach / usual:.1%} is usual"
        )
        next_step = SLOW if slow else "See whether its power limit or clocks differ."
        whole_node = slow_counts[name] == gpu_counts[name] > 1 and not point.cause
        if whole_node:  # several cards do not go bad alike
            next_step = WHOLE_NODE_SLOW
        if slow and point.exemption:
            status, next_step = point.exemption.outcome(usual - reach)
        found = check(
            "outlier",
            status,
            message,
            next_step,
            on=point.gpu,
            row=point.row,
            measured=point.perf,
            limit=usual + (-reach if slow else reach),
            cause=point.cause if slow else None,
            action="configure" if whole_node and status == "FAIL" else None,
        )
        yield found.model_copy(update={"node": name})
