"""The Triton kernel for decode attention: its values in the interpreter, and that it compiles."""

import json
import os
import re
import subprocess
import sys

import pytest
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from benchmarks.llm import split_attention as kernels
from benchmarks.llm.shapes import SHAPES
from tests.support.cli import ROOT

LLAMA = {"heads": 8, "kv_heads": 2, "width": 128}
CASES = {
    "one split": LLAMA | {"lengths": [1, 63, 64, 65, 200], "splits": 1},
    "splits, some of them empty": LLAMA | {"lengths": [1, 64, 129, 700], "splits": 4},
    "groups of eight": {"heads": 8, "kv_heads": 1, "width": 128, "lengths": [300], "splits": 2},
    "narrow heads": {"heads": 8, "kv_heads": 2, "width": 64, "lengths": [130, 5], "splits": 2},
    "sizes that fill no tile": {"heads": 6, "kv_heads": 2, "width": 24, "lengths": [70, 9], "splits": 2},
    "scores that would overflow": LLAMA | {"lengths": [500], "splits": 4, "sharpness": 60},
    "its own choice of splits": LLAMA | {"lengths": [400, 90], "splits": None},
    "fp16": LLAMA | {"lengths": [333, 2], "splits": 4, "dtype": "float16"},
}
# Each with the shared memory that one program may have, in KiB.
TARGETS = {
    "sm_80": (GPUTarget("cuda", 80, 32), 163),
    "sm_90": (GPUTarget("cuda", 90, 32), 227),
    "sm_100": (GPUTarget("cuda", 100, 32), 227),
    "sm_120": (GPUTarget("cuda", 120, 32), 99),
    "gfx942": (GPUTarget("hip", "gfx942", 64), 64),
    "gfx950": (GPUTarget("hip", "gfx950", 64), 160),
}


@pytest.fixture(scope="module")
def errors():
    """In a process of its own, since Triton chooses the interpreter when it is imported."""
    command = [
        sys.executable,
        "-m",
        "tests.workloads.split_attention_values",
        json.dumps(list(CASES.values())),
    ]
    printed = subprocess.check_output(command, env=os.environ | {"TRITON_INTERPRET": "1"}, cwd=ROOT)
    return dict(zip(CASES, json.loads(printed), strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_its_values_are_float64s(errors, case):
    assert errors[case] < (2e-3 if case == "fp16" else 1e-4)


@pytest.mark.parametrize(
    ("slots", "capacity", "splits"),
    [(1, 2047, 16), (32, 2047, 8), (256, 2047, 1), (1, 9215, 32), (1, 100, 1)],
)
def test_few_requests_are_split_more_ways_on_an_h100(slots, capacity, splits):
    assert kernels.split_count(8 * slots, capacity, 132) == splits


def compiled_for(target, kernel, pointers, constants):
    constants = {name: value for name, value in constants.items() if name in kernel.arg_names}
    aligned = {(place,): [["tt.divisibility", 16]] for place in range(len(pointers))}
    types = dict(zip(kernel.arg_names, pointers + ["constexpr"] * len(constants), strict=True))
    return triton.compile(ASTSource(kernel, types, constants, aligned), target=target)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["llama-3.2-1b", "llama-3.1-8b"])
@pytest.mark.parametrize("name", TARGETS)
def test_it_compiles_to_matrix_instructions_and_wide_loads(name, model, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    (target, shared_kib), shape = TARGETS[name], SHAPES[model]
    sizes = kernels.constants(shape.heads, shape.kv_heads, shape.head_width, 2047, 4)
    attend = compiled_for(target, kernels.attend_to_split, [*["*bf16"] * 3, "*i32", "*fp32", "*fp32"], sizes)
    join = compiled_for(target, kernels.join_splits, ["*fp32", "*fp32", "*bf16"], sizes)
    assert attend.kernel and join.kernel and attend.metadata.shared <= shared_kib << 10
    if target.backend == "cuda":
        assert "mma.sync" in attend.asm["ptx"] and "cp.async" in attend.asm["ptx"]
    else:
        assert "v_mfma" in attend.asm["amdgcn"] and re.search(r"global_load\w*_dwordx4", attend.asm["amdgcn"])
