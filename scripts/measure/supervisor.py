"""The supervisor's CPU and memory, and the size of what it writes. The workers sleep, on fake GPUs."""

import json
import os
import pty
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from appliance.results.progress import Progress
from appliance.runner.devices import DeviceSet
from appliance.runner.options import Options
from appliance.runner.pool import Pool
from scripts.kinds import Figure, Json
from tests.fakes.hardware import h100, nvml_env
from tests.support.cli import ROOT, write_config

# Ten times the usual density, so that a minute holds the samples and readings of ten.
DENSE = {"sample_s": 0.005, "telemetry_interval_s": 0.05}


def supervise(folder: Path, seconds: float) -> None:
    """A child of this module: one run with the live view on, noting what it used while measuring."""
    from appliance.hardware.backend import open_backend
    from appliance.report.live import LiveView
    from appliance.report.render.terminal import console
    from appliance.runner import plan
    from appliance.runner.devices import ProbedDevice, find_devices
    from appliance.runner.run import run

    def on_fake_cards(pool: Pool, options: Options) -> DeviceSet:
        rig, backend = find_devices(pool, options), open_backend("cuda")
        return replace(
            rig, backend=backend, seats=[ProbedDevice(d, d, rig.seats[0].probed) for d in backend.devices()]
        )

    class View(LiveView):
        def progress(self, progress: Progress) -> None:
            if progress.phase == "measuring":
                marks[1:] = [(time.monotonic(), time.process_time())]
            super().progress(progress)

    plan.find_devices, marks = on_fake_cards, []
    options = Options(
        device="cpu", size="full", config=folder / "config.yaml", duration_s=seconds, output=folder
    )
    with View(console(sys.stderr)) as view:
        outcome = run(options, view)
    assert outcome.exit_code == 0, outcome.result.rows[0].reason
    (start_s, start_cpu_s), (end_s, end_cpu_s) = marks
    # getrusage would count the parent's memory from before the exec.
    peak_kib = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    used = {
        "cpu": (end_cpu_s - start_cpu_s) / (end_s - start_s),
        "mib": peak_kib / 1024,
        "mb": sum(path.stat().st_size for path in outcome.folder.rglob("*.json")) / 1e6,
    }
    print(json.dumps(used))


def watched(gpus: int, seconds: float, timing: Json, step_s: float) -> dict[str, float]:
    ours, theirs = pty.openpty()

    def drain() -> None:
        try:
            while os.read(ours, 65536):
                pass
        except OSError:
            os.close(ours)

    threading.Thread(target=drain, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        write_config(Path(folder), timing, idle={"params": {"later_s": [step_s]}})
        env = os.environ | nvml_env([h100(n) for n in range(gpus)]) | {"TERM": "xterm"}
        env.pop("CUDA_VISIBLE_DEVICES", None)
        command = [sys.executable, "-m", "scripts.measure.supervisor", folder, str(seconds)]
        try:
            return json.loads(subprocess.check_output(command, stderr=theirs, env=env, cwd=ROOT))
        finally:
            os.close(theirs)


def measure() -> Iterator[Figure]:
    usual = watched(8, 20, {}, 0.05)
    yield (
        "The supervisor's CPU, with 8 GPUs and the live view",
        f"{usual['cpu']:.1%} of a core",
        "",
        usual["cpu"] < 0.03,
    )
    short, long = (watched(8, seconds, DENSE, 0.005) for seconds in (10, 100))
    for title, base, grown, times in (
        ("A row ten times as long", short, long, 10),
        ("64 GPUs", usual, watched(64, 20, {}, 0.05), 8),
    ):
        yield (
            f"{title}: the supervisor's memory",
            f"{grown['mib']:.0f} MiB",
            f"{base['mib']:.0f} MiB",
            grown["mib"] < 1.25 * base["mib"],
        )
        yield (
            f"{title}: the result's size",
            f"{grown['mb']:.1f} MB",
            f"{base['mb']:.1f} MB",
            grown["mb"] <= 1.05 * times * base["mb"],
        )


if __name__ == "__main__":
    supervise(Path(sys.argv[1]), float(sys.argv[2]))
