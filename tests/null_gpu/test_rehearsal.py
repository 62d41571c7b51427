"""That the null GPU shows what it should, and that the catalog's memory needs are its peaks."""

import json
from pathlib import Path

import pytest
import yaml

from appliance.catalog.footprints import footprint_of, footprints
from appliance.catalog.load import load_catalog
from appliance.results.store import load_result
from appliance.runner.memory import memory_need_mib
from scripts import memory_page
from tests.null_gpu.cards import CARDS, null_gpu_env
from tests.null_gpu.faults import is_near, row_faults
from tests.null_gpu.footprint import measure_in_a_child, rows_by_work
from tests.null_gpu.record import FOLDER_VARIABLE, WorkerRecord
from tests.null_gpu.rehearse import SUITES
from tests.support.cli import bench

CATALOG = load_catalog()
HERE = Path(__file__).parent
FAULTS = {
    "none": [],
    "reads-a-value": ["the host waits for the GPU in a timed step, in tests/null_gpu/misbehaving.py"],
    "copies-pageable-memory": ["the host waits"],
    "stays-on-the-cpu": ["its timed steps ran nothing on the GPU"],
    "other-precision": ["it says that it was captured, and launched no graph", "it says bf16, and ran no"],
    "unfused-attention": ["attention fell back"],
    "not-captured": ["not-captured: capture failed", "the host waits"],
    "not-compiled": ["not-compiled: compiling failed"],
    "crashes": ["failed: RuntimeError: Expected all tensors to be on the same device"],
    "thrashes": [],  # the row says so
    "too-large": ["failed: OutOfMemoryError: CUDA out of memory"],
}


@pytest.fixture(scope="module")
def rehearsed(tmp_path_factory):
    """A run on two L40S, and its workers' records."""
    folder = tmp_path_factory.mktemp("rehearsal")
    own = {"workload": str(HERE / "misbehaving.py"), "unit": "items/s", "precision": "bf16"}
    config = yaml.safe_load((HERE / "brief.yaml").read_text())
    config["benchmarks"] = {name: own | {"params": {"fault": name}} for name in FAULTS}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    (records := folder / "workers").mkdir()
    env = null_gpu_env(CARDS["l40s"], 2) | {FOLDER_VARIABLE: str(records)}
    rows = ",".join([*FAULTS, "super-slomo", "pretrain-8b-slice"])
    flags = "--config", "config.yaml", "--duration", 0.001, "--run-name", "run"
    done = bench(folder, "run", "--select", rows, *flags, env=env)
    assert done.code == 1, done.err
    return load_result(done.folder), [
        WorkerRecord.model_validate_json(f.read_text()) for f in records.iterdir()
    ]


@pytest.mark.slow
@pytest.mark.parametrize("name", FAULTS)
def test_each_kind_of_fault_is_found(rehearsed, name):
    result, records = rehearsed
    [row] = [row for row in result.rows if row.name == name]
    own = [record for record in records if record.row == name]
    found = list(row_faults(row, {"batch_size": None, "memory_mib": None}, own, CARDS["l40s"].memory_mib))
    assert len(found) == len(FAULTS[name]) and all(map(str.startswith, found, FAULTS[name])), found


@pytest.mark.slow
def test_a_row_that_empties_the_allocators_cache_says_so(rehearsed):
    assert [row.name for row in rehearsed[0].rows if row.has_finding("memory-tight")] == ["thrashes"]


@pytest.mark.slow
def test_both_cards_are_paired_with_nvmls(rehearsed):
    result, _ = rehearsed
    assert [(gpu.model, gpu.pci_id) for gpu in result.machine.gpus] == [("NVIDIA L40S", "10de:26b9")] * 2
    assert result.settings.devices == [0, 1] and not result.notes


@pytest.mark.slow
def test_what_cannot_fit_is_never_launched(rehearsed):
    result, records = rehearsed
    cut, skipped = result.rows[-2:]
    assert (cut.status, cut.requested_batch_size, cut.batch_size) == ("ok", 64, 32)
    assert (
        cut.findings[0].evidence
        == "batch 64 needs 47.1 GiB of memory, and GPU 0 has 43.9, so it was cut to 32"
    )
    assert skipped.skip_code == "too-little-memory"
    assert [(one.row, one.batch_size) for one in records if one.row not in FAULTS] == [
        ("super-slomo", 32)
    ] * 2


@pytest.mark.slow
def test_a_dry_run_shows_the_smaller_batch_and_a_chosen_batch_is_never_cut(tmp_path):
    def planned(*flags):
        asked = "run", "--dry-run", "--json", "--select", "super-slomo,fp32"
        return json.loads(bench(tmp_path, *asked, *flags, env=null_gpu_env(CARDS["rtx-4090"])).out)["rows"][0]

    assert planned()["batch_size"] == 16
    assert planned("--batch-size", 48)["skip"].startswith("batch 48 needs 35.")


@pytest.mark.nightly
def test_a_job_that_nearly_fills_its_cards_and_runs_out_is_skipped(tmp_path):
    flags = "--config", HERE / "brief.yaml", "--duration", 0.001, "--run-name", "run"
    done = bench(tmp_path, "run", "--select", "opt-6_7b", *flags, env=null_gpu_env(CARDS["h100"], 2))
    assert (done.code, done.rows["opt-6_7b"]["skip_code"]) == (0, "batch-does-not-fit")


def test_every_row_has_a_footprint_and_none_is_left_over():
    """If not, run `make footprints`."""
    groups = rows_by_work(CATALOG)
    assert [name for name, rows in groups.items() if not footprint_of(rows[0])] == []
    assert footprints().keys() == groups.keys()


@pytest.mark.slow
def test_the_needs_of_rows_outside_the_rehearsal_are_their_peaks():
    """`make rehearse` holds the rows of its suites to the same 10%."""
    rehearsed = {name for suite in SUITES for name in CATALOG.suites[suite]}
    groups = {
        name: rows
        for name, rows in rows_by_work(CATALOG).items()
        if rehearsed.isdisjoint(r.name for r in rows)
    }
    measured = measure_in_a_child(groups, "--one-point")
    assert groups and measured.keys() == groups.keys()
    for name, footprint in measured.items():
        [point] = footprint.points
        row = groups[name][0].model_copy(update={"batch_size": point.batch_size})
        assert is_near(point.peak_mib, memory_need_mib(row, point.ranks)[0]), (name, point)


def test_the_page_is_up_to_date():
    """If not, run `python -m scripts.memory_page`."""
    assert memory_page.PAGE.read_text(encoding="utf-8") == memory_page.page(CATALOG)
