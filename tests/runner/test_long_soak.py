"""Soaks that are cut short, or that hang."""

import json
import signal
import subprocess
import sys
from datetime import datetime

import pytest

from appliance.downsample import HEAD, MAX_TAIL
from appliance.results.store import load_result, load_traces
from tests.support.cli import BRIEF, ROOT, bench, read_result, run, start_run, wait_until, write_config

pytestmark = pytest.mark.slow
HOUR_S = 3600
SAVE_S = 1800


@pytest.mark.nightly
def test_a_machine_that_dies_in_hour_50_leaves_50_hours_of_evidence(tmp_path):
    flags = ["--step-s", "40", "--save-s", str(SAVE_S), "--die-at-hour", "50", "--select", "burn"]
    command = [sys.executable, "-m", "scripts.campaigns.long_soak", tmp_path, *flags]
    died = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert died.returncode == -signal.SIGKILL, died.stderr
    died_at, folder = datetime.fromisoformat(died.stdout.split()[-1]), tmp_path / "run"

    [soak] = load_result(folder).unfinished_soaks
    [trace] = load_traces(folder, soak.samples_file).workers
    assert 0 <= (died_at - soak.last_reading).total_seconds() < 3 * SAVE_S
    assert 48 * HOUR_S < soak.devices[0].measured_s <= soak.elapsed_s < 51 * HOUR_S
    assert len(trace.samples) <= HEAD + MAX_TAIL < soak.devices[0].steps / 2
    assert soak.devices[0].telemetry.max_temperature_c and soak.devices[0].digests

    (tmp_path / "order.yaml").write_text("{accept_trial: true, rows: []}")
    verdict = bench(tmp_path, "qualify", folder, "--spec", "order.yaml")
    assert verdict.code == 4
    for said in (
        verdict,
        bench(tmp_path, "report", folder),
        bench(tmp_path, "report", folder, "--format", "html"),
    ):
        text = " ".join(said.out.split())
        assert f"burn had run for {soak.elapsed_s / HOUR_S:.1f} h" in text
        assert f"last reading was at {soak.last_reading:%Y-%m-%d %H:%M:%S} UTC" in text


def test_a_wrong_result_outlives_the_machine_and_a_good_resume(tmp_path):
    params = {"fault": "wrong", "once": str(tmp_path / "once")}
    config = write_config(tmp_path, soak={"soak": True, "params": params, "timing": {"min_s": 3, "max_s": 3}})
    flags = ("--workers", 2, "--config", config)
    running = start_run(tmp_path, *flags)
    saved = running.folder / "result.json"
    wait_until(lambda: saved.exists() and read_result(running.folder)["unfinished_soaks"])
    running.process.kill()
    [soak] = running.finish().result["unfinished_soaks"]
    [struck] = [worker["device"] for worker in soak["devices"] if worker["failure_kind"] == "wrong-result"]

    resumed = run(tmp_path, *flags, "--resume")
    assert resumed.rows["soak"]["status"] == "ok" and resumed.result["unfinished_soaks"] == [soak]
    assert f"FAULT CPU {struck}: the unfinished soak gave a wrong result" in resumed.out
    checks = json.loads(bench(tmp_path, "qualify", resumed.folder, "--json").out)["checks"]
    assert [(c["name"], c["gpu"]["index"]) for c in checks if c["status"] == "FAIL"] == [
        ("wrong-result", struck)
    ]


def test_a_soak_that_hangs_is_ended_long_before_its_deadline(tmp_path):
    soak = {"soak": True, "params": {"fault": "hang"}, "timing": {"min_s": 300, "max_s": 300}}
    config = write_config(tmp_path, BRIEF | {"timeout_s": 1}, alone=soak, job=soak | {"plan": "all"})
    done = run(tmp_path, "--config", config)
    assert [[w["failure_kind"] for w in row["devices"]] for row in done.rows.values()] == [["hang"]] * 2
    assert all("timeout 1 s" in row["reason"] for row in done.rows.values())
    assert not done.result["unfinished_soaks"] and not list(done.folder.glob("samples/*unfinished*"))
