"""Drives the real warm-up and stop rules with given step times."""

import itertools

from appliance.catalog.model import Timing
from appliance.results.trace import Sample
from appliance.worker.pacer import Pacer


def replay(step_times, duration_s=None, helpers_warm=lambda: True, go_after=0, stop_after=0):
    """The pacer, and its samples by phase. The supervisor's two words come so many samples late."""
    pacer, times = Pacer(Timing(), duration_s, helpers_warm), iter(step_times)
    phases, order = {"warmup": [], "measure": [], "hold": []}, pacer.order
    while order:
        taken = list(itertools.islice(times, order.steps))
        if len(taken) < order.steps:  # a recorded trace has run out
            break
        sample = Sample(*order, order.steps, sum(taken))
        phases[order.phase].append(sample)
        pacer.observe([sample])
        go_after, stop_after = go_after - pacer.warm, stop_after - pacer.enough
        order = pacer.next(go=go_after < 0, stop=stop_after < 0)
    return pacer, phases
