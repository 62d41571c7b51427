"""The bf16 product and the memory copy against plain torch on the same card, in a burst and sustained."""

from collections.abc import Iterator

from scripts.kinds import Figure
from scripts.measure.accuracy import bare
from scripts.measure.common import ON_GPU, ONE_GPU, REHEARSAL, judged, run_rows

SECONDS = 0.2 if REHEARSAL else 20
GOAL = 0.99


def measure() -> Iterator[Figure]:
    side, size_bytes = (8192, 1 << 30) if ON_GPU else (256, 1 << 26)
    product, buffer = {"size": side}, {"size_bytes": size_bytes}
    entries = {"bf16": {"params": product}, "memory-bandwidth": {"params": buffer}}
    arguments = ("--size", "full", "--select", ",".join(entries), "--duration", SECONDS, *ONE_GPU)
    rows = run_rows(*arguments, config={"benchmarks": entries})
    copy = next(case["perf"] for case in rows["memory-bandwidth"]["cases"] if case["name"] == "copy")
    for name, shape, ours, unit in (
        ("bf16", product, rows["bf16"]["perf"], "TFLOP/s"),
        ("copy", buffer, copy, "GB/s"),
    ):
        plain = bare(name, shape, SECONDS)
        baseline = f"plain torch: {plain['loop']:.4g} sustained, {plain['burst']:.4g} in a burst of 0.1 s"
        yield (
            name,
            f"{ours:.4g} {unit}, {ours / plain['loop']:.1%}",
            baseline,
            judged(ours >= GOAL * plain["loop"]),
        )
