"""Switches a workload between full load and rest, in step with every other worker of the machine."""

import time
from collections.abc import Callable, Iterator, Sequence

from appliance.worker.context import Step
from appliance.worker.device import Mark
from appliance.worker.pauses import Pauses


def rest_s(frequencies_hz: Sequence[int], now_s: float) -> float:
    """How long to rest from now. Each frequency lasts a second, and the second half of a period is rest."""
    second, fraction = divmod(now_s, 1)
    frequency_hz = frequencies_hz[int(second) % len(frequencies_hz)]
    phase = fraction * frequency_hz % 1
    return (1 - phase) / frequency_hz if phase >= 0.5 else 0


def pulsed(
    steps: Iterator[Step], frequencies_hz: Sequence[int], mark: Callable[[], Mark], pauses: Pauses
) -> Iterator[Step]:
    """Every process of a machine reads the same monotonic clock, so the workers need not talk."""
    previous = mark()
    for step in steps:
        queued = mark()
        previous.synchronize()  # one queued step keeps the device busy; more would run on into the rest
        previous = queued
        if seconds := rest_s(frequencies_hz, time.monotonic()):
            with pauses.pause():
                time.sleep(seconds)
        yield step
