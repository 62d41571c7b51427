"""A whole run on CPU workers that sit on fake NVIDIA cards."""

import os
from dataclasses import replace
from unittest.mock import Mock

import pytest

from appliance.hardware.backend import open_backend
from appliance.runner import plan
from appliance.runner.devices import ProbedDevice, find_devices
from appliance.runner.options import Options
from appliance.runner.run import run
from tests.fakes.hardware import Sysroot, h100, install_nvml
from tests.support.cli import write_config

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def fake_cards(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def on_fake_cards(pool, options, **needs):
        rig, backend = find_devices(pool, options, **needs), open_backend("cuda")
        return replace(
            rig, backend=backend, seats=[ProbedDevice(d, d, rig.seats[0].probed) for d in backend.devices()]
        )

    monkeypatch.setattr(plan, "find_devices", on_fake_cards)


def test_each_device_gets_the_telemetry_of_its_timed_window(tmp_path, monkeypatch):
    install_nvml(monkeypatch, [h100(0), h100(1)])
    options = Options(device="cpu", config=write_config(tmp_path, only={}), duration_s=2, output=tmp_path)
    observer = Mock()
    result = run(options, observer).result
    [row], [health] = result.rows, result.health
    assert [gpu.links_up for look in (health.before, health.after) for gpu in look.gpus] == [18] * 4
    assert [worker.device for worker in row.devices] == [0, 1]
    for worker in row.devices:
        assert worker.telemetry.readings > 1
        assert worker.telemetry.max_temperature_c > 0
        assert worker.energy_per_item_j == pytest.approx(worker.telemetry.energy_j / (8 * worker.steps))
    assert any(
        call.args[0].rate and call.args[0].phase == "measuring" for call in observer.progress.call_args_list
    )


def test_a_run_says_what_paced_it_where_it_ran_and_with_which_settings(tmp_path, monkeypatch):
    install_nvml(monkeypatch, [h100(0, busy_pct=40), h100(1, busy_pct=50)])
    root, cpus = Sysroot(tmp_path / "root"), sorted(os.sched_getaffinity(0))
    near = [cpus[-1], cpus[0]]
    for node, address in enumerate(["0000:53:00.0", "0000:5e:00.0"]):
        root.write(root.pci(address, 0x10DE, 0x2330), {"local_cpulist": near[node], "numa_node": node})
    for name, value in (root.env | {"NCCL_P2P_LEVEL": "NVL", "NCCL_API_TOKEN": "secret"}).items():
        monkeypatch.setenv(name, value)
    model = {"gflop_per_item": 2000, "precision": "fp32", "weight": 3}
    config = write_config(tmp_path, model=model, job=model | {"plan": "all"}, copies={"tags": ["host-bound"]})
    result = run(
        Options(device="cpu", size="full", config=config, duration_s=1.2, output=tmp_path), Mock()
    ).result
    alone, job, copies = result.rows
    for row in result.rows:
        assert row.gpu_busy_pct == 45
        assert [(w.cpus, w.numa_node) for w in row.devices] == [(str(near[0]), 0), (str(near[1]), 1)]
        assert row.library_settings["NCCL_P2P_LEVEL"] == "NVL"
        flagged = any(w.startswith("host-bound: every GPU was idle for 50 to 60%") for w in row.warnings)
        assert flagged == (row is not copies)
    assert "secret" not in result.model_dump_json()
    assert [alone.mfu_pct, job.mfu_pct] == pytest.approx([200 * alone.perf / 67, 200 * job.perf / 2 / 67])
    assert result.coverage.weight_host_paced == 7
