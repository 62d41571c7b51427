from contextlib import closing

import pytest
import torch
from lightning.fabric.accelerators import CUDAAccelerator
from torch import distributed, multiprocessing

from appliance.worker.failures import UnsoundError
from appliance.worker.loading import load
from appliance.worker.precision import Precision
from appliance.workload import Context
from benchmarks.vision import fabric
from tests.workloads import probes
from tests.workloads.rows import CATALOG, running

ROW = "lightning"


@pytest.fixture(autouse=True)
def in_a_slurm_job(monkeypatch):
    """One whose numbers have nothing to do with our ranks."""
    job = {"NTASKS": 8, "NTASKS_PER_NODE": 4, "NNODES": 2, "PROCID": 5, "LOCALID": 1, "NODEID": 1}
    for key, value in (job | {"JOB_NAME": "bench", "JOB_ID": 7}).items():
        monkeypatch.setenv(f"SLURM_{key}", str(value))


@pytest.mark.slow
def test_updates_that_overflow_are_seen(tmp_path, monkeypatch):
    with running(ROW, tmp_path, precision="fp32") as (ctx, steps):
        ctx.precision.scales_loss = True
        next(steps)
        scaler = ctx.watchers[-1]
        assert scaler.is_warm() and ctx.record.strategy == "single"
        scaler.begin()
        loss_of = fabric.loss_of
        monkeypatch.setattr(fabric, "loss_of", lambda *args: loss_of(*args) * 1e38)
        next(steps)
        with pytest.raises(UnsoundError, match="skipped every update"):
            scaler.end()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*CUDA is not available")
def test_full_size_forward_pass_keeps_to_the_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr(CUDAAccelerator, "is_available", staticmethod(lambda: True))
    monkeypatch.setattr(CUDAAccelerator, "parse_devices", staticmethod(lambda _: [0]))
    monkeypatch.setattr(torch.cuda.graphs, "is_current_stream_capturing", lambda: False)
    probes.prepare_full_size(monkeypatch, ROW)
    with (
        probes.fake_cuda(monkeypatch, ROW),
        running(ROW, tmp_path, size="full", device="cuda:0", batch_size=2) as (_, steps),
        probes.counting() as work,
    ):
        assert next(steps).loss.device.type == "cuda"
    assert set(work.forward) == {torch.float16}


def train_as_rank(rank, folder):
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    torch.manual_seed(rank)
    torch.set_num_threads(3)
    cpu, models = torch.device("cpu"), probes.collect_models(pytest.MonkeyPatch(), ROW)
    precision = Precision("fp32", cpu, scales_loss=True)
    ctx = Context(device=cpu, batch_size=4, precision=precision, scratch=folder, rank=rank, world_size=2)
    with closing(load(CATALOG.benchmark(ROW, "tiny"))(ctx)) as steps:
        first, early = next(steps).loss, models[0].fc.weight.clone()
        next(steps)
    assert ctx.record.strategy == "ddp" and torch.get_num_threads() == 3
    assert not torch.equal(models[0].fc.weight, early)
    torch.save((first, list(models[0].parameters())), folder / f"{rank}.pt")
    distributed.destroy_process_group()


@pytest.mark.nightly
def test_two_started_ranks_keep_the_same_weights_on_different_data(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)  # without it, Lightning picks a number of threads
    multiprocessing.spawn(train_as_rank, (tmp_path,), nprocs=2)
    (loss, weights), (other_loss, other_weights) = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    assert loss != other_loss
    assert all(map(torch.equal, weights, other_weights))
