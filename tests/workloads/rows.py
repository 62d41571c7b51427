"""The catalog's rows as test parameters, and a way to run one in this process.

Each `exceptions_*.py` beside this file has `EXCEPTIONS = {row name or glob: {check: reason}}`, where the
check is one of `CHECKS`. The test is then skipped with that reason. A row excused from `meta` has its
parameters and FLOPs counted on the CPU instead, so it must be a small model.
"""

import importlib
import random
from contextlib import closing, contextmanager
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pytest
import torch

from appliance.catalog.load import load_catalog
from appliance.worker.loading import load
from appliance.worker.precision import HALF_TYPES, Precision
from appliance.workload import Context

CHECKS = {"dtype", "learning", "gradients", "items", "meta", "flops", "fake-cuda"}
CATALOG = load_catalog()
ROWS = {name: entry for name, entry in CATALOG.entries.items() if entry.plan == "each"}
EXCEPTIONS = [
    item
    for file in sorted(Path(__file__).parent.glob("exceptions_*.py"))
    for item in importlib.import_module(f"tests.workloads.{file.stem}").EXCEPTIONS.items()
]


def excuse(name, check):
    """Why the row is excused from the check, if it is."""
    reasons = (checks.get(check) for pattern, checks in EXCEPTIONS if fnmatchcase(name, pattern))
    return next(filter(None, reasons), None)


def rows(check=None, where=lambda entry: True, *, by_dtype=False):
    """Parametrises `name`. Of rows that run the same code on the same model, the last stands for all."""
    distinct = {}
    for name, entry in ROWS.items():
        if where(entry):
            work = entry.workload, entry.params, entry.tiny.params, entry.parameters, entry.gflop_per_item
            distinct[repr((work, by_dtype and HALF_TYPES.get(entry.precision)))] = name
    cases = [
        pytest.param(name, marks=[pytest.mark.skip(reason=why)] if (why := excuse(name, check)) else [])
        for name in distinct.values()
    ]
    return pytest.mark.parametrize("name", cases)


def tagged(*tags):
    return lambda entry: bool(set(tags) & set(entry.tags))


def seed(number=0):
    random.seed(number)
    np.random.seed(number)
    torch.manual_seed(number)


@contextmanager
def running(name, scratch, *, size="tiny", device="cpu", precision=None, batch_size=None, params=None):
    """The row's context and its steps, in the row's own precision unless another is given."""
    benchmark = CATALOG.benchmark(name, size)
    benchmark = benchmark.model_copy(update={"params": benchmark.params | (params or {})})
    device = torch.device(device)
    ctx = Context(
        device=device,
        batch_size=(batch_size or benchmark.batch_size) if benchmark.batch_size else 1,
        precision=Precision(precision or benchmark.precision, device),
        scratch=scratch,
    )
    run, threads = load(benchmark), torch.get_num_threads()
    torch.set_num_threads(ctx.cpus)
    seed()
    try:
        with closing(run(ctx)) as steps:
            yield ctx, steps
    finally:
        torch.set_num_threads(threads)
