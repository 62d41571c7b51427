"""One GPU's evidence, as the functions that judge it get it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from appliance.hardware.health import GpuHealth
from appliance.hardware.model import Device, Telemetry
from appliance.judge.evidence import NodeEvidence
from appliance.judge.kinds import is_fully_monitored
from appliance.judge.model import Action, Status, Value
from appliance.judge.rules.registry import Ruling
from appliance.judge.rules.remedies import REACH_THE_DRIVER
from appliance.judge.spec.model import GpuTerms, Spec

UNREAD = "the driver does not tell"
FIRST_RELEASE = "0.1.0"


@dataclass(frozen=True, eq=False)
class GpuReadings:
    """One GPU's counters and telemetry over all the segments of a run."""

    node: NodeEvidence
    gpu: Device
    order: GpuTerms
    snapshots: list[tuple[GpuHealth, GpuHealth, float]]  # for each segment: before, after, and its seconds
    windows: Sequence[tuple[str, Telemetry]]  # each row's name, and the telemetry of its timed window
    same_model: list["GpuReadings"]  # in this node, itself included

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
        """A counter's rise within the segments, as a reboot clears most. None if the last has no answer."""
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
        status: Status,
        message: str,
        next_step: str | None = None,
        *figures: Value,
        action: Action | None = None,
    ) -> Ruling:
        """A ruling on this GPU. `figures` are the measured value and the limit."""
        measured, limit = (*figures, None, None)[:2]
        return Ruling(status, message, next_step, on=self.gpu, measured=measured, limit=limit, action=action)

    def unread(self, what: str, *, expected: bool = True) -> Ruling:
        """The ruling on missing evidence. It is INCONCLUSIVE if such a card always has it."""
        if expected and is_fully_monitored(self.gpu):
            return self.says("INCONCLUSIVE", f"{what} could not be read", REACH_THE_DRIVER)
        return self.says("NOT_CHECKED", UNREAD)

    def untold(self) -> Ruling:
        """The ruling on missing evidence that only some drivers have, or that a release did not collect."""
        older = self.node.software.bench == FIRST_RELEASE
        return self.says("NOT_CHECKED", f"release {FIRST_RELEASE} did not collect it" if older else UNREAD)


def keyed(field: str, key: str) -> Callable[[GpuHealth], float | None]:
    return lambda snapshot: getattr(snapshot, field).get(key)


def gpu_readings(node: NodeEvidence, spec: Spec) -> list[GpuReadings]:
    found, by_model = [], defaultdict[str | None, list[GpuReadings]](list)
    for gpu in node.devices:
        found.append(
            GpuReadings(node, gpu, spec.gpus, node.snapshots(gpu), node.windows(gpu), by_model[gpu.model])
        )
        by_model[gpu.model].append(found[-1])
    return found
