"""The suite `llm` through the command line, and what it skips on which cards."""

import pytest

from appliance.catalog.load import load_catalog
from appliance.hardware.model import Device
from appliance.judge.comparability import mismatch
from appliance.protocol import Probed
from appliance.runner import fit
from appliance.runner.devices import DeviceSet, ProbedDevice
from tests.fakes.results import result, row
from tests.support.cli import bench, run, write_config

CATALOG = load_catalog()
SUITE = [name for name in CATALOG.suites["llm"] if name != "pretrain-8b-multinode"]
SMALL = {name for name in SUITE if "-1b" in name}
SMALL |= {"attention", "serve-8b-c1", "serve-8b-c8", "serve-8b-fp8-c1", "serve-8b-fp8-c32"}
MIDDLE = SMALL | {
    "serve-8b-c32",
    "serve-8b-fp8-c128",
    "serve-8b-long-c16",
    "pretrain-8b-slice-fp8",
    "pretrain-moe-slice",
}
SEVENTY = {"serve-70b-c1", "serve-70b-c32"}
# These run the same code as a row that is left.
ALIKE = ["serve-1b-*", "serve-8b-*c8", "serve-8b-*c32", "*-c128", "*-c256", "serve-70b-c1", "pretrain-1b"]
ALIKE += ["serve-8b-long-c16", "pretrain-8b-slice"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("memory_mib", "count", "fitting"),
    [
        (24064, 1, SMALL),
        (45589, 1, MIDDLE),
        (81080, 1, set(SUITE) - SEVENTY - {"serve-8b-c256", "pretrain-8b"}),
        (81080, 2, set(SUITE) - {"serve-8b-c256", "pretrain-8b"}),
        (81080, 3, set(SUITE) - SEVENTY - {"serve-8b-c256"}),
        (143156, 1, set(SUITE) - {"serve-70b-c32"}),
    ],
)
def test_what_cannot_fit_is_skipped_before_it_is_launched(memory_mib, count, fitting):
    gpus, probed = (
        [Device(kind="cuda", index=n) for n in range(count)],
        Probed(memory_mib=memory_mib, tf32=True, bf16=True, fp8=True),
    )
    cards = DeviceSet("cuda", None, [ProbedDevice(gpu, gpu, probed) for gpu in gpus])
    assert {name for name in SUITE if not fit.why_skipped(CATALOG.benchmark(name, "full"), cards)} == fitting


def test_a_row_that_was_not_captured_does_not_compare_with_one_that_was():
    assert "captured against uncaptured" in mismatch(row(captured=True), row(), result(), result())


@pytest.mark.slow
@pytest.mark.parametrize(
    "left_out", [ALIKE, pytest.param([], marks=pytest.mark.nightly)], ids=["some", "all"]
)
def test_the_suite_runs_on_two_workers_and_is_ranked(tmp_path, left_out):
    flags = [word for name in left_out for word in ("--exclude", name)]
    done = run(tmp_path, "--workers", 2, "--suite", "llm", "--config", write_config(tmp_path), *flags)
    assert done.code == 0, done.err
    assert {name for name, one in done.rows.items() if one["status"] != "ok" and "fp8" not in name} == {
        "pretrain-8b-multinode"
    }
    served = done.rows["serve-70b-c32"]
    assert served["series"].keys() == {"ttft", "tpot"} and served["kernels"] == {"attention": "masked"}
    assert served["parameters"] == done.rows["serve-8b-c1"]["parameters"] and not served["compiled"]
    assert [bool(worker["series"]) for worker in served["devices"]] == [True, False]
    assert bench(tmp_path, "rank", done.folder, done.folder, "--price", "1", "--price", "2").code == 0


@pytest.mark.nightly
def test_serving_and_sharded_pretraining_compile(tmp_path):
    """On the CPU. `make rehearse` compiles them for a GPU."""
    config = write_config(tmp_path)
    done = run(tmp_path, "--select", "serve-8b-c8,pretrain-8b", "--compile", "--config", config)
    assert done.code == 0 and [one["compiled"] for one in done.rows.values()] == [True, True], done.out
