"""With random weights and data, a run must neither overflow nor make the host wait for the device."""

import math

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.stress.tally import Tally
from tests.workloads.rows import rows, running, tagged

aten = torch.ops.aten
STEPS = 40


class HostReads(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.overloadpacket in (aten._local_scalar_dense, aten.nonzero, aten.equal, aten.masked_select):
            self.found.append(func)
        return func(*args, **(kwargs or {}))


@pytest.mark.slow
@rows("host-reads", lambda entry: entry.parameters)
def test_a_step_reads_no_value_on_the_host(name, tmp_path, monkeypatch):
    """On real tensors, since libraries leave out their checks when they see `meta` or fake ones."""
    # Tally.glance reads a copy kept on the host, so it never waits. On a CPU this test cannot tell that.
    monkeypatch.setattr(Tally, "glance", lambda _: None)
    with running(name, tmp_path, precision="fp32") as (_, steps):
        next(steps)
        with HostReads() as reads:
            next(steps)
    assert reads.found == []


@pytest.mark.slow
@rows(where=tagged("dinov2"))
def test_fp16_loss_stays_finite_and_updates_are_not_skipped(name, tmp_path):
    with running(name, tmp_path) as (ctx, steps):
        while not (next(steps) and all(watcher.is_warm() for watcher in ctx.watchers)):
            pass
        scaler = ctx.watchers[-1]
        scaler.begin()
        assert all(math.isfinite(next(steps).loss) for _ in range(STEPS))
        scaler.end()
    assert ctx.record.findings == []
