"""The qualify suite on a real GPU. `make gpu-check` runs these."""

import json

import pytest
import torch

from appliance.worker.device import probe
from appliance.workload import WrongResultError
from benchmarks.stress import memory
from tests.qualify.sabotage import flip, spoilt
from tests.support.cli import bench
from tests.workloads.rows import running

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")]

ROWS = [
    "fp8",
    "fp64",
    "memory-bandwidth",
    "host-to-device",
    "device-to-host",
    "launch-latency",
    "burn",
    "memory-test",
]


@pytest.fixture(autouse=True)
def memory_is_given_back():
    yield
    torch.cuda.empty_cache()


@pytest.mark.parametrize("name", ROWS)
def test_full_size_is_right_and_never_makes_the_host_wait(name, tmp_path):
    if name == "fp8" and not probe("cuda").fp8:
        pytest.skip("this GPU has no fp8")
    with running(name, tmp_path, size="full", device="cuda:0") as (ctx, steps):
        next(steps)
        torch.cuda.set_sync_debug_mode("error")
        try:
            assert next(steps).items > 0
        finally:
            torch.cuda.set_sync_debug_mode("default")
        for check in ctx.final_checks:
            check()


@pytest.mark.parametrize(
    ("name", "owner", "function"), [("burn", torch, "mm"), ("memory-test", memory, "write")]
)
def test_one_flipped_bit_is_found(name, owner, function, tmp_path, monkeypatch):
    monkeypatch.setattr(owner, function, spoilt(getattr(owner, function), 4, flip))
    with running(name, tmp_path, device="cuda:0") as (ctx, steps), pytest.raises(WrongResultError):
        next(steps)
        ctx.final_checks[0]()


def test_a_short_qualification_reads_the_health_and_finds_no_fault(tmp_path):
    done = bench(
        tmp_path, "qualify", "--run-name", "run", "--duration", 2, "--exclude", "resnet50,bert-*", "--json"
    )
    checks = json.loads(done.out)["checks"]
    # This process holds memory on the card too.
    assert [c for c in checks if c["status"] == "FAIL" and c["name"] != "other-process"] == []
    assert not [c for c in checks if c["name"] == "above-peak"]
    assert done.result["health"][0]["after"]["gpus"][0]["memory_used_mib"] is not None
