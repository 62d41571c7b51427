"""The links that one row measured, with the node, the GPU, the adapter and the switch at each end."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from appliance.groups import gathered
from appliance.hardware.adapters import ports_by_gpu
from appliance.hardware.health import Port
from appliance.judge.fabric.locate import MUCH_SLOWER, against_the_median, diagnose
from appliance.judge.fabric.model import Diagnosis, Ends, Ints, Links, SlowPart
from appliance.judge.fabric.tiers import tiers_of
from appliance.results.layout import Attachment, Layout
from appliance.results.measures import Link
from appliance.results.model import Row
from appliance.results.nodes import NodeRun

LATENCY_FACTOR = 2.1  # NVIDIA's ClusterKit flags a link at this many times the best latency
FEW_NODES = 4  # of which one has half the links, or more
COMMON = 0.25  # of the nodes. Adapters that fewer have are held to the others' speed.


class End(NamedTuple):
    node: int
    device: int
    rail: int
    ports: tuple[str, ...]  # the RDMA ports that it used; none if that is unknown


@dataclass(frozen=True)
class MeasuredFabric:
    row: Row
    ends: list[End]
    hosts: dict[int, str]  # by rank
    arrays: Ends
    measured: list[tuple[int, int, Link]]  # with the numbers of its ends

    @cached_property
    def links(self) -> Links:
        return Links.of([(one, other, link.gb_s or 0) for one, other, link in self.measured])

    @cached_property
    def by_bandwidth(self) -> Diagnosis:
        return diagnose(self.arrays, self.links)

    @cached_property
    def sound_speed(self) -> float:
        """That of the fastest kind of link."""
        return float(self.by_bandwidth.usual.max())

    @cached_property
    def slow_parts(self) -> list[SlowPart]:
        """The parts that lack bandwidth, and then the others that are slow to answer."""
        timed = [(one, other, 1 / link.latency_us) for one, other, link in self.measured if link.latency_us]
        # The host sets much of a latency, so a few links are far quicker than most.
        search = against_the_median if len(self.hosts) > FEW_NODES else diagnose
        parts = search(self.arrays, Links.of(timed), 1 / LATENCY_FACTOR).parts if timed else []
        named = {end for part in self.by_bandwidth.parts for end in part.ends.tolist()}
        return self.by_bandwidth.parts + [
            replace(part, of_latency=True)
            for part in parts
            if part.measurements > 1 and part.kind != "group" and named.isdisjoint(part.ends.tolist())
        ]

    @cached_property
    def is_uneven(self) -> bool:
        """Whether some link was much slower in one round than in another, as when routes collide."""
        speeds = gathered(
            (frozenset((one, other)), link.gb_s) for one, other, link in self.measured if link.gb_s
        )
        return any(min(own) < MUCH_SLOWER * max(own) for own in speeds.values())

    @cached_property
    def best(self) -> list[float | None]:
        """For each end, its fastest link's speed. None if it has no link."""
        found = self.links.highest_at_ends(self.links.speed, len(self.ends))
        return [None if speed < 0 else speed for speed in found.tolist()]

    @cached_property
    def ends_of(self) -> dict[int, list[int]]:
        """By rank, the numbers of a node's ends."""
        return gathered((end.node, number) for number, end in enumerate(self.ends))

    @cached_property
    def strays_of(self) -> dict[int, list[int]]:
        """By rank, the slow links of a node that no part explains."""
        found = defaultdict(list)
        for link in self.by_bandwidth.strays.tolist():
            for node in {self.ends[side[link]].node for side in (self.links.first, self.links.second)}:
                found[node].append(link)
        return found

    def place_of(self, node: NodeRun) -> int:
        """The number that a node's ends have as their `node`. In loopback there is only one."""
        return node.rank if self.row.plan == "nodes" else 0

    def hosts_behind(self, part: SlowPart) -> list[str]:
        return [self.hosts[rank] for rank in sorted({self.ends[end].node for end in part.ends})]

    def failure_of(self, ends: Iterable[int]) -> str | None:
        """Why one of these ends' links failed."""
        wanted = set(ends)
        return next(
            (link.failure for *own, link in self.measured if link.failure and wanted & set(own)), None
        )


def has_links(row: Row) -> bool:
    """Whether a row measured links through adapters, or between nodes."""
    return bool(row.links) or (row.plan == "nodes" and any(case.members for case in row.cases))


