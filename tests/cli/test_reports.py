"""`report`, `compare` and `import`, from the command line."""

import json
import subprocess
import sys

import pytest

from tests.fakes.runs import gpu_run, measured, save
from tests.support.cli import ROOT, bench

REAL = ROOT / "tests/fixtures/format-1"
TABLE = """\
bench | fail | n | perf | sem% | std% | peak_memory | score | weight
fp32  |    0 | 2 | 5.00 | 0.1% | 1.0% |           9 | 10.00 |   1.00
"""
pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("file", "start"),
    [("a.html", "<!DOCTYPE"), ("a.csv", "run,name"), ("a.md", "## "), ("new/a.xml", "<?xml")],
)
def test_the_format_follows_the_files_ending(tmp_path, file, start):
    assert bench(tmp_path, "report", REAL, "--output", file).code == 0
    text = (tmp_path / file).read_text()
    assert text.startswith(start)
    assert "bert-fp16" in text


def test_price(tmp_path):
    run = save(tmp_path / "a", gpu_run(measured()))
    assert (
        "Price per point: 25.00 (at a price of 2,500)" in bench(tmp_path, "report", run, "--price", 2500).out
    )
    document = json.loads(bench(tmp_path, "report", run, "--price", 2500, "--json").out)
    assert document["price_per_point"] == pytest.approx(25)


def test_compare_exit_codes_and_json(tmp_path):
    rows = {"base": measured(), "fast": measured(perf=150), "slow": measured(perf=50)}
    for name, row in (rows | {"other": measured(compiled=True)}).items():
        save(tmp_path / name, gpu_run(row))
    assert [bench(tmp_path, "compare", "base", name).code for name in ("fast", "other")] == [0, 4]
    done = bench(tmp_path, "compare", "base", "fast", "slow", "other", "--json")
    assert done.code == 1
    assert [
        (row["run"], row["name"], row["ratio"], row["verdict"]) for row in json.loads(done.out)["rows"]
    ] == [
        ("fast", "row", 1.5, "faster"),
        ("slow", "row", 0.5, "slower"),
        ("other", "row", 1, "not-comparable"),
    ]


def test_import_makes_a_folder_for_each_table(tmp_path):
    (tmp_path / "my notes.txt").write_text(f"before\n{TABLE}\nafter\n{TABLE}")
    done = bench(tmp_path, "import", "my notes.txt")
    assert "2 x unknown GPU\nRun my-notes-1" in done.out
    for name in ("my-notes-1", "my-notes-2"):
        assert "Imported from my notes.txt" in (tmp_path / "results" / name / "report.html").read_text()
    assert bench(tmp_path, "import", "my notes.txt").code == 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["report", "a", "--price", "nan"], "above 0"),
        (["report", "a", "a", "--price", "5"], "one run"),
        (["report", "a", "--json", "--format", "csv"], "contradict"),
        (["report", "a", "--output", "a/samples/x.json"], "would overwrite"),
        (["report", "a", "--format", "multi-gpu"], "scaling"),
        (["compare", "a", "a", "--margin", "-1"], "--margin"),
        (["compare", "a", "a", "--output", "a/result.json"], "would overwrite"),
        (["compare", "a", "missing"], "Cannot read missing"),
        (["import", "a"], "already a run"),
    ],
)
def test_refusals(tmp_path, arguments, words):
    save(tmp_path / "a", gpu_run(measured()), {"samples/x.json": "{}"})
    done = bench(tmp_path, *arguments)
    assert (done.code, done.out) == (2, "")
    assert words in done.err


def test_help_loads_no_heavy_library():
    code = "import sys, appliance.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert not {"numpy", "pydantic", "scipy"} & set(loaded)
