"""Times `bench qualify` on a made-up fleet: `python -m scripts.speed.qualify FOLDER [NODES]`.

Each node has eight GPUs and the whole suite, with as many samples and readings as a row of 5 s gives. The
nodes' sample files are hard links to the first's, to spare the disk; each is still read and recomputed.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from tests.fakes.machines import Machine


def main(folder: Path, count: int) -> None:
    first = Machine(samples=100, readings=10, host="node-0").write(folder / "0")
    text, runs = (first / "result.json").read_text(), [first]
    for number in range(1, count):
        runs.append(folder / str(number))
        shutil.copytree(first / "samples", runs[-1] / "samples", copy_function=os.link)
        own = text.replace("c0de-8ff3", f"{number:04x}-0000").replace("node-0", f"node-{number}")
        (runs[-1] / "result.json").write_text(own)
    size_mb = sum(path.stat().st_size for path in first.rglob("*.json")) / 1e6
    start_s = time.monotonic()
    done = subprocess.run(
        [sys.executable, "-m", "appliance", "qualify", *runs], capture_output=True, text=True
    )
    wall_s, used = time.monotonic() - start_s, os.times()
    print((done.stdout or done.stderr).splitlines()[-1])
    cpu_s = used.children_user + used.children_system
    print(f"{count} nodes of {size_mb:.1f} MB: {wall_s:.1f} s, {cpu_s:.1f} s of CPU, {os.cpu_count()} cores")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 1000)
