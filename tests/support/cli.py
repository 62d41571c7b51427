"""Runs the real command line, and checks that it leaves no process behind."""

import contextlib
import json
import os
import subprocess
import sys
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

import psutil
import yaml

ROOT = Path(__file__).parents[2]
SCRIPTED = Path(__file__).with_name("scripted.py")
SCRIPTED_TRAINING = Path(__file__).with_name("scripted_training.py")
MARK = "BENCH_TEST_MARK"
BRIEF = {"warmup_min_s": 0.02, "min_s": 0.05, "max_s": 0.1}
PATIENCE_S = 1800
# Threads that spin while they wait are many times slower beside other tests.
QUIET_THREADS = {"OMP_WAIT_POLICY": "PASSIVE"}


def write_config(folder, timing=BRIEF, **benchmarks):
    """A config of scripted workloads. Each entry's `params` say what it does."""
    entries = {}
    for name, entry in benchmarks.items():
        workload = SCRIPTED_TRAINING if entry.get("params", {}).get("train") else SCRIPTED
        entries[name] = {"workload": str(workload), "unit": "items/s", "batch_size": 8} | entry
    path = folder / "config.yaml"
    path.write_text(yaml.safe_dump({"benchmarks": entries, "timing": timing}, sort_keys=False))
    return path


def wait_until(condition, limit_s=PATIENCE_S):
    deadline = time.monotonic() + limit_s
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


def refuse_constant(name):
    raise AssertionError(f"{name} is not JSON")


def read_result(folder):
    return json.loads((folder / "result.json").read_text(), parse_constant=refuse_constant)


@dataclass
class Done:
    code: int
    out: str
    err: str
    folder: Path

    @property
    def result(self):
        return read_result(self.folder)

    @property
    def rows(self):
        return {row["name"]: row for row in self.result["rows"]}


class Bench:
    """A `bench` process in `cwd`. A run named `run` lands in `folder`."""

    def __init__(self, cwd, *arguments, env=None, prefix=(), quiet_threads=True):
        self.folder = cwd / "results" / "run"
        self.mark = uuid.uuid4().hex
        self.logs = [cwd / f"{self.mark}.{stream}" for stream in ("out", "err")]
        own = {MARK: self.mark, "XDG_CONFIG_HOME": str(cwd / "home-config")}  # for the nodes' key file
        env = os.environ | own | (QUIET_THREADS if quiet_threads else {}) | (env or {})
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), env.get("PYTHONPATH")]))
        with self.logs[0].open("w") as out, self.logs[1].open("w") as err:
            command = [*prefix, sys.executable, "-P", "-m", "appliance", *map(str, arguments)]
            self.process = subprocess.Popen(
                command, cwd=cwd, env=env, stdout=out, stderr=err, start_new_session=True
            )

    def survivors(self):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get(MARK) == self.mark and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found

    def finish(self):
        try:
            code = self.process.wait(PATIENCE_S)
            wait_until(lambda: not self.survivors(), limit_s=20)
        finally:
            for process in self.survivors():
                process.kill()
        done = Done(code, *(log.read_text() for log in self.logs), self.folder)
        assert "Traceback" not in done.out + done.err, done.err
        return done


def bench(cwd, *arguments, **options):
    return Bench(cwd, *arguments, **options).finish()


def start_run(cwd, *arguments, **options):
    return Bench(cwd, "run", "--device", "cpu", "--run-name", "run", *arguments, **options)


def run(cwd, *arguments, **options):
    return start_run(cwd, *arguments, **options).finish()
