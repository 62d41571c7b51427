"""Every row that needs several ranks, and the inference and scaling suites, through the real command line."""

import json
import statistics

import pytest
import yaml

from appliance.catalog.load import load_catalog
from appliance.report.exports.multi_gpu import multi_gpu_json
from appliance.results.store import load_result
from tests.support.cli import BRIEF, SCRIPTED, bench, run, write_config

pytestmark = pytest.mark.slow
CATALOG = load_catalog(devices=2)
ELSEWHERE = {*CATALOG.suites["llm"], *CATALOG.suites["storage"], "brax"}  # these have tests of their own
JOBS = [
    name
    for name, entry in CATALOG.entries.items()
    if entry.plan == "all" and not entry.devices and name not in ELSEWHERE
]
# The others leave their collectives to a strategy, which test_strategies.py covers.
OWN_COLLECTIVES = [name for name in JOBS if not CATALOG.entries[name].parameters]
OWN_COLLECTIVES += ["dlrm", "dinov2-giant-gpus"]


@pytest.mark.parametrize(
    "names", [OWN_COLLECTIVES, pytest.param(JOBS, marks=pytest.mark.nightly)], ids=["some", "all"]
)
def test_the_jobs_of_the_catalog_run_on_two_ranks(tmp_path, names):
    done = run(tmp_path, "--config", write_config(tmp_path), "--select", ",".join(names), "--workers", 2)
    assert {name: row["reason"] for name, row in done.rows.items()} == dict.fromkeys(names)
    for name, row in done.rows.items():
        assert (row["n"], [worker["rank"] for worker in row["devices"]]) == (1, [0, 1])
        if "training" in CATALOG.entries[name].tags:
            assert row["strategy"] == CATALOG.entries[name].strategy
    assert [case["size_bytes"] for case in done.rows["all-gather"]["cases"]] == [4096, 16384, 65536]
    assert (
        done.rows["all-gather"]["metrics"]["algorithm_bandwidth"]["value"]
        == 2 * done.rows["all-gather"]["perf"]
    )
    assert done.rows["dlrm"]["perf"] * done.rows["dlrm"]["step_ms"] / 1000 == pytest.approx(64)


@pytest.mark.nightly
def test_brax_runs_on_two_ranks(tmp_path):
    row = run(tmp_path, "--config", write_config(tmp_path), "--select", "brax", "--workers", 2).rows["brax"]
    assert (row["status"], row["strategy"]) == ("ok", "pmap")
    assert (row["n"], [worker["rank"] for worker in row["devices"]]) == (1, [0, 1])
    assert row["perf"] * row["step_ms"] / 1000 == pytest.approx(8 * 2 * 5)


