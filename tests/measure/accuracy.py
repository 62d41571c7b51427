"""Our figures against a bare loop and torch.utils.benchmark, in turns, each in a new process."""

import json
import subprocess
import sys
from statistics import fmean, stdev

from tests.measure.common import ONE_GPU, run_rows
from tests.support.cli import ROOT

ROUNDS, SECONDS = 4, 5
# The matrix's side or the batch. The CPU takes the full models with less at a time.
ON_GPU = {"fp32": 8192, "resnet50-noio": 256, "bert-fp32": 32, "infer-resnet50-b1": 1}
ON_CPU = {"fp32": 2048, "resnet50-noio": 2, "bert-fp32": 1, "infer-resnet50-b1": 1}


def bare(name, size, seconds=SECONDS):
    command = [sys.executable, "-m", "tests.measure.bare", name, str(size), str(seconds)]
    return json.loads(subprocess.check_output(command, cwd=ROOT, stderr=subprocess.DEVNULL))


def measure():
    sizes = ON_GPU if ONE_GPU else ON_CPU
    entries = {
        name: {"params": {"size": n}} if name == "fp32" else {"batch_size": n} for name, n in sizes.items()
    }
    arguments = ("--size", "full", "--select", ",".join(sizes), "--duration", SECONDS, *ONE_GPU)
    found = {name: {"ours": [], "loop": [], "timer": []} for name in sizes}
    for _ in range(ROUNDS):
        for name, row in run_rows(*arguments, config={"benchmarks": entries}).items():
            for way, rate in (bare(name, sizes[name]) | {"ours": row["perf"]}).items():
                found[name].get(way, []).append(rate)
    for name, rates in found.items():
        ours = fmean(rates["ours"])
        for way, title in (("loop", "a bare loop"), ("timer", "torch.utils.benchmark")):
            base = fmean(rates[way])
            noise = (max(rates[way]) - min(rates[way])) / base
            met = abs(ours / base - 1) <= max(0.01, noise)
            yield f"{name} against {title}", f"{ours / base - 1:+.1%}", f"its runs span {noise:.1%}", met
        print(f"  {name}: " + "; ".join(f"{way} {fmean(r):.4g} ± {stdev(r):.2g}" for way, r in rates.items()))
