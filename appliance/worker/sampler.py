"""Runs steps and times them on the device's own clock, without making the host wait for each."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch

from appliance.results.trace import Phase, Sample
from appliance.worker.context import Step
from appliance.worker.device import Mark
from appliance.worker.failures import NotFiniteError, UnsoundError
from appliance.worker.observations import Observations
from appliance.worker.pacer import Order
from appliance.worker.pauses import Pauses, Span, length_s

# The host may be this many samples ahead: enough to keep the device busy while the host records one.
IN_FLIGHT = 1


@dataclass(frozen=True)
class _Queued:
    order: Order
    items: float
    losses: torch.Tensor | None  # on the host, and valid once `end` has passed
    end: Mark
    pauses: list[Span]


class Sampler:
    """Each sample runs from the end of the one before, so waiting for data counts."""

    def __init__(
        self,
        steps: Iterator[Step],
        mark: Callable[[], Mark],
        pauses: Pauses | None = None,
        observations: Observations | None = None,
    ) -> None:
        self.untimed_s: dict[Phase, float] = defaultdict(float)
        self._steps = steps
        self._mark = mark
        self._pauses = pauses
        self._observations = observations
        self._queue: deque[_Queued] = deque()
        self._done = 0
        self._last = mark()
        self.started_s = time.monotonic()

    def run(self, order: Order) -> list[Sample]:
        """Queue one sample's steps, and return the samples that the device has finished."""
        items, losses = _take(
            self._steps, order.steps, self._observations if order.phase == "measure" else None
        )
        pauses = self._pauses.take() if self._pauses else []
        self._queue.append(_Queued(order, items, _to_host(losses), self._mark(), pauses))
        return self._collect(IN_FLIGHT)

    def drain(self) -> list[Sample]:
        return self._collect(0)

    def _collect(self, leave: int) -> list[Sample]:
        samples = []
        while self._queue and (len(self._queue) > leave or self._queue[0].end.query()):
            queued = self._queue.popleft()
            queued.end.synchronize()
            paused_s = length_s(queued.pauses)
            seconds = self._last.elapsed_time(queued.end) / 1000 - paused_s
            self.untimed_s[queued.order.phase] += paused_s
            self._last = queued.end
            samples.append(
                Sample(*queued.order, queued.items, seconds, _last_loss(queued.losses, self._done))
            )
            self._done += queued.order.steps
        return samples


class PassSampler:
    """Times each step alone, on the host's clock, until `settle` says that it has ended everywhere."""

    def __init__(
        self,
        steps: Iterator[Step],
        settle: Callable[[], None],
        pauses: Pauses | None = None,
        observations: Observations | None = None,
    ) -> None:
        self.untimed_s: dict[Phase, float] = defaultdict(float)
        self._steps = steps
        self._settle = settle
        self._pauses = pauses
        self._observations = observations
        self._done = 0
        self.started_s = time.monotonic()

    def run(self, order: Order) -> list[Sample]:
        items, losses, passes_s = 0.0, [], []
        self._settle()  # so that no rank's book-keeping falls into another's first pass
        for _ in range(order.steps):
            start_s = time.perf_counter()
            done, loss = _take(self._steps, 1, self._observations if order.phase == "measure" else None)
            self._settle()
            whole_s = time.perf_counter() - start_s
            paused_s = length_s(self._pauses.take()) if self._pauses else 0.0
            passes_s.append(whole_s - paused_s)
            self.untimed_s[order.phase] += paused_s
            items += done
            losses += loss
        on_host = _to_host(losses)
        self._settle()
        last = _last_loss(on_host, self._done)
        self._done += order.steps
        return [Sample(*order, items, sum(passes_s), last, tuple(passes_s))]

    def drain(self) -> list[Sample]:
        return []


def _take(
    steps: Iterator[Step], count: int, observations: Observations | None
) -> tuple[float, list[torch.Tensor | float]]:
    """The items and the losses of the next steps."""
    items, losses = 0.0, []
    for _ in range(count):
        step = next(steps, None)
        if not isinstance(step, Step):
            raise UnsoundError(
                "the workload ended before its samples were complete; `run` must yield Steps for ever"
                if step is None
                else f"the workload yielded a {type(step).__name__}, not a Step"
            )
        items += step.items
        if step.observations and observations:
            observations.add(step.observations)
        if (loss := step.loss) is not None:
            losses.append(loss.detach() if isinstance(loss, torch.Tensor) else loss)
    if isinstance(items, torch.Tensor) or not 0 <= items < math.inf:
        raise UnsoundError(f"a Step's items must be a plain number, 0 or more, not {items!r}")
    return float(items), losses


def _last_loss(on_host: torch.Tensor | None, steps_before: int) -> float | None:
    if on_host is None:
        return None
    losses = on_host.tolist()
    if not all(map(math.isfinite, losses)):
        place, bad = next((i, loss) for i, loss in enumerate(losses, 1) if not math.isfinite(loss))
        shown = "NaN" if math.isnan(bad) else bad
        raise NotFiniteError(f"the loss was {shown}, which is not finite, at step {steps_before + place}")
    return float(losses[-1])


def _to_host(losses: list[torch.Tensor | float]) -> torch.Tensor | None:
    """Start one copy for all of a sample's losses; it lands in pinned memory, before the mark."""
    if not losses:
        return None
    if not any(isinstance(loss, torch.Tensor) for loss in losses):
        return torch.tensor(losses, dtype=torch.float64, device="cpu")
    stacked = torch.stack([torch.as_tensor(loss) for loss in losses])
    if stacked.dim() > 1:
        stacked = stacked.flatten(1).mean(1)
    return stacked.to("cpu", non_blocking=True)
