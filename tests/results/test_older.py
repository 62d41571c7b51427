"""Typed facts: filled in for a result that has only sentences, and never read from sentences otherwise."""

import json

import pytest

from appliance.results.figures import fill_row
from appliance.results.model import Result, Row
from appliance.results.store import load_result
from appliance.results.trace import Facts, Failure, Traces
from appliance.results.warnings import WarningCode, finding_keys
from tests.fakes.results import result, row, trace
from tests.support.cli import ROOT


def test_warnings_become_findings():
    sentence = "throttled: GPU 1 reported hw_thermal; GPU 3 reported sw_thermal. Check the cooling."
    [finding] = row(warnings=[sentence]).findings
    assert (finding.code, finding.devices) == ("throttled", [1, 3])
    assert finding.evidence == "GPU 1 reported hw_thermal; GPU 3 reported sw_thermal"


@pytest.mark.parametrize(
    ("reason", "code"),
    [
        ("node 1: GPU 0 has no TF32", "no-precision"),
        ("needs 2 or more nodes (--nodes)", "too-few-nodes"),
        ("needs 2 devices, and there is 1", "too-few-devices"),
        ("a job cannot span MIG slices", "mig"),
        ("weights and optimizer state need 99.2 GiB of memory, and GPU 0 has 79.6", "too-little-memory"),
        ("needs the Python module brax, which is not installed", "missing-library"),
        ("batch 512 does not fit: out of memory", "batch-does-not-fit"),
        ("milabench did not run it", None),
    ],
)
def test_reasons_become_skip_codes(reason, code):
    assert row(status="skipped", reason=reason).skip_code == code


@pytest.mark.parametrize(
    ("name", "definition", "family", "axes"),
    [
        (
            "scaling-infer-fp16-g2-b4",
            {"precision": "fp16", "devices": 2, "batch_size": 4},
            "scaling-infer",
            3,
        ),
        ("bert-tf32-fp16", {"precision": "tf32-fp16", "batch_size": 32}, "bert", 1),
        ("bf16", {"precision": "bf16", "workload": "benchmarks.compute.matmul"}, "matmul", 1),
        ("net-b16", {"batch_size": 1}, "net-b16", 0),
    ],
)
def test_names_become_families(name, definition, family, axes):
    found = row(name, definition=definition)
    assert (found.family, found.axes) == (family, dict(list(definition.items())[:axes]))


def test_failures_get_their_kind_and_the_cause_is_marked():
    reasons = ["ended, because another rank had failed", "the loss was NaN, which is not finite, at step 3"]
    workers = [
        {"device": n, "launch": 0, "status": "failed", "reason": text} for n, text in enumerate(reasons)
    ]
    found = row(status="failed", reason=f"rank 1 (GPU 1): {reasons[1]}", devices=workers).devices
    assert [(w.failure_kind, w.is_cause) for w in found] == [("peer", False), ("not-finite", True)]
    stored = {"workers": [{"device": 0, "launch": 0, "failure": {"kind": "error", "reason": reasons[1]}}]}
    assert Traces.model_validate(stored).workers[0].failure.kind == "not-finite"


def test_a_gpu_that_was_left_out_becomes_part_of_the_inventory():
    stored = result().model_dump(mode="json")
    stored["machine"] = {"notes": ["GPU 7 is left out: nvmlDeviceGetHandleByIndex failed (GPU is lost)."]}
    assert [(gpu.index, gpu.cause) for gpu in Result.model_validate(stored).machine.left_out_gpus] == [
        (7, "lost")
    ]


def test_the_first_format_opens_with_every_stored_value_and_the_new_keys():
    folder = next((ROOT / "tests/fixtures/format-1").rglob("result.json")).parent
    stored, opened = json.loads((folder / "result.json").read_text()), load_result(folder)
    for before, now in zip(stored["rows"], opened.rows, strict=True):
        assert (now.perf, now.score, now.warnings) == (before["perf"], before["score"], before["warnings"])
        assert [finding.code for finding in now.findings] == [w.partition(":")[0] for w in before["warnings"]]
        assert now.family


def test_typed_facts_stand_whatever_the_sentences_say():
    waiting = Facts(**finding_keys([WarningCode.LOADER_BOUND.found("waited")]))
    wrong = Failure(kind="wrong-result", reason="reworded")
    traces = [trace([0.1] * 40, device=2, facts=waiting), trace([], device=5, failure=wrong)]
    stored = fill_row(row(), traces, "GPU {}".format).model_dump(mode="json")
    found = Row.model_validate(stored | {"warnings": ["throttled: reworded"], "reason": "reworded again"})
    assert [(finding.code, finding.devices) for finding in found.findings] == [("loader-bound", [2])]
    assert [(w.failure_kind, w.is_cause) for w in found.devices] == [(None, False), ("wrong-result", True)]
