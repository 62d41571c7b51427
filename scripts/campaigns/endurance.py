"""Seeded faults through the real command line: `python -m scripts.campaigns.endurance [FAULTS [SEED]]`.

The seed fixes each fault and its delay; what it lands on depends on the machine's timing. An episode is one
run folder, struck and resumed several times, and then left to finish.
"""

import contextlib
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import psutil

from tests.endurance.victim import STEP_S
from tests.support.cli import ROOT, Done, read_result, start_run, write_config

HELPERS = ROOT / "tests" / "endurance"
WORKERS, ROWS, LAUNCHES = 2, 12, 4
SIGNALS = ("SIGKILL", "SIGTERM", "SIGSTOP")
# A launch gets some of these, and then one of those that may end it.
SURVIVABLE = [
    *(f"{name} to a worker" for name in SIGNALS),
    "SIGKILL to the fork server",
    "a memory limit",
    "a flooded log",
    "hung telemetry",
]
ENDING = [*(f"{name} to the supervisor" for name in SIGNALS), "a full disk"]
TIMING = {"warmup_min_s": 0.2, "min_s": 0.8, "max_s": 0.8, "timeout_s": 6}


class Episode:
    def __init__(self, folder: Path, chance: random.Random, rows: int = ROWS) -> None:
        self.folder, self.chance, self.struck, self.finished = folder, chance, Counter(), {}
        self.results = folder / "results"
        for path in (folder / "ends", self.results):
            path.mkdir()
        # Only root can have a disk of its own to fill.
        mount = ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", self.results]
        self.has_disk = subprocess.run(mount, capture_output=True).returncode == 0
        entries = {
            f"row{n}": {
                "workload": str(HELPERS / "victim.py"),
                "plan": ("each", "all")[n % 2],
                "params": {"folder": str(folder), "name": f"row{n}", "loader": n % 3 == 0},
            }
            for n in range(rows)
        }
        self.config = write_config(folder, TIMING, **entries)

    def close(self) -> None:
        if self.has_disk:
            subprocess.run(["umount", "--lazy", self.results], check=True)

    def start(self, *more: object) -> None:
        resume = ["--resume"] * (self.results / "run").exists()
        env = {"PYTHONPATH": str(HELPERS / "hanging"), "HANG_TELEMETRY": str(self.folder / "hang")}
        self.running = start_run(
            self.folder, "--config", self.config, "--workers", WORKERS, *resume, *more, env=env
        )

    def alive(self) -> bool:
        return self.running.process.poll() is None

    def watch(self, seconds: float = 0.0, until: Callable[[], bool] = lambda: True) -> None:
        """At every moment the result is readable, and keeps each row that it has once shown as ok."""
        deadline = time.monotonic() + seconds
        while True:
            if (self.running.folder / "result.json").exists():
                rows = {
                    row["name"]: row
                    for row in read_result(self.running.folder)["rows"]
                    if row["status"] == "ok"
                }
                assert rows.items() >= self.finished.items(), "a finished row was lost or changed"
                self.finished = rows
            if not self.alive() or (time.monotonic() > deadline and until()):
                return
            time.sleep(0.02)

    def strike(self, fault: str) -> bool:
        """False if the run ended first."""
        self.watch(self.chance.uniform(0, 1.5), until=lambda: len(self.running.survivors()) > 2)
        if fault in ("SIGSTOP to a worker", "a memory limit"):  # the checks before a run wait for minutes
            self.watch(until=lambda: "Running" in self.running.logs[1].read_text())
        pick, pause_s = self.chance.random(), self.chance.uniform(0.5, 8)
        if not self.alive() or (fault == "a full disk" and not self.has_disk):
            return False
        try:
            supervisor = psutil.Process(self.running.process.pid)
            name, _, target = fault.partition(" to ")
            if target == "the supervisor":
                supervisor.send_signal(signal.Signals[name])
                if name == "SIGSTOP":
                    self.watch(pause_s)
                    supervisor.resume()
            elif fault == "a full disk":
                with contextlib.suppress(OSError), (self.results / "filler").open("wb", 0) as filler:
                    while filler.write(bytes(1 << 20)):
                        pass
                self.watch(pause_s)
            elif fault in ("a flooded log", "hung telemetry"):
                (self.folder / ("flood" if "log" in fault else "hang")).touch()
                self.watch(1.5)
                (self.folder / "flood").unlink(missing_ok=True)
            else:
                server = next(
                    child for child in supervisor.children() if "worker.server" in " ".join(child.cmdline())
                )
                workers = server.children(recursive=bool(target))  # loaders get signals too
                victim = server if target == "the fork server" else workers[int(pick * len(workers))]
                if target:
                    victim.send_signal(signal.Signals[name])
                else:
                    victim.rlimit(resource.RLIMIT_AS, (victim.memory_info().vms + (1 << 20),) * 2)
        except (psutil.NoSuchProcess, IndexError, StopIteration):  # between two rows
            return self.strike(fault)
        self.struck[fault] += 1
        return True

    def end(self) -> Done:
        """`finish` checks that no process is left and that there was no traceback."""
        self.watch(until=lambda: False)
        done = self.running.finish()
        assert done.code in (0, 1, 3, 143, -signal.SIGKILL), done.err
        for name in ("hang", "results/filler"):
            (self.folder / name).unlink(missing_ok=True)
        shown = {
            line.split()[1].rstrip(":") for line in done.err.splitlines() if line.startswith("     ok  ")
        }
        assert shown <= set(self.finished), "a row was shown as ok and not saved"
        for name, row in self.finished.items():
            ends = list((self.folder / "ends").glob(f"{name}.{row['batch_size']}.*"))
            assert len(ends) >= WORKERS, f"{name} is ok, but its workers never reached their end"
            assert [worker["status"] for worker in row["devices"]] == ["ok"] * WORKERS
            assert 0 < row["score"] <= WORKERS * row["batch_size"] / STEP_S
        return done

    def play(self, launches: list[list[str]]) -> None:
        for faults in launches:
            self.start()
            if all(map(self.strike, faults)) and self.alive():
                self.running.process.terminate()
            self.end()
        self.start("--timeout", 600)
        done = self.end()
        assert (done.code, done.result["status"]) == (0, "complete"), done.out
        assert len(self.finished) == len(done.result["settings"]["benchmarks"])


def episode(
    folder: Path, chance: random.Random, launches: list[list[str]] | None = None, rows: int = ROWS
) -> Counter[str]:
    """The faults that struck."""
    launches = launches or [[*chance.sample(SURVIVABLE, 2), chance.choice(ENDING)] for _ in range(LAUNCHES)]
    with contextlib.closing(Episode(folder, chance, rows)) as playing:
        try:
            playing.play(launches)
        finally:
            for process in playing.running.survivors():
                process.kill()
        return playing.struck


def campaign(faults: int = 100, seed: int = 0) -> None:
    struck = Counter()
    while struck.total() < faults:
        with tempfile.TemporaryDirectory() as folder:
            struck += episode(Path(folder), random.Random(seed))
        print(f"seed {seed}: {struck.total()} faults so far", flush=True)
        seed += 1
    for fault, count in sorted(struck.items()):
        print(f"  {count:3}  {fault}")
    print(f"{struck.total()} faults: nothing lost or unreadable, no process left, every run finished")


if __name__ == "__main__":
    campaign(*map(int, sys.argv[1:]))
