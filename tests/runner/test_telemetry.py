"""A whole run on CPU workers that sit on fake NVIDIA cards."""

from dataclasses import replace
from unittest.mock import Mock

import pytest

from appliance.hardware.backend import open_backend
from appliance.runner import plan
from appliance.runner.devices import Seat, find_devices
from appliance.runner.options import Options
from appliance.runner.run import run
from tests.hardware.fakes import h100, install_nvml
from tests.support.cli import write_config


@pytest.mark.slow
def test_each_device_gets_the_telemetry_of_its_timed_window(tmp_path, monkeypatch):
    install_nvml(monkeypatch, [h100(0), h100(1)])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def on_fake_cards(pool, options):
        rig, backend = find_devices(pool, options), open_backend("cuda")
        return replace(
            rig, backend=backend, seats=[Seat(d, d, rig.seats[0].probed) for d in backend.devices()]
        )

    monkeypatch.setattr(plan, "find_devices", on_fake_cards)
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
