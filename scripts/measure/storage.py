"""The storage rows beside fio, in one folder and with the same sizes. `STORAGE` names the folder.

fio runs as many threads of blocking direct I/O as a row does. Each side's figure is the median of its turns.
"""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.storage.large_files import BLOCK_BYTES, FILES, RANDOM_READ_BYTES
from scripts.kinds import Figure, Json
from scripts.measure.common import run_rows

SIZE, SMALL_FILES, TURNS, GOAL = 4 << 30, 1000, 3, 0.9
COMMON = ["--name=job", "--thread", "--group_reporting", "--output-format=json"]


def fio(folder: Path, *flags: str) -> Json:
    said = subprocess.run(["fio", *COMMON, f"--directory={folder}", *flags], capture_output=True, check=True)
    return json.loads(said.stdout[said.stdout.index(b"{") :])["jobs"][0]


def large(folder: Path, kind: str, block: int, threads: int, *flags: str) -> float:
    sizes = [
        f"--bs={block}",
        f"--numjobs={threads}",
        f"--size={SIZE // threads}",
        f"--nrfiles={FILES // threads}",
    ]
    job = fio(folder, f"--rw={kind}", "--direct=1", "--file_service_type=sequential", *sizes, *flags)
    return job["write" if kind == "write" else "read"]["bw_bytes"] / 1e9


def small(folder: Path) -> float:
    """fio has a job for each phase. It counts whole milliseconds, so it gets ten steps' files."""
    count = 10 * SMALL_FILES
    files = [
        "--numjobs=4",
        f"--nrfiles={count // 4}",
        "--filesize=4k",
        "--bs=4k",
        "--openfiles=1",
        "--fallocate=none",
    ]
    phases = [
        ("write", ["--rw=write", "--direct=1", "--create_on_open=1"]),
        ("read", ["--ioengine=filestat"]),
        ("read", ["--rw=read", "--direct=1"]),
        ("read", ["--ioengine=filedelete"]),
    ]
    return count / sum(fio(folder, *files, *flags)[side]["runtime"] / 1000 for side, flags in phases)


BY_FIO = {
    "checkpoint-write": lambda folder: large(folder, "write", BLOCK_BYTES, 4, "--fsync_on_close=1"),
    "checkpoint-read": lambda folder: large(folder, "read", BLOCK_BYTES, 4, "--loops=2"),
    "storage-random-read": lambda folder: large(
        folder, "randread", RANDOM_READ_BYTES, 16, "--time_based", "--runtime=5"
    ),
    "storage-small-files": small,
}


def measure() -> Iterator[Figure]:
    if not shutil.which("fio"):
        yield "storage", "fio is not installed", "", None
        return
    sizes = {name: {"params": {"size_bytes": SIZE}} for name in BY_FIO if name != "storage-small-files"}
    for name, by_fio in BY_FIO.items():
        ours, theirs = [], []
        for _ in range(TURNS):
            with tempfile.TemporaryDirectory(dir=os.environ.get("STORAGE")) as folder:
                flags = ["--device", "cpu", "--size", "full", "--select", name, "--storage", folder]
                row = run_rows(*flags, config={"benchmarks": sizes})[name]
                ours.append(row["perf"])
                theirs.append(by_fio(folder))
        share = median(ours) / median(theirs)
        figures = f"{median(ours):.4g} {row['unit']} on {row['storage']['file_system']}, {share:.0%} of fio's"
        turns = f"ours {min(ours):.4g} to {max(ours):.4g}, fio {min(theirs):.4g} to {max(theirs):.4g}"
        yield name, figures, turns, share >= GOAL
