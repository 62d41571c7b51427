"""A real burn on a clock that jumps at every step. A file carries the jumps to the supervisor."""

import time
from importlib import import_module
from time import sleep

import numpy as np

from appliance.workload import Params


class Config(Params):
    module: str
    params: dict
    clock: str
    step_s: float


class FastClock:
    """Making one puts this process's clocks ahead, by as much as all workers have jumped."""

    def __init__(self, path):
        self._shared = np.memmap(path, float, shape=2)  # how far ahead it is, and how far it may go
        monotonic, perf_counter = time.monotonic, time.perf_counter
        time.monotonic = lambda: monotonic() + self.ahead_s
        time.perf_counter = lambda: perf_counter() + self.ahead_s

    @property
    def ahead_s(self):
        return float(self._shared[0])

    def allow(self, seconds):
        """The supervisor's word, so that the clock does not run away from it on a busy machine."""
        self._shared[1] = self.ahead_s + seconds

    def jump(self, seconds):
        while self._shared[0] >= self._shared[1]:
            sleep(0.001)
        self._shared[0] += seconds


def steps(config, ctx, clock):
    burn = import_module(config.module)
    for step in burn.run(burn.Config(**config.params), ctx):
        clock.jump(config.step_s)
        yield step


def run(config, ctx):
    """No generator, so that the clock is set before the sampler first reads it."""
    clock = FastClock(config.clock)
    time.sleep = clock.jump
    return steps(config, ctx, clock)
