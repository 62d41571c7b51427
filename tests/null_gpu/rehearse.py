"""Runs the main suites at full size on the null GPU, through the command line. It exits 1 on any fault."""

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from appliance.catalog.load import load_catalog
from appliance.catalog.select import select
from appliance.cluster_key import KEY_VARIABLE, new_key
from appliance.judge.model import EXIT_CODES
from appliance.results.store import load_result
from appliance.runner.memory import NEARLY_FULL
from tests.null_gpu.cards import BUILD, CARDS, null_gpu_env
from tests.null_gpu.faults import count_faults, row_faults
from tests.null_gpu.known import CANNOT_RUN, reason_in
from tests.null_gpu.record import FOLDER_VARIABLE, WorkerRecord

SUITES = ("llm", "standard", "classic", "qualify", "standard-2026")
JOB_SIZES = (2, 4, 8)  # a job runs on the fewest GPUs that it fits with room to spare
BENCH = (sys.executable, "-m", "appliance")
BRIEFLY = ("--device", "cuda", "--config", Path(__file__).with_name("brief.yaml"), "--duration", "0.001")
RUNS = BUILD.parent / "rehearsal"


@dataclass(frozen=True)
class Launch:
    """One run of bench."""

    card: str
    suite: str | None  # None for jobs, which are gathered from all the suites
    gpus: int  # on all nodes together
    nodes: int = 1

    @property
    def name(self):
        where = f"{self.gpus}-gpus" + f"-on-{self.nodes}-nodes" * (self.nodes > 1)
        return f"{self.card}/{self.suite or where}"


def outlook(card, gpus):
    """By row, what `bench list` says will happen on so many of this card."""
    listed = subprocess.check_output([*BENCH, "list", "--json"], env=null_gpu_env(CARDS[card], gpus))
    return {row["name"]: row["here"] for row in json.loads(listed)}


def plan(card, wanted):
    """The rows of each launch with their outlooks, and the reason for each row that is in none."""
    catalog, launches, left_out = load_catalog(), defaultdict(dict), {}
    outlooks = {gpus: outlook(card, gpus) for gpus in (1, *JOB_SIZES)}
    for name in wanted:
        entry = catalog.entries[name]
        # A job over two nodes needs as much as its twin on one, which `bench list` can judge.
        twin = name if entry.plan != "nodes" else _twin_on_one_node(catalog, name)
        sizes = (1,) if entry.plan == "each" else JOB_SIZES
        gpus = min(sizes, key=lambda size: _crowding(outlooks[size][twin], CARDS[card]))
        expected = outlooks[gpus][twin]
        if catalog.entries[twin].params != entry.params:
            expected = expected | {"memory_mib": None}
        if entry.links:  # its twin is skipped for want of adapters, which NCCL can do without between nodes
            gpus, expected = 2, expected | {"skip": None}
        if reason := reason_in(CANNOT_RUN, name) or expected["skip"]:
            left_out[name] = reason
        elif entry.plan == "each":
            suite = next((suite for suite in SUITES if name in catalog.suites[suite]), "all")
            launches[Launch(card, suite, gpus)][name] = expected
        else:
            launches[Launch(card, None, gpus, 2 if entry.plan == "nodes" else 1)][name] = expected
    return launches, left_out


def _crowding(expected, card):
    """Lowest for a row that fits with room to spare, and highest for one that is skipped."""
    return bool(expected["skip"]), (expected["memory_mib"] or 0) > NEARLY_FULL * card.memory_mib


def _twin_on_one_node(catalog, name):
    own = catalog.entries[name]
    alike = [
        other
        for other, entry in catalog.entries.items()
        if (entry.plan, entry.workload, entry.parameters) == ("all", own.workload, own.parameters)
    ]
    return max(alike, key=lambda other: catalog.entries[other].params == own.params)


def run(launch, expected):
    """Prints the launch's faults, and returns their number."""
    folder = RUNS / launch.name
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "workers").mkdir(parents=True)
    began_s = time.monotonic()
    codes = [node.wait() for node in _start_nodes(launch, list(expected), folder)]
    faults = []
    # The null GPU's rates mean nothing, so any verdict will do.
    if not set(codes) <= (set(EXIT_CODES.values()) if launch.suite == "qualify" else {0}):
        faults.append(f"{launch.name}: bench exited with {max(codes)}; see {folder}")
    if (folder / "run").exists():
        rows = {row.name: row for row in load_result(folder / "run").rows}
        entries = load_catalog().entries
        records = [
            WorkerRecord.model_validate_json(file.read_text()) for file in (folder / "workers").iterdir()
        ]
        for name, own in expected.items():
            found = ["it did not run"]
            if name in rows:
                workers = [record for record in records if record.row == name]
                found = row_faults(rows[name], own, workers, CARDS[launch.card].memory_mib)
                found = [*found, *count_faults(rows[name], entries[name])]
            faults += [f"{launch.card}: {name}: {fault}" for fault in found]
    print(f"{launch.name}: {len(expected)} rows in {time.monotonic() - began_s:.0f} s", flush=True)
    for fault in faults:
        print(f"FAULT {fault}", flush=True)
    return len(faults)


def _start_nodes(launch, names, folder):
    command = ["qualify"] if launch.suite == "qualify" else ["run", "--suite", launch.suite or "all"]
    command += [*BRIEFLY, "--select", ",".join(names), "--output", folder, "--run-name", "run"]
    env = null_gpu_env(CARDS[launch.card], launch.gpus) | {FOLDER_VARIABLE: str(folder / "workers")}
    if launch.nodes > 1:
        command += ["--nodes", str(launch.nodes), "--rendezvous", f"127.0.0.1:{_free_port()}"]
        env[KEY_VARIABLE] = new_key()
    started = []
    for node in range(launch.nodes):
        own = ["--node-rank", str(node)] if launch.nodes > 1 else []
        own += ["--gpus", ",".join(map(str, range(node, launch.gpus, launch.nodes)))]
        with (folder / f"node{node}.log").open("w") as log:
            started.append(subprocess.Popen([*BENCH, *command, *own], env=env, stdout=log, stderr=log))
    return started


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def main():
    parser = argparse.ArgumentParser(prog="make rehearse", description=__doc__)
    parser.add_argument("cards", nargs="*", metavar="CARD", help=f"default: {' '.join(CARDS)}")
    parser.add_argument("--select", action="append", default=[], help="other rows, as for bench run")
    parser.add_argument("--exclude", action="append", default=[])
    asked = parser.parse_args()
    if unknown := [card for card in asked.cards if card not in CARDS]:
        parser.error(f"there is no card {unknown[0]!r}. The cards are {', '.join(CARDS)}.")
    catalog = load_catalog()
    in_suites = [name for suite in SUITES for name in catalog.suites[suite]]
    wanted = select(catalog, include=asked.select or in_suites, exclude=asked.exclude).weights
    began_s, launches = time.monotonic(), {}
    for card in asked.cards or CARDS:
        own, left_out = plan(card, wanted)
        launches |= own
        for name, reason in left_out.items():
            print(f"{card}: {name} is left out: {reason}")
    launches = dict(sorted(launches.items(), key=lambda one: -one[0].gpus * len(one[1])))  # the longest first
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        faults = sum(pool.map(run, launches, launches.values()))
    count = sum(map(len, launches.values()))
    print(f"{count} rows rehearsed in {time.monotonic() - began_s:.0f} s, with {faults} faults.")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
