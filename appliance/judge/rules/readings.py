"""One GPU's evidence, as the functions that judge it get it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from appliance.hardware.health import GpuHealth
from appliance.hardware.model import Device, Telemetry
from appliance.judge.evidence import NodeEvidence
from appliance.judge.kinds import is_fully_monitored
from appliance.judge.model import Action, Status, Value
from appliance.judge.rules.registry import Ruling
from appliance.judge.rules.remedies import REACH_THE_DRIVER
from appliance.judge.spec.model import GpuTerms

UNREAD = "the driver does not tell"
FIRST_RELEASE = "0.1.0"


@dataclass(frozen=True, eq=False)
class GpuReadings:
    """One GPU's counters and telemetry over all the segments of a run."""

    node: NodeEvidence
    gpu: Device
    order: GpuTerms

    @cached_property
    def snapshots(self) -> list[tuple[GpuHealth, GpuHealth]]:
        return self.node.snapshots(self.gpu)

    @property
    def windows(self) -> list[tuple[str, Telemetry]]:
        return self.node.windows(self.gpu)

    @cached_property
    def same_model(self) -> list["GpuReadings"]:
        """The node's GPUs of its model, itself included."""
        return [replace(self, gpu=gpu) for gpu in self.node.devices if gpu.model == self.gpu.model]

    def seen(self, field: str) -> list[Any]:
        """Every known value of a field of GpuHealth, oldest first."""
        values = (getattr(state, field) for pair in self.snapshots for state in pair)
        return [value for value in values if value is not None]

    def last(self, field: str) -> Any:
        return getattr(self.snapshots[-1][1], field) if self.snapshots else None

    def rise(self, field: str, key: str | None = None) -> float | None:
        """A counter's rise within the segments, as a reboot clears most. None if the last has no answer."""
        pairs = [(_count(before, field, key), _count(after, field, key)) for before, after in self.snapshots]
        total = sum(max(0, b - a) for a, b in pairs if a is not None and b is not None)
        return total if total or (pairs and None not in pairs[-1]) else None

    def highest(self, field: str, key: str | None = None) -> float:
        return max(
            (_count(snapshot, field, key) or 0 for pair in self.snapshots for snapshot in pair), default=0
        )

    def says(
        self,
        status: Status,
        message: str,
        next_step: str | None = None,
        measured: Value = None,
        limit: Value = None,
        action: Action | None = None,
    ) -> Ruling:
        """A ruling on this GPU."""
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


def _count(state: GpuHealth, field: str, key: str | None) -> Any:
    """A counter's value. `key` picks it from a field that holds several."""
    return getattr(state, field).get(key) if key else getattr(state, field)
