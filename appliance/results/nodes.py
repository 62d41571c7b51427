"""The nodes of a run. `node_runs` is the one way to walk them."""

from dataclasses import dataclass
from functools import cached_property

from appliance.hardware.health import Health
from appliance.hardware.model import Device, Machine
from appliance.results.model import Node, Result, Row, Software, UnfinishedSoak


@dataclass(frozen=True)
class NodeRun:
    """One node's part of a run."""

    result: Result  # of the folder that holds it, which may be node 0's
    rank: int
    stored: Result | Node  # the part of the result that is about this node

    @property
    def wrote_result(self) -> bool:
        """False for another node's part in node 0's result."""
        return self.stored is self.result

    @property
    def status(self) -> str:
        return self.stored.status

    @property
    def machine(self) -> Machine:
        return self.stored.machine

    @property
    def software(self) -> Software:
        return self.stored.software

    @property
    def health(self) -> list[Health]:
        """One entry for each segment of the run. Each `--resume` starts a segment."""
        return self.stored.health

    @property
    def stored_rows(self) -> list[Row]:
        """The rows that are stored under this node. Jobs between nodes are under the one that wrote them."""
        return self.stored.rows

    @property
    def shared_rows(self) -> list[Row]:
        """The jobs between nodes that it took part in, and that are stored under another node."""
        return [] if self.wrote_result else [row for row in self.result.rows if row.plan == "nodes"]

    @property
    def unfinished_soaks(self) -> list[UnfinishedSoak]:
        """The soaks that were cut short. Only a node's own result has them."""
        return self.result.unfinished_soaks if self.wrote_result else []

    @property
    def on_cpu(self) -> bool:
        return self.result.settings.device == "cpu"

    @cached_property
    def devices(self) -> list[Device]:
        """Its GPUs, or the CPU workers that stand in for them."""
        if self.on_cpu:
            return [Device(kind="cpu", index=index) for index in self.result.settings.devices]
        return self.machine.gpus

    def device(self, index: int) -> Device:
        """The device with this index. One that the inventory lacks has only its kind and index."""
        for device in self.devices:
            if device.index == index:
                return device
        return Device(kind=self.result.settings.device or "cuda", index=index)


def node_runs(result: Result) -> list[NodeRun]:
    """The node that wrote the result and then, in node 0's result, all the others."""
    rank = result.settings.node_rank
    others = (NodeRun(result, node.rank, node) for node in result.nodes if node.rank != rank)
    return [NodeRun(result, rank, result), *others]
