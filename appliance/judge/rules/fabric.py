"""Checks of a node's own ends of the links that were measured through adapters, or between nodes."""

from collections.abc import Iterator

from appliance.judge import standard
from appliance.judge.evidence import NodeEvidence
from appliance.judge.fabric.locate import SLOW_SHARE
from appliance.judge.fabric.measured import End, MeasuredFabric, cables_of
from appliance.judge.fabric.model import SlowPart
from appliance.judge.model import Component, amount
from appliance.judge.rules.limits import held_to, rates
from appliance.judge.rules.pairs import slow_pairs
from appliance.judge.rules.registry import NVIDIA, OURS, Rule, Ruling
from appliance.judge.spec.model import Spec
from appliance.results.layout import Attachment
from appliance.words import some

ONE_PORT = "Check that port's cable, transceiver and switch port, and then its adapter."
WHOLE_NODE = (
    "Several cables do not go bad alike. Compare this node's GPUDirect, ACS and IOMMU with the others'."
)
EITHER_END = "Run adapter-loopback on each of the two nodes, to see which end it is."
NVLINK = "Check the rack's NVLink cartridges and switch trays, and the fabric manager's log."
NVLINK_SHARE = 0.5  # of a pair of GPUs within the node


def fabrics(node: NodeEvidence) -> list[MeasuredFabric]:
    """Those whose speeds can be judged."""
    return [one for one in node.fabrics if not standard.is_toy(one.row)]


def how_slow(fabric: MeasuredFabric, part: SlowPart) -> Ruling:
    """A FAIL whose message ends a sentence about the part's links."""
    name = fabric.row.name
    if part.of_latency:
        figures = f"{amount(1 / part.speed)} µs in {name}, against {amount(1 / part.usual)} for like links"
        return Ruling("FAIL", f"have a latency of {figures}", row=name)
    if part.speed:
        figures = f"{amount(part.speed)} {fabric.row.unit} in {name}, {part.speed / part.usual:.0%}"
        message = f"carry {figures} of the {amount(part.usual)} of like links"
    else:
        message = f"fail in {name}: {fabric.failure_of(part.ends.tolist())}"
    return Ruling("FAIL", message, row=name, measured=part.speed, limit=SLOW_SHARE * part.usual)


