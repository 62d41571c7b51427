"""`bench` itself, inside the image."""

import json
import time

import pytest

from appliance.catalog.load import load_catalog
from appliance.version import __version__
from tests.fakes.hardware import FAKE_NVML, Sysroot, h100, nvml_env

pytestmark = pytest.mark.container

ON_CPU = ["run", "--device", "cpu", "--run-name", "trial"]
COLUMNS = ["bench", "fail", "n", "perf", "sem%", "std%", "peak_memory", "score", "weight"]
STRANGER = ["--user", "54321"]

# It says that it has begun, and never takes a step, so the run cannot get past it.
STUCK_WORKLOAD = """
import threading
from pathlib import Path

from appliance.workload import Params, Step

class Config(Params):
    pass

def run(config, ctx):
    Path("/results/begun").touch()
    threading.Event().wait()
    yield Step(items=1)
"""
STUCK_CATALOG = "benchmarks: {stuck: {workload: stuck.py, unit: items/s, batch_size: 1}}"


def read_result(output):
    return json.loads((output / "trial" / "result.json").read_text())


def statuses(result):
    return {row["name"]: row["status"] for row in result["rows"]}


def cannot_run_here(name, entry):
    lacks_the_precision = name in ("tf32", "bert-tf32", "convnext_large-tf32", "fp4")
    return entry.storage or entry.plan == "nodes" or lacks_the_precision


def assert_not_ready(done, *phrases):
    assert done.code == 3
    assert "Traceback" not in done.said
    for phrase in phrases:
        assert phrase in done.said


@pytest.mark.nightly
def test_every_row_runs_with_no_network_no_mount_and_the_default_shared_memory(start, image, tmp_path):
    entries = load_catalog(devices=2).entries
    names = list(entries)
    container = start(*ON_CPU, "--workers", "2", "--suite", "all", "--duration", "0.2")
    done = container.wait()
    assert done.code == 0

    table = [line.split() for line in done.stdout.splitlines()]
    assert any(set(COLUMNS) <= set(words) for words in table)
    in_grids = ("infer-", "llm-prefill", "llm-decode", "scaling-")
    listed = {name for name in names if not name.startswith(in_grids)}
    assert listed <= {words[0].rstrip("*") for words in table if words}
    assert "/results is not mounted" in done.said
    assert "docker cp" in done.said

    container.copy_out("/results", tmp_path)
    result = read_result(tmp_path / "results")
    assert result["status"] == "complete"
    assert "resnet50" in names
    expected = {name: "skipped" if cannot_run_here(name, entry) else "ok" for name, entry in entries.items()}
    assert statuses(result) == expected
    commit = dict(setting.split("=", 1) for setting in image["Config"]["Env"])["BENCH_COMMIT"]
    assert result["software"]["commit"] == (commit or None)
    assert result["software"]["image_digest"] is None


def test_a_read_only_root_and_an_unknown_user_write_to_a_mounted_folder(start, mountable):
    names = ["fp32", "resnet50", "bert-fp32"]
    options = ["--read-only", "--tmpfs", "/tmp", *STRANGER, "--volume", f"{mountable}:/results"]
    done = start(*ON_CPU, "--select", ",".join(names), "--duration", "0.2", options=options).wait()
    assert done.code == 0
    assert "not mounted" not in done.said
    assert statuses(read_result(mountable)) == dict.fromkeys(names, "ok")


def test_an_unknown_user_can_write_to_results_that_is_not_mounted(start, tmp_path):
    container = start(*ON_CPU, "--select", "fp32", "--duration", "0.2", options=STRANGER)
    assert container.wait().code == 0
    container.copy_out("/results", tmp_path)
    assert statuses(read_result(tmp_path / "results")) == {"fp32": "ok"}


@pytest.mark.parametrize("arguments", [["--version"], ["bench", "--version"]], ids=" ".join)
def test_a_leading_bench_is_optional(start, arguments):
    done = start(*arguments).wait()
    assert done.code == 0
    assert __version__ in done.stdout


def test_docker_stop_saves_and_reports_the_finished_rows(start, mountable):
    (mountable / "stuck.py").write_text(STUCK_WORKLOAD)
    (mountable / "stuck.yaml").write_text(STUCK_CATALOG)
    arguments = ["--config", "/results/stuck.yaml", "--select", "fp32,stuck", "--duration", "0.2"]
    container = start(*ON_CPU, *arguments, "--timeout", "300", options=["--volume", f"{mountable}:/results"])
    while not (mountable / "begun").exists():
        assert container.running(), container.wait().said
        time.sleep(0.5)

    container.stop()
    done = container.wait()
    assert done.code == 143
    assert "fp32" in done.stdout
    result = read_result(mountable)
    assert result["status"] == "interrupted"
    assert [name for name, status in statuses(result).items() if status == "ok"] == ["fp32"]


def test_results_that_cannot_be_written_are_refused(start, mountable):
    mountable.chmod(0o755)
    done = start(*ON_CPU, options=[*STRANGER, "--volume", f"{mountable}:/results"]).wait()
    assert_not_ready(done, "/results", "Permission denied")


def test_a_read_only_root_with_no_results_mount_is_refused(start):
    done = start(*ON_CPU, options=["--read-only", "--tmpfs", "/tmp"]).wait()
    assert_not_ready(done, "/results", "Read-only")


@pytest.fixture
def machine(mountable):
    return Sysroot(mountable)


def seeing(machine):
    # Its links are absolute, so it is mounted at the path that it has outside.
    return [f"--volume={machine.root}:{machine.root}:ro", *(f"--env={k}={v}" for k, v in machine.env.items())]


def test_with_no_gpu_the_cpu_is_not_timed_by_accident(start, machine):
    assert_not_ready(start("run", options=seeing(machine)).wait(), "--gpus all", "--device cpu")


def test_a_driver_too_old_for_the_image_is_named_with_the_one_needed(start, machine):
    driver = "550.54.15"
    machine.nvidia_card(driver=driver)
    environment = nvml_env([h100()], driver=driver) | {"PYTHONPATH": "/fakes"}
    options = [f"--volume={FAKE_NVML}:/fakes:ro", *(f"--env={k}={v}" for k, v in environment.items())]
    assert_not_ready(
        start("run", "--select", "fp32", options=[*options, *seeing(machine)]).wait(), driver, "580 or later"
    )


def test_an_amd_card_is_pointed_to_rocm(start, machine):
    machine.amd_card()
    assert_not_ready(start("run", "--select", "fp32", options=seeing(machine)).wait(), "AMD GPU", "ROCm")
