"""A node's part of a run, as the rules read it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from appliance.catalog.model import fingerprint_of
from appliance.groups import gathered, group_by
from appliance.hardware.health import GpuHealth, Health, Port, Snapshot
from appliance.hardware.model import Device, Machine, Telemetry
from appliance.judge.comparability import gpus_in_words
from appliance.judge.fabric.measured import MeasuredFabric, fabric_of, has_links
from appliance.judge.switch_ports import manages_switches
from appliance.results.layout import Attachment
from appliance.results.model import DeviceResult, Result, Row, Settings, Software, UnfinishedSoak
from appliance.results.nodes import NodeRun, node_runs
from appliance.results.warnings import WarningCode
from appliance.version import __version__

BETWEEN_ROWS_S = 10.0  # at most
# What a rule may need.
EvidenceKind = Literal[
    "snapshot",  # the inventory and the health counters, which `bench check` has too
    "no-load",  # a snapshot with no run behind it, which only `bench check` has
    "load",  # a run's result: its rows, and their telemetry
    "samples",  # a run's raw samples, which only `qualify` and `watch` read
]


@dataclass
class RowEvidence:
    """One row: what its samples say, or what its summary says where they cannot be read."""

    row: Row
    discrepancies: list[str] = field(default_factory=list)  # where summary and samples part
    sustained_pct: dict[int, float] = field(default_factory=dict)
    fabric: MeasuredFabric | None = None  # once a rule has asked for it. The nodes of a run share it.

    @cached_property
    def defined_as(self) -> str:
        """The fingerprint of its definition, whatever fingerprint the row states."""
        return fingerprint_of(self.row.definition)

    @cached_property
    def workers_by_node(self) -> dict[int, list[DeviceResult]]:
        return group_by(self.row.devices, lambda worker: worker.node)

    @cached_property
    def has_wrong_link(self) -> bool:
        """Whether it is a row of links, and one of them gave a wrong result in some attempt."""
        workers = (worker for row in self.row.every_attempt if row.of_links for worker in row.devices)
        return any(worker.failure_kind == "wrong-result" for worker in workers)


@dataclass(frozen=True)
class Baseline:
    """What is kept of a known-good run, to hold others to it."""

    hardware: str
    slowest: dict[str, tuple[float, str]]  # by row: its slowest GPU's rate, and its work
    idle: tuple[str, ...] = ()  # the rows that it ran, and whose rates the host held down
    cpus: str = ""


@dataclass(frozen=True)
class NodeEvidence(NodeRun):
    """A node with all its rows, the jobs between nodes included."""

    run: Path = Path()
    evidence: dict[str, RowEvidence] = field(default_factory=dict)  # by row
    has: tuple[EvidenceKind, ...] = ("snapshot", "load")
    baseline: Baseline | None = None
    # By GPU, its PCIe generation and width under load, once a rule has asked for them.
    pcie_links: dict[int, tuple[int | None, int | None]] = field(default_factory=dict, init=False)

    @cached_property
    def rows(self) -> dict[str, Row]:
        return {name: one.row for name, one in self.evidence.items()}

    @cached_property
    def hardware(self) -> str:
        """Its GPUs in words, such as "8 x NVIDIA H200"."""
        if self.on_cpu and self.devices:
            return f"{len(self.devices)} x CPU worker"
        return gpus_in_words(self.devices) or "an unknown machine"

    @property
    def cpus(self) -> str:
        """The same for two hosts whose memory should be as fast."""
        return f"{self.machine.cpu.threads} threads of {self.machine.cpu.model}"

    @property
    def ports(self) -> list[Port] | None:
        """Its RDMA ports to a network, at the end of the run. None if they were not read."""
        last = self.health[-1].after if self.health else None
        return self.network_ports(last) if last else None

    @cached_property
    def ports_as_used(self) -> list[Port]:
        """Every port to a network that the run saw, as it was when last active, if it ever was."""
        last: dict[str, Port] = {}
        for snapshot in snapshots_in(self.health):
            for port in self.network_ports(snapshot):
                if port.active or not last.get(port.name, port).active:
                    last[port.name] = port
        return list(last.values())

    def network_ports(self, snapshot: Snapshot) -> list[Port]:
        """A snapshot's ports, but for those that manage the board's own NVSwitches."""
        return [port for port in snapshot.ports if not manages_switches(port, self.machine)]

    @property
    def jobs_between_nodes(self) -> list[Row]:
        """Those that gave a rate, and in which it took part."""
        return [row for row in self.rows.values() if row.plan == "nodes" and row.perf and self.took_part(row)]

    def took_part(self, row: Row) -> bool:
        return not row.has_finding(WarningCode.NODES_MISSING) or bool(self.workers(row))

    @cached_property
    def fabrics(self) -> list[MeasuredFabric]:
        """Of each row that measured links through adapters, or between nodes."""
        measured = [e for e in self.evidence.values() if e.fabric or (e.row.perf and has_links(e.row))]
        for one in (one for one in measured if not one.fabric):
            nodes = node_runs(self.result) if one.row.plan == "nodes" else [self]
            one.fabric = fabric_of(one.row, nodes, self.result.layout)
        return [one.fabric for one in measured if one.fabric]

    @property
    def attachments(self) -> list[Attachment]:
        """Its cables, if the layout is known."""
        layout = self.result.layout
        return layout.by_host.get(self.machine.hostname or "", []) if layout else []

    def workers(self, row: Row, device: Device | None = None) -> list[DeviceResult]:
        """The workers of a row that ran on this node, or on one device of it."""
        own = row.devices
        if row.plan == "nodes":  # it may have the workers of thousands of nodes
            evidence = self.evidence[row.name] if self.rows.get(row.name) is row else RowEvidence(row)
            own = evidence.workers_by_node[self.rank]
        return [worker for worker in own if device is None or worker.device == device.index]

    @cached_property
    def pulsed_rows(self) -> set[str]:
        """The names of the rows whose load came and went, finished or not."""
        planned = self.result.settings.benchmarks
        return {one.name for one in planned if one.definition and one.definition.get("pulse_hz")}

    def attempts(self) -> Iterator[Row]:
        return (attempt for row in self.rows.values() for attempt in row.every_attempt)

    @cached_property
    def workers_by_attempt(self) -> list[tuple[Row | UnfinishedSoak, list[DeviceResult]]]:
        """Each attempt at a row, with this node's workers. Soaks that were cut short are among them."""
        finished = ((row, self.workers(row)) for row in self.attempts())
        return [*finished, *((soak, soak.devices) for soak in self.unfinished_soaks)]

    def windows(self, gpu: Device) -> list[tuple[str, Telemetry]]:
        """For each attempt at a row: its name, and the GPU's telemetry in its timed window."""
        return self._windows[gpu.index]

    @cached_property
    def _windows(self) -> dict[int, list[tuple[str, Telemetry]]]:
        each = ((row.name, worker) for row, workers in self.workers_by_attempt for worker in workers)
        return gathered((one.device, (name, one.telemetry)) for name, one in each if one.telemetry)

    def snapshots(self, gpu: Device) -> list[tuple[GpuHealth, GpuHealth]]:
        """For each segment: the GPU before, and the GPU after."""
        return [(gpu_in(one.before, gpu.index), gpu_in(one.after, gpu.index)) for one in self.health]

    @cached_property
    def watched_s(self) -> float:
        """The time between the snapshots, in all segments together."""
        return sum(map(self._length_s, self.health))

    def _length_s(self, segment: Health) -> float:
        """A segment's length. A wall clock can step, so where it is the only clock, the rows bound it."""
        start, end = segment.before, segment.after or segment.before
        if start.monotonic_s is not None and end.monotonic_s is not None:
            return end.monotonic_s - start.monotonic_s
        wall_s = end.time.timestamp() - start.time.timestamp()
        return wall_s if 0 <= wall_s < self._longest_s else self._longest_s

    @cached_property
    def _longest_s(self) -> float:
        def length_s(row: Row) -> float:
            return row.wall_s or max(
                ((w.warmup_s or 0) + (w.measured_s or 0) for w in row.devices), default=0
            )

        return sum(length_s(row) + BETWEEN_ROWS_S for row in self.attempts())