def test_the_scaling_suite(tmp_path):
    config = write_config(tmp_path)
    done = run(
        tmp_path,
        "--config",
        config,
        "--suite",
        "scaling",
        "--exclude",
        "*-b8,*-b16,*-b32",
        "--workers",
        2,
        "--batch-size",
        3,
    )
    assert (done.code, len(done.rows)) == (0, 10)
    one, two = done.rows["scaling-train-g1"], done.rows["scaling-train-g2"]
    assert one["loss"]["first"] == two["loss"]["first"]
    assert two["scaling"] == {
        "kind": "weak",
        "baseline": "scaling-train-g1",
        "speedup": pytest.approx(two["perf"] / one["perf"]),
        "efficiency_pct": pytest.approx(50 * two["perf"] / one["perf"]),
    }
    for name, row in done.rows.items():
        batch = 2 * row["device_count"] if "train" in name else int(name.rpartition("-b")[2])
        assert row["perf"] * row["step_ms"] / 1000 == pytest.approx(batch)
    assert "idle-devices: 1 of 2" in " ".join(done.rows["scaling-infer-fp32-g2-b1"]["warnings"])
    assert "scaling-infer-fp32, strong scaling" in done.out
    assert "scaling-train, weak scaling" in done.out

    document = multi_gpu_json(load_result(done.folder))
    assert list(document) == [
        "benchmark",
        "timestamp",
        "n_gpus_available",
        "gpu_names",
        "inference",
        "training",
        "fp16",
    ]
    assert list(document["inference"]["gpu_2"]["batch_results"]["batch_4"]) == [
        "p50_ms",
        "p95_ms",
        "mean_ms",
        "fps",
        "per_sample_ms",
    ]
    assert list(document["inference"]["gpu_2"]["memory"]) == [
        f"gpu_{n}_{kind}_gb" for n in (0, 1) for kind in ("allocated", "reserved")
    ]
    assert list(document["fp16"]["fp16_gpu_2"]["batch_results"]["batch_4"]) == [
        "p50_ms",
        "fps",
        "per_sample_ms",
    ]
    training = document["training"]["gpu_2"]
    assert (training["batch_size"], training["samples_per_sec"]) == (4, round(two["perf"], 2))
    assert list(training) == [
        *("n_gpus", "batch_size", "n_steps", "step_time_mean_ms", "steps_per_sec", "samples_per_sec"),
        *("loss_start", "loss_end", "loss_reduction_pct", "memory"),
    ]
    assert json.loads(bench(tmp_path, "report", done.folder, "--format", "multi-gpu").out) == document


def test_replicas_are_fed_their_share_of_the_batch_in_the_name(tmp_path):
    name, seen = "scaling-infer-fp32-g3-b16", tmp_path / "seen"
    seen.mkdir()
    params = load_catalog(devices=3).benchmark(name, "tiny").params
    entry = {"workload": str(SCRIPTED.with_name("seen.py")), "params": params}
    config = tmp_path / "seen.yaml"
    config.write_text(
        yaml.safe_dump(
            {
                "benchmarks": {"watched": {"like": "scaling-infer-fp32-g1-b16", "devices": 3} | entry},
                "timing": BRIEF,
            }
        )
    )
    assert run(tmp_path, "--config", config, "--workers", 3, env={"SEEN": str(seen)}).code == 0
    assert sorted(path.name for path in seen.iterdir()) == ["3-0-6", "3-1-5", "3-2-5"]


def test_percentiles_on_known_step_times_and_phoronixs_figures(tmp_path):
    """Sleeps overrun on a busy machine, so tests/results holds the exact arithmetic."""
    times = [0.002] * 46 + [0.03] * 3 + [0.09]
    config = write_config(
        tmp_path,
        known={"latency": True, "params": {"later_s": times}, "timing": {"max_s": 60}},
        short={"latency": True, "params": {"later_s": [0.1]}},
        last={"latency": True, "plan": "all", "params": {"slow_rank_s": 0.05}},
    )
    done = run(tmp_path, "--config", config, "--workers", 2, "--repeat", 3, "--exclude", "known")
    assert (done.rows["short"]["latency_ms"]["p50"] >= 100, done.rows["short"]["latency_ms"]["p95"]) == (
        True,
        None,
    )
    assert min(worker["latency_ms"]["p50"] or 50 for worker in done.rows["last"]["devices"]) >= 50
    row = done.rows["short"]
    assert row["launch_summary"] == pytest.approx(
        {
            "mean": statistics.mean(row["launches"]),
            "se": statistics.stdev(row["launches"]) / 3**0.5,
            "n": 3,
            "min": 8000 / row["latency_ms"]["max"],
            "max": 8000 / row["latency_ms"]["min"],
        }
    )
    assert "SE +/-" in done.out

    (tmp_path / "results").rename(tmp_path / "earlier")
    latency = run(tmp_path, "--config", config, "--select", "known", "--duration", 3).rows["known"][
        "latency_ms"
    ]
    assert (
        2 <= latency["min"] <= latency["p50"] < 30 <= latency["p95"] < 90 <= latency["p99"] <= latency["max"]
    )
