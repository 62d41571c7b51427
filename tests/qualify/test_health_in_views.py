"""A hardware fault comes first in every view of a run, with no verdict asked for."""

import csv
import io
import json
from xml.etree import ElementTree

import pytest

from tests.qualify.machines import edit, h100s
from tests.qualify.rules import ends, failing

FAULTY = ends(ecc_errors=[[0, 0], [2, 2]], xids=[48])


def resumed_after_a_reboot(run):
    def add_a_clean_sitting(result):
        clean = result["health"][0]["before"]
        result["health"].append({"before": clean, "after": clean})

    edit(run / "result.json", add_a_clean_sitting)
    return run


@pytest.mark.parametrize("form", ["table", "markdown", "html", "json", "csv", "junit"])
def test_a_report_puts_a_fault_before_the_figures(command, run_of, form):
    faulty, healthy = (
        command("report", run, "--format", form).out
        for run in (resumed_after_a_reboot(run_of(**FAULTY)), run_of())
    )
    assert "uncorrectable ECC" not in healthy and "PASS" not in faulty + healthy
    if form == "csv":
        assert all(
            "GPU 7: 2 uncorrectable" in line["run_faults"] for line in csv.DictReader(io.StringIO(faulty))
        )
    else:
        assert faulty.index("uncorrectable ECC") < faulty.index("Xid 48") < faulty.index("bf16")
    if form == "junit":
        assert [ElementTree.fromstring(text).get("failures") for text in (faulty, healthy)] == ["1", "0"]
    assert "No row failed" not in faulty


def test_a_wrong_result_is_the_first_line(command, run_of):
    said = command("report", run_of(**failing("burn", "wrong-result")))
    assert said.out.startswith("FAULT GPU 7: burn gave a wrong result")


def test_a_low_power_limit_is_a_fault_as_it_is_in_a_verdict(command, run_of):
    assert "its power limit is 400 W" in command("report", run_of(cards=h100s(power_limit_mw=400_000))).out


@pytest.mark.parametrize("form", ["table", "markdown", "html", "json"])
def test_a_comparison_puts_it_first_too(command, run_of, form):
    text = command("compare", run_of(), run_of(**FAULTY), "--format", form).out
    assert text.index("uncorrectable ECC") < text.index("bf16")


@pytest.mark.parametrize("form", ["table", "markdown", "html"])
@pytest.mark.parametrize("cards", [h100s(), h100s(first=8)], ids=["the same cards", "other cards"])
def test_compare_names_one_slow_gpu_among_eight(command, run_of, form, cards):
    said = command("compare", run_of(), run_of(cards=cards, speed={3: 0.86}), "--format", form)
    assert said.code == 1 and f"GPU 3 ({cards[3]['uuid']}) is slower than the others in 3 rows" in said.out


@pytest.mark.parametrize(("before", "after"), [(1, 0.95), (0.86, 0.86), (0.86, 1)])
def test_compare_does_not_name_a_gpu_that_is_in_line_or_no_worse(command, run_of, before, after):
    said = command("compare", run_of(speed={3: before}), run_of(speed={3: after}), "--json")
    assert said.code == 0 and not any(row["slow_gpus"] for row in json.loads(said.out)["rows"])


def test_a_slower_host_copy_is_no_slow_gpu_in_a_run_that_has_no_tags(command, run_of):
    run = run_of(speed={("host-to-device", 3): 0.88})
    edit(run / "result.json", lambda result: [row.pop("tags") for row in result["rows"]])
    assert command("compare", run_of(), run).code == 0
