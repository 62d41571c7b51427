"""The bf16 product and the memory copy against plain torch on the same card, in a burst and sustained."""

import torch

from tests.measure.accuracy import bare
from tests.measure.common import ONE_GPU, run_rows

SECONDS = 20
GOAL = 0.99


def measure():
    side, size_bytes = (8192, 1 << 30) if torch.cuda.is_available() else (256, 1 << 26)
    entries = {"bf16": {"params": {"size": side}}, "memory-bandwidth": {"params": {"size_bytes": size_bytes}}}
    arguments = ("--size", "full", "--select", ",".join(entries), "--duration", SECONDS, *ONE_GPU)
    rows = run_rows(*arguments, config={"benchmarks": entries})
    copy = next(case["perf"] for case in rows["memory-bandwidth"]["cases"] if case["name"] == "copy")
    for name, size, ours, unit in (
        ("bf16", side, rows["bf16"]["perf"], "TFLOP/s"),
        ("copy", size_bytes, copy, "GB/s"),
    ):
        plain = bare(name, size, SECONDS)
        baseline = f"plain torch: {plain['loop']:.4g} sustained, {plain['burst']:.4g} in a burst of 0.1 s"
        yield name, f"{ours:.4g} {unit}, {ours / plain['loop']:.1%}", baseline, ours >= GOAL * plain["loop"]
