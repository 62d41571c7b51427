"""What the rules on reruns and on fleets read: all that is kept of each judged node."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from appliance.hardware.model import Device
from appliance.judge.claim_evidence import ClaimEvidence
from appliance.judge.identity import Sighting
from appliance.judge.model import Check, Component, Fault, LinkMap, PowerReached
from appliance.judge.rules.digests import GpuAnswer
from appliance.judge.rules.pace import Exemption
from appliance.judge.rules.registry import Cause
from appliance.judge.spec.model import Spec
from appliance.results.layout import Attachment
from appliance.results.search import UnreadRun
from appliance.words import encodable


class Point(NamedTuple):
    """A rate to set against the fleet's: one GPU's, or the node's."""

    row: str
    unit: str
    group: tuple[str, str]  # the hardware, and the work
    gpu: Device | None
    perf: float
    high: float  # the top of its interval
    on_host: bool  # the host set its pace
    component: Component | None  # if the row uses no GPU
    cause: Cause | None = None
    exemption: Exemption | None = None  # if the GPU waited for the host


class PeerLinks(NamedTuple):
    checks: list[Check]
    attachments: list[Attachment]


class Span(NamedTuple):
    """How much of a network one row measured."""

    hosts: frozenset[str]
    has_layout: bool
    slowest_kind: float  # the usual speed of the slowest kind of link


class JudgedNetwork(NamedTuple):
    checks: list[Check]  # of the switches
    maps: list[LinkMap]
    peers: dict[tuple[str, str | None], PeerLinks]  # by the name of a node's own run, and its host's
    spans: dict[str, Span]  # by row


@dataclass(kw_only=True)
class JudgedNode(Sighting):
    run: Path
    run_name: str
    rank: int
    run_nodes: int
    complete: bool
    devices: Sequence[Device]  # its GPUs, or the CPU workers that stand in for them
    started: datetime | None
    hardware: str
    on_bus: dict[str, str]  # by address, the PCI ids of all GPUs, whether or not the run had them
    trial: bool
    row_names: list[str]
    stated_rates: list[float]  # of its own rows, as the result has them
    checks: list[Check]
    passed: frozenset[str]  # the rules that have a PASS or a NOTE
    unchecked: frozenset[tuple[str, int]]  # each rule that could not be applied to a GPU, with its index
    fatal_burns: list[str]  # those in which it was killed, unless it is still running
    points: list[Point]
    joined_others: bool  # in a job between nodes
    claim_evidence: ClaimEvidence
    power: list[PowerReached]
    answers: list[GpuAnswer]
    network: JudgedNetwork | None = None  # if its result has all the links of a run
    has_only_own_links: bool = False  # node 0's result, which has all of them, was not given
    # These are set once the machines have been told apart.
    machine: Hashable = None  # equal for the runs of one machine
    host: str = ""  # its machine's name, which no other has
    runs: int = 1  # of its machine

    def with_retest(self, retest: "JudgedNode") -> "JudgedNode":
        """The node as the fleet's rules see it after a short run, whose figures replace the earlier ones."""
        own = {gpu.pci_address or gpu.index: gpu for gpu in self.devices}  # a container renumbers its GPUs
        new = [
            one._replace(gpu=one.gpu and own.get(one.gpu.pci_address or one.gpu.index, one.gpu))
            for one in retest.points
            if not retest.trial and (one.gpu or len(retest.devices) == len(self.devices))
        ]
        points = {(one.row, one.group, one.gpu): one for one in (*self.points, *new)}
        joined_others = self.joined_others or retest.joined_others
        network = self.network or retest.network
        if retest.network and retest.run_nodes >= self.run_nodes:
            network = retest.network
        return replace(self, points=list(points.values()), joined_others=joined_others, network=network)


class JudgedFleet(NamedTuple):
    nodes: dict[str, JudgedNode]  # by their names in the verdict
    spec: Spec
    alone: bool = False  # a node judges itself
    new_run: bool = False  # it has just been made, and may be on a part of the order
    unread: Sequence[UnreadRun] = ()
    doubles: Sequence[tuple[Path, Path]] = ()  # the two folders of each standing run that was given twice
    replaced_serials: Mapping[str, str] = {}  # by a card's serial, that of the card whose place it took
    # The history sets these, once it has applied the fleet's rules.
    checks: list[Check] | None = None
    faults: Sequence[Fault] = ()
    # For a node's name and a check that comes from another run: that run, and the check as it had it.
    origins: Mapping[tuple[str | None, Check], tuple[JudgedNode, Check]] = {}

    @property
    def networks(self) -> list[JudgedNetwork]:
        """Of each run over several nodes. Another node's folder may repeat node 0's links, with no layout."""
        found = [(node.rank, node.network) for node in self.nodes.values() if node.network]
        return [one for rank, one in found if rank == 0] or [one for _, one in found[:1]]


def machine_key(node: JudgedNode, host: str) -> Hashable:
    """A key for the runs that may stand for each other. Without GPUs, a trial's ranks may share a host."""
    if node.uuids:
        return (host,)
    return host if node.hostname or node.board.uuid else (node.run_name, node.started), node.rank


def named(nodes: Sequence[JudgedNode]) -> dict[str, JudgedNode]:
    """The nodes by their names in the verdict: their hosts', where that tells them apart."""
    hosts = Counter(node.hostname for node in nodes)
    names = [
        node.hostname
        if node.hostname and hosts[node.hostname] == 1
        else encodable(node.run) + f" node {node.rank}" * (node.run_nodes > 1)
        for node in nodes
    ]
    counts = Counter(names)
    unique = (name + f" ({place})" * (counts[name] > 1) for place, name in enumerate(names, 1))
    return dict(zip(unique, nodes, strict=True))
