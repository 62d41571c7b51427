"""Every parser, on seeded damage to a good file: it gives an answer or a clear refusal, and never a crash."""

import contextlib
import io
import json
import random
import re

import pytest

from appliance.catalog.load import Catalog, _add
from appliance.errors import UsageError
from appliance.report.html import runs_html
from appliance.report.terminal import show_result
from appliance.report.text import console
from appliance.results.imports.load import read_runs
from appliance.results.store import load_result
from appliance.runner.scheduler import find_nodes
from tests.imports.test_milabench_runs import poll, process
from tests.imports.test_phoronix import COMPOSITE
from tests.imports.test_tables import NEW, OLD, SYSTEM
from tests.support.cli import ROOT

TRIALS = 150
WORD = re.compile(r'"[^"\n]*"|[\w.+-]+')
ODD = [
    "",
    "0",
    "-1",
    "1e308",
    "1e-320",
    "9" * 400,
    "NaN",
    "null",
    "true",
    "[]",
    "{}",
    '""',
    '"\\ud800"',
    "é",
    "*",
    "2.5",
]
CONFIG = """\
benchmarks:
  mine-{precision}:
    workload: some.module
    unit: items/s
    matrix: {precision: [fp32, bf16], devices: doubling, batch_size: [1, 2]}
    plan: all
    params: {width: 3}
    tiny: {params: {width: 1}, timing: {max_s: 1}}
  other: {like: mine-fp32-g1-b1, weight: 2, tags: [a], timing: {min_s: 2}}
suites: {one: {other: 1}, two: ["mine-*"]}
timing: {min_s: 1, max_s: 3}
"""


def damaged(text, chance):
    for _ in range(chance.choice([1, 1, 2, 3])):
        start, end = chance.choice([word.span() for word in WORD.finditer(text)] or [(0, 0)])
        lines = text.splitlines(keepends=True) or [""]
        line = chance.randrange(len(lines))
        text = chance.choices(
            [
                text[:start] + chance.choice(ODD) + text[end:],
                text[:start],
                "".join(lines[:line] + lines[line + 1 :]),
                "".join(lines[: line + 1] + lines[line:]),
            ],
            weights=[8, 1, 1, 1],
        )[0]
    return text


def shown(result, folder):
    json.dumps(result.model_dump(mode="json"), allow_nan=False)
    show_result(console(io.StringIO()), result)
    runs_html([(folder, result)])


def read_config(path):
    catalog = Catalog(device_counts=[1, 2])
    _add(catalog, path, built_in=False)
    for name in catalog.entries:
        catalog.benchmark(name, "tiny").fingerprint()


def read_import(path):
    for run in read_runs(path.parent if path.suffix == ".data" else path):
        shown(run.result, path.parent)


FILES = {
    "config.yaml": (CONFIG, read_config),
    "result.json": (
        (ROOT / "tests/fixtures/format-1/result.json").read_text(),
        lambda path: shown(load_result(path), path.parent),
    ),
    "2023.txt": (OLD, read_import),
    "2024.txt": (SYSTEM + NEW, read_import),
    "composite.xml": (COMPOSITE, read_import),
    "net.D0.data": (process(rates=(1, 2, 3, 4, 5), events=[poll(100)]), read_import),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file(tmp_path, name):
    (good, read), path, outcomes = FILES[name], tmp_path / name, set()
    for seed in range(TRIALS):
        path.write_text(damaged(good, random.Random(seed)))
        try:
            read(path)
            outcomes.add("read")
        except UsageError:
            outcomes.add("refused")
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert outcomes == {"read", "refused"}


def test_a_damaged_rendezvous():
    for seed in range(TRIALS):
        chance = random.Random(seed)
        env = {"SLURM_JOB_NODELIST": damaged("gpu[08-11,13],b", chance), "SLURM_NODEID": damaged("1", chance)}
        with contextlib.suppress(UsageError):
            nodes = find_nodes(2, None, chance.choice([None, damaged("[fd00::1]:29500", chance)]), env)
            assert nodes.rank < 2
            assert 0 < nodes.port < 65536
            assert re.fullmatch(r"[\w.:-]+", nodes.host)
