"""Times `compare` and the HTML report on made-up runs. Run it: python -m scripts.speed.reports"""

import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.fakes.runs import every_kind

ROWS = 130  # about as many as the suite `all` has on eight GPUs


def timed(title: str, output: Path, *arguments: str | Path) -> None:
    def cpu_s() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start_s, start_cpu_s = time.perf_counter(), cpu_s()
    subprocess.run([sys.executable, "-m", "appliance", *arguments, "--output", output], check=True)
    wall_s, size_mb = time.perf_counter() - start_s, output.stat().st_size / 1e6
    print(f"{title:32} {wall_s:5.1f} s, {cpu_s() - start_cpu_s:5.1f} s of CPU, {size_mb:4.1f} MB", flush=True)


def main(folder: Path) -> None:
    first = every_kind(folder / "run", gpus=8, extra=ROWS - 11, count=600)
    runs = [shutil.copy(first / "result.json", folder / f"{number}.json") for number in range(200)]
    timed("report, html", folder / "out.html", "report", first)
    for count in (25, 50, 100, 200):
        timed(f"compare {count} runs, table", folder / f"{count}.txt", "compare", *runs[:count])
    for ending in ("json", "md", "html"):
        timed(f"compare 100 runs, {ending}", folder / f"out.{ending}", "compare", *runs[:100])
    timed("report of 100 runs, html", folder / "out.html", "report", *runs[:99], first)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
