"""`bench qualify --burn 259200` on a fast clock: `python -m scripts.campaigns.long_soak FOLDER`.

The four tiny burns run in one CPU worker that sits on a made-up card. Every six hours it prints the memory of
the supervisor and of the worker, and the size of the run folder.
"""

import argparse
import os
import signal
import sys
from dataclasses import replace
from datetime import datetime, timedelta, tzinfo
from pathlib import Path

import psutil
import pytest
import yaml

from appliance.catalog.load import load_catalog
from appliance.cli.main import main as bench
from appliance.hardware import monitor
from appliance.hardware.backend import open_backend
from appliance.hardware.telemetry import Recorder
from appliance.runner import plan, row
from appliance.runner.devices import DeviceSet, ProbedDevice, find_devices
from appliance.runner.forecast import Forecast
from appliance.runner.options import Options
from appliance.runner.pool import Pool
from tests.fakes import fast_clock
from tests.fakes.hardware import h100, install_nvml

HOUR_S = 3600
MIB = 1 << 20
READING_EVERY_S = 0.002  # of real time


def write_config(folder: Path, step_s: float) -> None:
    catalog, entries = load_catalog(), {}
    for name in catalog.suites["qualify"]:
        if (tiny := catalog.benchmark(name, "tiny")).soak:
            params = {"module": tiny.workload, "params": tiny.params, "clock": str(folder / "clock")}
            # A step of the replay takes many times longer than the others' in real time.
            params["step_s"] = step_s * (10 if tiny.batch_size else 1)
            timing = {
                "min_s": catalog.entries[name].timing.min_s,
                "sample_s": 0.001,
                "timeout_s": 100 * HOUR_S,
            }
            entries[name] = {"workload": fast_clock.__file__, "params": params, "timing": timing}
            entries[name]["batch_size"] = tiny.batch_size
    (folder / "config.yaml").write_text(
        yaml.safe_dump({"benchmarks": entries, "suites": {"qualify": list(entries)}}, sort_keys=False)
    )


def on_a_made_up_card(pool: Pool, options: Options, **more: bool) -> DeviceSet:
    rig, backend = find_devices(pool, options, **more), open_backend("cuda")
    [card] = backend.devices()
    return replace(rig, backend=backend, seats=[ProbedDevice(card, card, rig.seats[0].probed)])


def print_sizes(hours: int, run: Path) -> None:
    supervisor = psutil.Process()
    workers = [worker for server in supervisor.children() for worker in server.children()]
    own_mib, *workers_mib = (process.memory_info().rss / MIB for process in (supervisor, *workers))
    files = [path for path in run.rglob("*") if path.is_file()]
    print(
        f"hour {hours:2}: supervisor {own_mib:.0f} MiB, worker {sum(workers_mib):.0f} MiB, "
        f"folder {sum(path.stat().st_size for path in files) / MIB:.1f} MiB in {len(files)} files",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--step-s", type=float, default=1, help="how far the clock jumps at a step")
    parser.add_argument("--save-s", type=float, default=300, help="between two saves")
    parser.add_argument("--die-at-hour", type=float, help="when to end by SIGKILL")
    arguments, flags = parser.parse_known_args()
    folder = arguments.folder.resolve()
    folder.mkdir(exist_ok=True)
    with (folder / "clock").open("ab") as file:
        file.truncate(16)
    write_config(folder, arguments.step_s)
    clock, printed, show = fast_clock.FastClock(folder / "clock"), set(), Forecast.show

    class FastDatetime(datetime):
        @classmethod
        def now(cls, zone: tzinfo | None) -> datetime:
            return datetime.now(zone) + timedelta(seconds=clock.ahead_s)

    def watching(forecast: Forecast, phase: str, rate: float | None) -> None:
        hours = clock.ahead_s / HOUR_S
        if arguments.die_at_hour and hours >= arguments.die_at_hour:
            print(f"died at {FastDatetime.now(None).astimezone().isoformat()}", flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
        if phase == "measuring" and hours % 6 > 5 and hours // 6 not in printed:
            printed.add(hours // 6)
            print_sizes(int(hours), folder / "run")
        show(forecast, phase, rate)
        clock.allow(arguments.save_s / 2)

    patch = pytest.MonkeyPatch()
    patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    install_nvml(patch, [h100(0)])
    patch.setattr(plan, "find_devices", on_a_made_up_card)
    patch.setattr(Forecast, "show", watching)
    patch.setattr(row, "datetime", FastDatetime)
    patch.setattr(row, "SAVE_EVERY_S", arguments.save_s)
    patch.setattr(row, "Recorder", lambda backend, devices, _: Recorder(backend, devices, READING_EVERY_S))
    patch.setattr(monitor, "LOOK_LIMIT_S", 100 * HOUR_S)
    where = ["--config", str(folder / "config.yaml"), "--output", str(folder), "--run-name", "run"]
    sys.argv = ["bench", "qualify", "--device", "cpu", "--burn", str(72 * HOUR_S), *where, *flags]
    bench()


if __name__ == "__main__":
    main()
