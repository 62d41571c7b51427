"""Times `bench watch` on a made-up fleet: `python -m scripts.speed.watch FOLDER [NODES] [NIGHTS]`.

Each run has eight GPUs and the whole qualify suite, and a `result.json` of its own, about 10 GB in all.
Only the last night's runs have samples, since no others are read. FOLDER is filled only once.
"""

import os
import shutil
import subprocess
import sys
import time
from datetime import date, timedelta
from pathlib import Path

import psutil

from tests.fakes.machines import Machine


def fill(folder: Path, nodes: int, nights: int) -> None:
    first = Machine(samples=100, readings=10, host="node-0").write(folder / "template")
    text = (first / "result.json").read_text()
    for node in range(nodes):
        own = text.replace("c0de-8ff3", f"{node:04x}-0000").replace("node-0", f"node-{node}")
        own = own.replace('"serial": "', f'"serial": "{node}-')
        for night in range(nights):
            run = folder / "runs" / f"{night}-{node}"
            run.mkdir(parents=True)
            (run / "result.json").write_text(
                own.replace("2026-01-01", str(date(2026, 1, 1) + timedelta(night)))
            )
        shutil.copytree(first / "samples", run / "samples", copy_function=os.link)


def main(folder: Path, nodes: int = 100, nights: int = 365) -> None:
    if not folder.exists():
        fill(folder, nodes, nights)
    start_s, peak = time.monotonic(), 0
    command = [sys.executable, "-m", "appliance", "watch", folder / "runs", "--output", folder / "watch.html"]
    with subprocess.Popen(command) as child:
        top = psutil.Process(child.pid)
        while child.poll() is None:
            try:
                peak = max(peak, sum(one.memory_info().rss for one in (top, *top.children())))
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.2)
    wall_s, page_mb = time.monotonic() - start_s, (folder / "watch.html").stat().st_size / 1e6
    print(f"exit {child.returncode}: {wall_s:.0f} s, {peak / 1e6:.0f} MB, a page of {page_mb:.1f} MB")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
