"""What the harness costs: for a step, for a row, and to start."""

import sys
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from statistics import median

from scripts.kinds import Figure
from scripts.measure import empty
from scripts.measure.common import run_result, scratch, wall_s
from tests.fakes.hardware import Sysroot, h100, nvml_env

ROWS = "fp32,resnet50-noio,bert-fp32,t5,focalnet,infer-resnet50-b1"
LIBRARIES = "import torch, torchvision, timm; from transformers import BertForMaskedLM"


def step_cost() -> Figure:
    entry = {"workload": empty.__file__, "unit": "steps/s"}
    [row] = run_result("--device", "cpu", "--size", "full", config={"benchmarks": {"empty": entry}})["rows"]
    steps, count, start_s = empty.run(None, None), 5_000_000, time.perf_counter()
    for _ in range(count):
        next(steps)
    bare_us = 1e6 * (time.perf_counter() - start_s) / count
    cost_us = 1e6 / row["perf"] - bare_us
    return (
        "Harness cost per step",
        f"{cost_us:.2f} µs",
        f"on top of an empty loop's {bare_us:.2f} µs",
        cost_us < 5,
    )


def row_cost() -> Figure:
    """The whole run's time, less every row's building, warming and measuring."""
    result = run_result("--device", "cpu", "--select", ROWS)
    whole_s = (
        datetime.fromisoformat(result["finished"]) - datetime.fromisoformat(result["started"])
    ).total_seconds()
    inside_s = sum(
        worker["warmup_s"] + worker["measured_s"] for row in result["rows"] for worker in row["devices"]
    )
    cost_s = (whole_s - inside_s) / len(result["rows"])
    fresh_s = median(wall_s([sys.executable, "-c", LIBRARIES]) for _ in range(3))
    return (
        "Time per row beyond its steps",
        f"{cost_s:.2f} s",
        f"a fresh python: {fresh_s:.1f} s",
        cost_s < min(1, fresh_s / 5),
    )


def start_costs() -> Iterator[Figure]:
    programs = Path(sys.executable).parent
    commands = [["bench", "--help"], ["bench", "list"], ["bench-host", "--help"]]
    baseline = [sys.executable, "-c", "import typer, pydantic, rich"]
    rounds = [
        [wall_s(baseline), *(wall_s([programs / name, word]) for name, word in commands)] for _ in range(15)
    ]
    base_s, *each_s = map(median, zip(*rounds, strict=True))
    for command, seconds in zip(commands, each_s, strict=True):
        ours = f"{seconds:.2f} s, {seconds / base_s:.1f} times"
        yield (
            " ".join(command),
            ours,
            f"importing typer, pydantic and rich: {base_s:.2f} s",
            seconds <= 3 * base_s,
        )


def check_cost() -> Figure:
    with scratch() as folder:
        fake = Sysroot(folder).env | nvml_env([h100(number) for number in range(8)])
        command = [
            "env",
            *(f"{name}={value}" for name, value in fake.items()),
            sys.executable,
            "-m",
            "appliance",
            "check",
        ]
        seconds = median(wall_s(command) for _ in range(9))
    return "bench check, on eight fake GPUs", f"{seconds:.2f} s", "", seconds < 2


def measure() -> Iterator[Figure]:
    yield step_cost()
    yield row_cost()
    yield from start_costs()
    yield check_cost()