@slow_pairs.also("node", "load")
def slow_ends(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    for fabric in fabrics(node):
        row, rank = fabric.row, fabric.place_of(node)
        own = fabric.ends_of.get(rank, [])
        if own and row.plan != "nodes" and row.transports == ["NET/Socket"]:
            yield Ruling("NOT_CHECKED", f"{row.name} went over TCP, and through no adapter", row=row.name)
        elif own:
            found = [*_own_parts(node, fabric, own), *_open_links(node, fabric, rank)]
            yield from found or _passed(node, fabric, own)


def _own_parts(node: NodeEvidence, fabric: MeasuredFabric, own: list[int]) -> Iterator[Ruling]:
    in_loopback = fabric.row.plan != "nodes"
    for part in fabric.slow_parts:
        if part.ends[0] in own and (in_loopback or part.kind in ("port", "node")):
            yield _on_ends(node, fabric, [fabric.ends[end] for end in part.ends], how_slow(fabric, part))


def _on_ends(node: NodeEvidence, fabric: MeasuredFabric, ends: list[End], slow: Ruling) -> Ruling:
    over_nvlink, first = fabric.row.over_nvlink, ends[0]
    gpus = ", ".join(node.device(end.device).label for end in ends)
    is_whole_node = len(ends) == len(node.devices)
    if first.ports and not over_nvlink and all(end.ports == first.ports for end in ends):
        if len(ends) > 1 and 2 * len(set(fabric.arrays.port.tolist())) > len(fabric.ends):
            message = f"{gpus} share {', '.join(first.ports)}, and their links {slow.message}"
            return slow._replace(message=message, next_step="Find their other adapter.", component="network")
        where = "".join(f", on port {one.switch_port} of {one.switch}" for one in _cable(node, first))
        message = f"the links of {' and '.join(first.ports)} ({gpus}{where}) {slow.message}"
        return slow._replace(message=message, next_step=ONE_PORT, port=first.ports[0])
    if len(ends) == 1 and not is_whole_node:
        next_step = NVLINK if over_nvlink else "Check the cable and the adapter that this GPU uses."
        return slow._replace(
            message=f"its links {slow.message}", next_step=next_step, on=node.device(first.device)
        )
    message = f"{'all its links' if is_whole_node else f'the links of {gpus}'} {slow.message}"
    next_step = NVLINK if over_nvlink else WHOLE_NODE if len(ends) > 1 else ONE_PORT
    return slow._replace(message=message, next_step=next_step, component=_component(fabric))


def _cable(node: NodeEvidence, end: End) -> list[Attachment]:
    """The end's one cable, if the layout has its switch port."""
    own = cables_of(end, node.attachments)
    return own if len(own) == 1 and own[0].switch_port else []


def _component(fabric: MeasuredFabric) -> Component:
    return "links" if fabric.row.over_nvlink else "network"


def _open_links(node: NodeEvidence, fabric: MeasuredFabric, rank: int) -> Iterator[Ruling]:
    """The slow links of this node's ends that have no fast link, where the far end may be at fault too."""
    links, found, texts = fabric.links, fabric.by_bandwidth, []
    open_links = []
    for link in fabric.strays_of.get(rank, ()):
        for near, far in ((links.first[link], links.second[link]), (links.second[link], links.first[link])):
            if fabric.ends[near].node == rank and not found.cleared[near] and link not in open_links:
                open_links.append(link)
                speed = f"at {amount(links.speed[link])}" if links.speed[link] else "fails"
                texts.append(f"{_name(node, fabric, near)} with {_name(node, fabric, far)} {speed}")
    if open_links:
        row, first = fabric.row, open_links[0]
        yield Ruling(
            "FAIL",
            f"slow links in {row.name}: {some(texts, '; ')}, against {amount(found.usual[first])} {row.unit}",
            EITHER_END if row.plan == "nodes" and _component(fabric) == "network" else None,
            row=row.name,
            measured=float(links.speed[first]),
            limit=SLOW_SHARE * float(found.usual[first]),
            component=_component(fabric),
        )


def _name(node: NodeEvidence, fabric: MeasuredFabric, number: int) -> str:
    end = fabric.ends[number]
    own = " and ".join(end.ports) or node.device(end.device).label
    return f"{own} of {fabric.hosts[end.node]}" if fabric.row.plan == "nodes" else own


def _passed(node: NodeEvidence, fabric: MeasuredFabric, own: list[int]) -> Iterator[Ruling]:
    name, best = fabric.row.name, [fabric.best[end] for end in own]
    if None in best and _component(fabric) == "links":
        yield Ruling("NOT_APPLICABLE", f"NVLink joins it to no other node in {name}", row=name)
    elif not all(best):
        why = fabric.failure_of(own) or "its partners dropped out"
        yield Ruling(
            "INCONCLUSIVE", f"{name} did not measure all its links: {why}", "Run it again.", row=name
        )
    elif len(fabric.links.speed) < 2:
        yield Ruling("NOT_CHECKED", f"{name} has one link, and none to compare it with", row=name)
    elif fabric.row.plan == "nodes" and fabric.row.of_links and not node.result.nodes:
        yield Ruling("NOT_CHECKED", f"only node 0's result has all the links of {name}", row=name)
    else:
        least = min(filter(None, best))
        yield Ruling("PASS", f"no link of this node stands out as slow in {name}", row=name, measured=least)


@Rule("took-part", "node", "load", component="run")
def took_part(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """INCONCLUSIVE if a job between nodes went on without this node. NOT_CHECKED if its adapters could not
    reach each other in loopback, as where each rail is a network of its own.
    """
    for row in node.rows.values():
        if not node.took_part(row):
            next_step = "Mend the node, and add --resume to the command on every node."
            yield Ruling("INCONCLUSIVE", f"{row.name} went on without this node", next_step, row=row.name)
        elif row.skip_code == "no-route":
            yield Ruling("NOT_CHECKED", f"{row.name} was skipped: {row.reason}", row=row.name)


@Rule(
    "nvlink-between-nodes",
    "node",
    "load",
    NVLINK,
    "cabling",
    source=OURS,
    component="links",
    vendors=NVIDIA,
    limits_rate=True,
)
def nvlink_between_nodes(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """FAIL if `nvlink-multinode` went over the network, or its sound links reach less than half the rate of
    `peer-to-peer` within the node.
    """
    within = node.rows.get("peer-to-peer")
    for row in node.jobs_between_nodes:
        if not row.over_nvlink or standard.obstacle(node, row, accept_trial=False):
            continue
        if any(name.startswith("NET/") for name in row.transports):
            message = f"{row.name} went over {', '.join(row.transports)}, though NVLink joins the nodes"
            next_step = "Check that the IMEX daemon runs, and that the container has an IMEX channel."
            yield Ruling("FAIL", message, next_step, row=row.name, action="configure")
        elif within and within.perf:
            basis = f"where pairs within the node reach {amount(within.perf)}, and half is required"
            limits = [(rate, NVLINK_SHARE * within.perf, basis) for rate in rates(node, row)]
            yield from held_to(node, row, limits, asked=False)
        else:
            yield Ruling("NOT_CHECKED", f"there is no peer-to-peer to hold {row.name} to", row=row.name)
