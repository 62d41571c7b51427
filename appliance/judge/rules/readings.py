"""One GPU's evidence, as the functions that judge it get it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from appliance.hardware.health import GpuHealth
from appliance.hardware.model import BusGpu, Device, Telemetry
from appliance.judge.evidence import NodeEvidence
from appliance.judge.kinds import is_fully_monitored
from appliance.judge.model import Check, Status, Value, check
from appliance.judge.rules.table import Action
from appliance.judge.spec.model import GpuTerms, Spec

ANY_GPU = GpuTerms()
UNREAD = "the driver does not tell"
REACH_THE_DRIVER = "Let the run reach the driver, and run again."
FIRST_RELEASE = "0.1.0"


@dataclass(frozen=True)
class GpuReadings:
    """One GPU over all the segments of a run."""

    gpu: Device
    snapshots: list[tuple[GpuHealth, GpuHealth, float]]
    order: GpuTerms = ANY_GPU
    windows: Sequence[tuple[str, Telemetry]] = ()  # each row's name, and the telemetry of its timed window
    same_model: Sequence["GpuReadings"] = ()  # in this node, itself included
    release: str | None = None  # that made the run
    bus: Sequence[BusGpu] = ()  # the machine's

    def seen(self, field: str) -> list[Any]:
        return [
            value
            for pair in self.snapshots
            for snapshot in pair[:2]
            if (value := getattr(snapshot, field)) is not None
        ]

    def last(self, field: str) -> Any:
        return getattr(self.snapshots[-1][1], field) if self.snapshots else None

    def rise(self, count: Callable[[GpuHealth], float | None]) -> float | None:
        """Within segments, since a reboot clears most counters. None if the last has no answer."""
        pairs = [(count(before), count(after)) for before, after, _ in self.snapshots]
        total = sum(max(0, b - a) for a, b in pairs if a is not None and b is not None)
        return total if total or (pairs and None not in pairs[-1]) else None

    def highest(self, count: Callable[[GpuHealth], float | None]) -> float:
        return max((count(snapshot) or 0 for pair in self.snapshots for snapshot in pair[:2]), default=0)

    @property
    def seconds(self) -> float:
        return sum(seconds for _, _, seconds in self.snapshots)

    def says(
        self,
        name: str,
        status: Status,
        message: str,
        next_step: str | None = None,
        *figures: Value,
        action: Action | None = None,
    ) -> Check:
        """`figures` are the measured value and the limit."""
        measured, limit = (*figures, None, None)[:2]
        return check(
            name, status, message, next_step, on=self.gpu, measured=measured, limit=limit, action=action
        )

    def unread(self, name: str, what: str, *, expected: bool = True) -> Check:
        """RowEvidence that such a card always has must not be missing."""
        if expected and is_fully_monitored(self.gpu):
            return self.says(name, "INCONCLUSIVE", f"{what} could not be read", REACH_THE_DRIVER)
        return self.says(name, "NOT_CHECKED", UNREAD)

    def untold(self, name: str) -> Check:
        """For evidence that only some drivers have, and that the first release did not collect."""
        older = self.release == FIRST_RELEASE
        return self.says(
            name, "NOT_CHECKED", f"release {self.release} did not collect it" if older else UNREAD
        )


def keyed(field: str, key: str) -> Callable[[GpuHealth], float | None]:
    return lambda snapshot: getattr(snapshot, field).get(key)


GpuCheck = Callable[[GpuReadings], Check | None]


class GpuChecks:
    """Functions that each judge one GPU. They run in the order in which they were added."""

    def __init__(self) -> None:
        self._functions: list[GpuCheck] = []

    def add(self, function: GpuCheck) -> GpuCheck:
        self._functions.append(function)
        return function

    def run(self, node: NodeEvidence, spec: Spec) -> Iterator[Check]:
        for one in gpu_readings(node, spec):
            yield from filter(None, (function(one) for function in self._functions))


def gpu_readings(node: NodeEvidence, spec: Spec) -> list[GpuReadings]:
    everyone = [
        GpuReadings(
            gpu,
            node.snapshots(gpu),
            spec.gpus,
            node.windows(gpu),
            release=node.result.software.bench,
            bus=node.machine.bus_gpus or (),
        )
        for gpu in node.devices
    ]
    return [
        replace(one, same_model=[other for other in everyone if other.gpu.model == one.gpu.model])
        for one in everyone
    ]