def fabric_of(row: Row, nodes: Sequence[NodeRun], layout: Layout | None) -> MeasuredFabric:
    """`nodes` are those whose inventories the result has. In loopback that is the row's own node."""
    in_loopback = row.plan != "nodes"
    known = {0: nodes[0]} if in_loopback else {node.rank: node for node in nodes}
    ends = _ends(row, known)
    number = {(end.node, end.device): place for place, end in enumerate(ends)}
    measured = [
        (number[link.nodes[0], link.devices[0]], number[link.nodes[1], link.devices[1]], link)
        for link in row.links or _links_in_cases(row, ends)
    ]
    hosts = {
        end.node: (end.node in known and known[end.node].machine.hostname) or f"node {end.node}"
        for end in ends
    }
    ports = _numbered((end.node, end.ports or end.device) for end in ends)
    if in_loopback:
        each = np.arange(len(ends))
        return MeasuredFabric(row, ends, hosts, Ends(each, 0 * each, ports, 0 * each), measured)
    tiers = []
    if layout and not row.over_nvlink and hosts.keys() <= known.keys():
        attached = layout.by_host
        if all(host in attached for host in hosts.values()):
            leaves = [{one.switch for one in cables_of(end, attached[hosts[end.node]])} for end in ends]
            tiers = tiers_of(leaves, layout.cables)
    node, rail = (np.array([getattr(end, key) for end in ends], np.intp) for key in ("node", "rail"))
    return MeasuredFabric(row, ends, hosts, Ends(node, rail, ports, _kinds(ends, known), tiers), measured)


def cables_of(end: End, attached: Sequence[Attachment]) -> list[Attachment]:
    """Of a node's cables, those of an end's ports. All of them if it cannot be told which those are."""
    return [one for one in attached if one.port in end.ports] or list(attached)


def _ends(row: Row, known: dict[int, NodeRun]) -> list[End]:
    used = {(worker.node, worker.device): worker.network for worker in row.devices}
    places = {*used, *(end for link in row.links for end in zip(link.nodes, link.devices, strict=True))}
    order = gathered([*used, *sorted(places - used.keys())])
    ends = []
    for node, devices in sorted(order.items()):
        nearest = None
        for rail, device in enumerate(devices):
            network = used.get((node, device))
            ports = network and (network.used or (network.ports if len(network.ports) == 1 else []))
            if network and network.ports and not ports and node in known:  # an older run recorded no more
                usable = [port for port in _ports(known[node]) if port.name in network.ports]
                nearest = nearest or ports_by_gpu(known[node].machine, usable)
                ports = nearest[rail] if nearest and len(nearest) == len(devices) else []
            ends.append(End(node, device, rail, tuple(ports or ())))
    return ends


def _ports(node: NodeRun) -> list[Port]:
    return node.health[0].before.ports if node.health else []


def _links_in_cases(row: Row, ends: Sequence[End]) -> Iterator[Link]:
    """The links of a row that measures every pair in one job, and names their ends in its cases."""
    named = {f"node {end.node} device {end.rail}": end for end in ends}
    for case in row.cases:
        if len(own := [named[member] for member in case.members if member in named]) == 2 and case.perf > 0:
            nodes, devices = (own[0].node, own[1].node), (own[0].device, own[1].device)
            yield Link(round=0, nodes=nodes, devices=devices, gb_s=case.perf)


def _kinds(ends: Sequence[End], known: dict[int, NodeRun]) -> Ints:
    """Slower adapters have lower kinds. Where GPUs share adapters, each rail is a kind of its own."""
    top = {
        rank: max((port.rate_gbit_s or 0 for port in _ports(node) if port.active), default=0)
        for rank, node in known.items()
    }
    counts = Counter(top.values())
    usual = counts.most_common(1)[0][0]
    rate = {rank: own if counts[own] >= max(2, COMMON * len(top)) else usual for rank, own in top.items()}
    sharers = Counter((end.node, end.ports) for end in ends)
    told = [end for end in ends if end.node in known]  # a node's own result lacks its partners' ports
    has_its_own = 2 * sum(bool(end.ports) and sharers[end.node, end.ports] == 1 for end in told) > len(told)
    keys = [(rate.get(end.node, usual), 0 if has_its_own else end.rail) for end in ends]
    place = {key: number for number, key in enumerate(sorted(set(keys)))}
    return np.array([place[key] for key in keys], np.intp)


def _numbered(keys: Iterable[Hashable]) -> Ints:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)
