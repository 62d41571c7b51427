"""Seeded trials of the burns on four CPU workers: `python -m scripts.campaigns.corruption`.

Each trial is a row of a real `bench qualify`. It counts if the verdict fails the worker whose log says that
it was struck, and no other. A clean trial runs all three burns, and counts if none raises an alarm.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import yaml

from appliance.catalog.load import load_catalog
from scripts.kinds import Json
from tests.qualify import corruption
from tests.support.cli import bench

ROW_OF = {
    **dict.fromkeys(("weight", "gradient", "activation"), "burn-replay"),
    **dict.fromkeys(("host-copy", "collective", "in-flight"), "burn-mixed"),
    "product": "burn-pulse",
}
REPEATING = ("weight", "gradient", "activation", "product")
KINDS = ("weight", "gradient", "activation", "host-copy", "collective", "repeating", "clean")
TRIALS_IN_A_RUN = 25
# One step in a sample, and as few as will reach any fault.
TIMING = dict.fromkeys(("warmup_max_s", "min_s", "max_s", "sample_s"), 1e-6)
TIMING |= {"warmup_min_s": 0, "min_steps": corruption.STEPS // 2}
CATALOG = load_catalog()


class Trial(NamedTuple):
    kind: str
    seed: int

    def rows(self, folder: Path) -> dict[str, Json]:
        """Its catalog entries, by name."""
        fault = {"repeating": REPEATING[self.seed % len(REPEATING)], "clean": None}.get(self.kind, self.kind)
        entries = {}
        for row in [ROW_OF[fault]] if fault else dict.fromkeys(ROW_OF.values()):
            name, tiny = f"{self.kind}-{self.seed}-{row}", CATALOG.benchmark(row, "tiny")
            params = {"module": tiny.workload, "params": tiny.params, "tickets": str(folder / name)}
            params |= {"fault": fault, "repeats": self.kind == "repeating", "seed": self.seed}
            entries[name] = {"like": row, "workload": corruption.__file__, "params": params, "timing": TIMING}
            entries[name]["batch_size"] = tiny.batch_size
        return entries


def outcomes(trials: list[Trial], folder: Path) -> dict[Trial, tuple[set[int], list[Json]]]:
    """For each trial: the workers that were struck, and the checks that decided against its rows."""
    entries = {name: entry for trial in trials for name, entry in trial.rows(folder).items()}
    (folder / "config.yaml").write_text(
        yaml.safe_dump({"benchmarks": entries, "suites": {"qualify": list(entries)}})
    )
    (folder / "order.yaml").write_text("accept_trial: true")
    flags = ("--device", "cpu", "--workers", corruption.WORKERS, "--run-name", "run", "--json")
    done = bench(folder, "qualify", *flags, "--config", "config.yaml", "--spec", "order.yaml")
    assert done.code in (0, 1, 4), done.err
    alarms = [one for one in json.loads(done.out)["checks"] if one["status"] in ("FAIL", "INCONCLUSIVE")]
    # Two steps on shared cores give no real rates. The built-in tiny rows are spared this check too.
    alarms = [one for one in alarms if one["name"] != "spread"]
    rows, found = done.rows, {}
    if any(row["status"] == "ok" for row in rows.values()):  # or else the verdict also says that none was
        assert all(one["row"] in entries for one in alarms), alarms
    for trial in trials:
        names = trial.rows(folder)
        workers = [worker for name in names for worker in rows[name]["devices"]]
        struck = {w["device"] for w in workers if corruption.STRUCK in (done.folder / w["log"]).read_text()}
        found[trial] = struck, [one for one in alarms if one["row"] in names]
    return found


def is_right(trial: Trial, struck: set[int], alarms: list[Json]) -> bool:
    if trial.kind == "clean":
        return not struck and not alarms
    said = {(one["status"], one["action"], one["gpu"] and one["gpu"]["index"]) for one in alarms}
    return len(struck) == 1 and said == {("FAIL", "replace", *struck)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100, help="of each kind")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    arguments = parser.parse_args()
    missed = 0
    for kind in arguments.kinds:
        trials, right, victims = [Trial(kind, seed) for seed in range(arguments.trials)], 0, Counter()
        for start in range(0, len(trials), TRIALS_IN_A_RUN):
            with tempfile.TemporaryDirectory() as folder:
                found = outcomes(trials[start : start + TRIALS_IN_A_RUN], Path(folder))
            for trial, (struck, alarms) in found.items():
                victims.update(struck)
                if is_right(trial, struck, alarms):
                    right += 1
                else:
                    print(f"  {trial}: struck {struck}, and {[one['message'] for one in alarms]}")
        print(
            f"{kind}: {right} of {len(trials)} right; struck by worker {dict(sorted(victims.items()))}",
            flush=True,
        )
        missed += len(trials) - right
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