def snapshots_in(health: Sequence[Health]) -> list[Snapshot]:
    """Those of all the segments, oldest first."""
    return [one for segment in health for one in (segment.before, segment.after) if one]


def gpu_in(snapshot: Snapshot | None, index: int) -> GpuHealth:
    """A GPU's state in a snapshot. All of it is unknown if the snapshot lacks that GPU."""
    found = next((one for one in (snapshot.gpus if snapshot else ()) if one.device == index), None)
    return found or GpuHealth(device=index)


def stated_nodes(result: Result) -> list[NodeEvidence]:
    """The nodes of a result, with each row as the result states it. No samples are read."""
    return nodes_of(result, Path(result.name), RowEvidence)


def bare_result(machine: Machine, **parts: Any) -> Result:
    """A result that has only a machine and the given `parts`, for judging those outside a run."""
    kind = machine.gpus[0].kind if machine.gpus else None
    settings = Settings(device=kind, devices=[gpu.index for gpu in machine.gpus], size="full", benchmarks=[])
    software = Software(bench=__version__)
    result = Result(
        name="", status="complete", started=None, settings=settings, machine=Machine(), software=software
    )
    return result.model_copy(update=parts | {"machine": machine})  # validation would take it for a stored one


def nodes_of(result: Result, run: Path, examine: Callable[[Row], RowEvidence]) -> list[NodeEvidence]:
    nodes: list[NodeEvidence] = []
    for node in node_runs(result):
        rows = {row.name: examine(row) for row in node.stored_rows}
        rows |= {row.name: nodes[0].evidence[row.name] for row in node.shared_rows}
        nodes.append(NodeEvidence(result, node.rank, node.stored, run, rows))
    return nodes
