"""The contract that workloads are written against.

A workload is a module with `run(config, ctx)`, a generator that builds its model and then yields one
`Step` after another for ever, and an optional `Config`. The harness does the timing.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from pydantic import BaseModel, ConfigDict

if TYPE_CHECKING:
    import torch

    from appliance.worker.precision import Precision


class Params(BaseModel):
    """Base of a workload's `Config`: frozen, and an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


@dataclass(slots=True)
class Step:
    """One unit of work. Count `items` from the tensors really processed, and leave `loss` on the device."""

    items: float
    loss: torch.Tensor | float | None = None


class WrongResultError(Exception):
    """The device computed a wrong answer. The result keeps this finding even if a later attempt passes."""


class Watcher(Protocol):
    """A helper, such as a trainer or a loader, that has a say in when timing starts and whether it holds."""

    def is_warm(self) -> bool:
        """Whether warm-up may end."""

    def begin(self) -> None:
        """The timed window opens. This must not wait for the device."""

    def end(self) -> None:
        """Timing is over. Raise to fail the row."""


@dataclass
class Record:
    """What really ran, noted by the shared helpers for the row."""

    parameters: int | None = None
    input_shapes: dict[str, list[int]] = field(default_factory=dict)
    strategy: str | None = None
    compiled: bool = False
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Context:
    """Where and how a workload runs. torch is seeded before `run` is called."""

    device: torch.device
    batch_size: int  # per device
    precision: Precision
    scratch: Path  # a folder that the workers of a run share, removed afterwards
    rank: int = 0
    world_size: int = 1
    cpus: int = 1  # this worker's share of the CPUs that the container really has
    compile: bool = False
    record: Record = field(default_factory=Record)
    watchers: list[Watcher] = field(default_factory=list)
    final_checks: list[Callable[[], None]] = field(default_factory=list)

    def note_inputs(self, **tensors: torch.Tensor) -> None:
        """Record the shapes fed to the model. The data helpers do this for what they make."""
        self.record.input_shapes.update({name: list(tensor.shape) for name, tensor in tensors.items()})

    def check_at_end(self, check: Callable[[], None]) -> None:
        """Have `check` called after the timed window. It raises `WrongResultError` to fail the row."""
        self.final_checks.append(check)
