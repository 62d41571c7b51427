import json
import os
from pathlib import Path

import pytest

from appliance.errors import NotReadyError, UsageError
from appliance.results.figures import fill_row
from appliance.results.model import FORMAT
from appliance.results.store import RunFolder, load_result
from appliance.results.trace import Traces
from tests.fakes.results import result, row

FIXTURES = Path(__file__).parents[1] / "fixtures"


def contains(whole, part):
    if isinstance(part, dict):
        return all(key in whole and contains(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(contains, whole, part))
    return whole == part


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_real_run_folder_of_each_format_opens_whole(version):
    folder = FIXTURES / f"format-{version}"
    loaded = load_result(folder)
    assert contains(loaded.model_dump(mode="json"), json.loads((folder / "result.json").read_text()))
    assert {row.status for row in loaded.rows} == {"ok", "failed", "skipped"}
    for saved in filter(lambda row: row.samples_file, loaded.rows):
        traces = Traces.model_validate_json((folder / saved.samples_file).read_text()).workers
        assert fill_row(saved, traces, str).perf == pytest.approx(saved.perf)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_result_saved_again_on_windows(tmp_path, encoding):
    saved = result(row(unit="µs"))
    (tmp_path / "result.json").write_text(saved.model_dump_json(indent=2), encoding, newline="\r\n")
    assert load_result(tmp_path) == saved


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[:200], "cut short"),
        (lambda text: "[" * 100_000, "nested more than 64"),
        (lambda text: text.replace("{}", '{"a":' * 70 + "1" + "}" * 70, 1), "nested more than 64"),
        (lambda text: "bench run", "not JSON"),
        (lambda text: "[]", "not a bench result"),
        (lambda text: text.replace('"format":1', '"format":99'), "has format 99"),
        (lambda text: text.replace('"perf":5.0', '"perf":NaN'), "rows.0.perf"),
    ],
)
def test_a_bad_result_names_its_fault(tmp_path, damage, words):
    (tmp_path / "result.json").write_text(damage(result(row(perf=5)).model_dump_json()))
    with pytest.raises(UsageError, match=words):
        load_result(tmp_path)


def test_a_result_that_is_too_large_or_repeats_a_row(tmp_path):
    with (tmp_path / "result.json").open("w") as file:
        file.write(result(row(), row()).model_dump_json())
        file.flush()
        with pytest.raises(UsageError, match="2 rows named 'row'"):
            load_result(tmp_path)
        file.truncate(1 << 30)
    with pytest.raises(UsageError, match="larger than 256 MiB"):
        load_result(tmp_path)


def test_runs_started_in_one_second_get_folders_of_their_own(tmp_path):
    for _ in range(3):
        with RunFolder.create(tmp_path, None):
            pass
    assert len(list(tmp_path.iterdir())) == 3


def test_a_failed_save_leaves_the_last_one_whole(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    with RunFolder.create(tmp_path, "run") as folder:
        folder.save(result(row()))
        monkeypatch.setattr(os, "fsync", full)
        with pytest.raises(NotReadyError, match="No space left"):
            folder.save(result(row(), row("second")))
    assert len(load_result(folder.path).rows) == 1
    assert [path.name for path in folder.path.iterdir()] == ["result.json"]
