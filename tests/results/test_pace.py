"""How busy the GPUs were, the share of their peak, and what the views make of both."""

import csv
import io

import pytest

from appliance.hardware.model import Device, Reading
from appliance.judge.devices import standings
from appliance.judge.peak import mfu_pct
from appliance.report.exports.csv import runs_csv
from appliance.results.figures import fill_row
from appliance.results.pace import host_paced_weight
from appliance.results.trace import Facts
from appliance.results.warnings import WarningCode
from tests.fakes.results import result, row, trace
from tests.support.pages import run_as

H100, A100 = "10de:2330", "10de:20b2"


def worker(device, busy_pct, step_s=0.1, **values):
    readings = [Reading(time_s=101, utilization_pct=0), Reading(time_s=103, utilization_pct=busy_pct)]
    return trace([step_s] * 40, device=device, readings=readings, **values)


def filled(*traces, **values):
    return fill_row(row(**values), traces, "GPU {}".format)


@pytest.mark.parametrize(
    ("each", "mean", "evidence"),
    [
        ([80], 80, None),
        ([79], 79, "the GPU was idle for 21%"),
        ([0, 0], 0, "every GPU was idle for 100%"),
        ([100, 100, 40], 80, "GPU 2 was idle for 60%"),
        ([None], None, None),
        ([None, 50], None, "GPU 1 was idle for 50%"),
    ],
)
def test_idle_for_more_than_a_fifth_of_the_timed_window_is_host_bound(each, mean, evidence):
    found = filled(*(worker(*one) for one in enumerate(each)))
    assert found.gpu_busy_pct == mean
    assert found.warnings == ([WarningCode.HOST_BOUND.say(f"{evidence} of the time")] if evidence else [])


def test_the_loader_or_the_rows_nature_is_explanation_enough_and_still_counts_in_the_score():
    waiting = Facts(warnings=[WarningCode.LOADER_BOUND.say("waited")])
    loader, copies = filled(worker(0, 30, facts=waiting)), filled(worker(0, 0), tags=["host-bound"], weight=2)
    assert (loader.warnings, copies.warnings) == (waiting.warnings, [])
    assert host_paced_weight([loader, copies, filled(worker(0, 50), weight=4), filled(worker(0, 99))]) == 7
    assert host_paced_weight([filled(worker(0, 99))]) == 0
    assert host_paced_weight([filled(worker(0, None))]) is None


def test_a_rank_with_no_work_is_not_waiting_for_the_host():
    job = filled(worker(0, 95, rank=0), worker(1, 3, rank=1, items=0), plan="all")
    assert job.gpu_busy_pct == 95
    assert not [warning for warning in job.warnings if warning.startswith("host-bound")]


@pytest.mark.parametrize(("busy_pct", "slow"), [(99, True), (50, False)])
def test_a_gpu_that_waited_for_the_host_is_not_called_slow(busy_pct, slow):
    assert standings(filled(worker(0, 99), worker(1, busy_pct, step_s=0.2)))[1].slow == slow


@pytest.mark.parametrize(
    ("plan", "precision", "nodes", "expected"),
    [
        ("each", "tf32-fp16", [[H100, H100]], 100 * 200 / 989),
        ("each", "tf32", [[H100]], 100 * 200 / 494.5),
        ("all", "bf16-weights", [[H100, H100]], 100 * 100 / 989),
        ("nodes", "bf16", [[H100], [A100]], 100 * 200 / (989 + 312)),
        ("each", "bf16", [[H100, "10de:ffff"]], None),
        ("each", "fp8", [[A100]], None),
        ("each", None, [[H100]], None),
    ],
)
def test_mfu_is_for_each_gpu_and_in_the_precision_that_ran(plan, precision, nodes, expected):
    gpus = [[Device(kind="cuda", index=n, pci_id=card) for n, card in enumerate(cards)] for cards in nodes]
    traces = [worker(gpu.index, 99, node=node) for node, own in enumerate(gpus) for gpu in own]
    ran = filled(*traces, plan=plan).model_copy(update={"model_tflop_s": 200, "precision": precision})
    assert mfu_pct(ran, gpus) == pytest.approx(expected)


def test_a_slice_has_no_mfu():
    ran = filled(worker(0, None)).model_copy(update={"model_tflop_s": 20, "precision": "bf16"})
    assert mfu_pct(ran, [[Device(kind="cuda", index=0, pci_id=H100, partition="mig")]]) is None


def test_every_table_shows_both_and_the_score_says_what_the_host_paced():
    model = filled(worker(0, 61), name="convnext_large-tf32-fp16", unit="generated tokens/s")
    latency = filled(worker(0, 17), name="infer-b1", definition={"latency": True}, requested_batch_size=1)
    run = result(model.model_copy(update={"mfu_pct": 43.0}), latency)
    run = run.model_copy(update={"coverage": run.coverage.model_copy(update={"weight_host_paced": 2})})
    text = run_as("table", run)
    lines = [line.split() for line in text.splitlines()]
    assert next(line for line in lines if line[:1] == [model.name])[-2:] == ["61%", "43%"]
    assert ["busy%", "17%"] in lines
    for view in (text, run_as("markdown", run)):
        assert "weight covered 2 of 2; the host paced 2 of it" in view
    assert "| 61% | 43% |" in run_as("markdown", run)
    first = next(csv.DictReader(io.StringIO(runs_csv([run]))))
    assert (first["gpu_busy_pct"], first["mfu_pct"]) == ("61.0", "43.0")
