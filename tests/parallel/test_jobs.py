"""One job over a node's devices, through the real command line."""

import psutil
import pytest

from appliance.judge.recomputed import read_nodes
from appliance.results.trace import Traces
from tests.support.cli import run, start_run, wait_until, write_config

pytestmark = pytest.mark.slow
CAUSES = {
    "raise": "RuntimeError: the [bold]kernel[/bold] broke",
    "segfault": "the worker had a segmentation fault",
    "killed": "the worker was killed by SIGKILL",
    "quit": "the worker exited with code 0",
    "last-words": "the worker exited with code 1 before its samples were complete; it said: Error: ",
    "nan": "the loss was NaN",
    "wrong": "wrong result: 2 + 2 gave 5",
    "hang": "timed out (timeout 8.1 s): the worker hung in strike",
    "stop": "timed out (timeout 8.1 s): the worker hung",
}


def job(**params):
    return {"plan": "all", "params": {"train": True} | params}


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    rows = {fault: job(fault=fault, rank=1) for fault in CAUSES}
    for fault in ("hang", "stop"):
        rows[fault]["timing"] = {"timeout_s": 8}
    config = write_config(
        folder,
        **rows,
        large=job(max_batch=3, rank=2),
        named=job(max_batch=3, rank=2) | {"fixed_batch": True},
        uneven=job(train=False, slow_rank_s=0.05),
        split=job(train=False) | {"batch_per": "job", "batch_size": 2},
        alone=job() | {"devices": 1},
        idle=job(fault="idle"),
        huge=job() | {"strategy": "fsdp-offload", "parameters": 10**13},
        cramped=job(fault="no-shm", rank=1),
        wide={"plan": "nodes"},
    )
    return run(folder, "--config", config, "--workers", 3)


@pytest.mark.parametrize("fault", CAUSES)
def test_one_ranks_fault_ends_the_job_and_is_named(done, fault):
    row = done.rows[fault]
    assert (row["status"], row["n"], row["fail"], row["perf"]) == ("failed", 1, 1, None)
    assert row["reason"].startswith(f"rank 1 (CPU 1): {CAUSES[fault]}")
    assert f"[logs/{fault}.a1.r0.d1.log]" in done.out


def test_out_of_memory_on_one_rank_lowers_the_batch_on_all(done):
    row = done.rows["large"]
    assert (row["status"], row["batch_size"]) == ("ok", 2)
    assert [
        worker["perf"] * worker["measured_s"] / worker["steps"] for worker in row["devices"]
    ] == pytest.approx([2] * 3)


def test_a_fixed_batch_that_does_not_fit_is_skipped(done):
    row = done.rows["named"]
    assert (row["status"], row["n"], row["reason"]) == ("skipped", 0, "batch 8 does not fit: out of memory")


def test_a_job_that_runs_out_of_dev_shm_is_skipped_and_the_verdict_takes_it_for_no_edit(done):
    row = done.rows["cramped"]
    assert (row["status"], row["n"], row["fail"]) == ("skipped", 0, 0)
    assert "NCCL ran out of /dev/shm" in row["reason"] and "--shm-size" in row["reason"]
    assert read_nodes(done.folder)[0].evidence["cramped"].discrepancies == []


def test_ranks_of_very_different_speed_stop_on_the_same_step_and_their_items_add_up(done):
    row = done.rows["uneven"]
    ranks = Traces.model_validate_json((done.folder / row["samples_file"]).read_text()).workers
    assert len({tuple((sample.phase, sample.steps) for sample in rank.samples) for rank in ranks}) == 1
    slowest = max(row["devices"], key=lambda worker: worker["measured_s"])
    assert row["perf"] == pytest.approx(3 * 8 * slowest["steps"] / slowest["measured_s"])
    assert row["perf"] < 3 * 8 / 0.05
    assert (row["n"], row["device_count"], row["score"], row["transports"]) == (1, 3, row["perf"], ["gloo"])


def test_a_jobs_batch_is_split_and_idle_devices_are_flagged(done):
    row = done.rows["split"]
    assert row["perf"] * row["step_ms"] / 1000 == pytest.approx(2)
    assert [worker["perf"] is None for worker in row["devices"]] == [False, False, True]
    assert any(warning.startswith("idle-devices: 1 of 3") for warning in row["warnings"])


def test_a_job_on_one_device_is_one_rank(done):
    row = done.rows["alone"]
    assert (row["status"], row["strategy"], [worker["rank"] for worker in row["devices"]]) == (
        "ok",
        "ddp",
        [0],
    )


def test_a_job_with_no_items_fails(done):
    assert (done.rows["idle"]["status"], "counted no items" in done.rows["idle"]["reason"]) == (
        "failed",
        True,
    )


def test_what_cannot_run_is_skipped_before_launch(done):
    assert "needs 37252.9 GiB of memory" in done.rows["huge"]["reason"]
    assert done.rows["wide"]["reason"] == "needs 2 or more nodes (--nodes)"
    assert not list(done.folder.glob("logs/huge*"))


def test_two_runs_share_a_host_and_listen_on_loopback_only(tmp_path):
    runs = []
    for folder in (tmp_path / "a", tmp_path / "b"):
        (folder / "journal").mkdir(parents=True)
        config = write_config(folder, both=job(later_s=[0.1], journal=str(folder / "journal")))
        runs.append(start_run(folder, "--config", config, "--workers", 2, "--duration", 8))
    wait_until(lambda: len(list(tmp_path.glob("a/journal/*"))) == 2)
    sockets = [c for p in runs[0].survivors() for c in p.net_connections() if c.status == psutil.CONN_LISTEN]
    assert {listening.laddr.ip for listening in sockets} <= {"127.0.0.1", "::1"}
    assert sockets
    assert [running.finish().rows["both"]["status"] for running in runs] == ["ok", "ok"]
