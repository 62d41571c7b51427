"""Independent nodes that write to one folder."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from appliance.errors import UsageError
from appliance.hardware.model import Machine
from appliance.results import store
from appliance.results.search import FoundRuns, find_runs
from appliance.results.store import RunFolder, check_name, host_of, name_with_host, write_atomically
from appliance.runner.options import Options
from appliance.runner.resume import run_to_resume
from tests.fakes.results import result, row


def save(output, name, host):
    with RunFolder.create(output, name, host) as folder:
        folder.save(result(row()).model_copy(update={"machine": Machine(hostname=host)}))
    return folder.path


def test_nodes_that_start_together_under_one_name_each_get_a_folder(tmp_path):
    hosts, start = [f"node{number}" for number in range(8)], threading.Barrier(8)

    def begin(host):
        start.wait()
        return save(tmp_path, "night", host)

    with ThreadPoolExecutor(8) as pool:
        runs = list(pool.map(begin, hosts))
    assert list(map(host_of, runs)) == hosts
    assert [run.name for run, host in zip(runs, hosts, strict=True) if run.name != f"night-{host}"] == [
        "night"
    ]
    for host in hosts:
        with pytest.raises(UsageError, match="never overwritten"):
            save(tmp_path, "night", host)


def test_a_folder_of_no_known_host_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "FIRST_SAVE_S", 0)
    (tmp_path / "empty").mkdir()
    save(tmp_path, "unknown", None)
    for name in ("empty", "unknown"):
        with pytest.raises(UsageError, match="never overwritten"):
            save(tmp_path, name, "a")


@pytest.mark.parametrize("name", [None, "night"])
def test_each_node_resumes_its_own_run(tmp_path, monkeypatch, name):
    runs = {host: save(tmp_path, "night", host) for host in "abc"}
    for host, run in runs.items():
        monkeypatch.setenv("BENCH_HOSTNAME", host)
        assert run_to_resume(Options(output=tmp_path, run_name=name, resume=True)) == run


def test_any_host_gives_a_name_of_its_own():
    names = {
        name_with_host(run, host) for run in ("a", "a" * 100) for host in ("x/y", "x y", "ü", "n1", "n2")
    }
    assert len(names) == 10
    for name in names:
        check_name(name)


def test_a_run_that_is_still_being_copied_is_not_listed(tmp_path):
    save(tmp_path / ".bench-host-1", "night", "b")
    whole = save(tmp_path, "night", "a")
    assert find_runs([tmp_path]) == FoundRuns([whole], [])


def test_two_writers_of_one_file_do_not_mix(tmp_path, monkeypatch):
    def interrupted_by_another(_):
        monkeypatch.undo()
        write_atomically(tmp_path / "file", "second")

    monkeypatch.setattr(os, "fsync", interrupted_by_another)
    write_atomically(tmp_path / "file", "first")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"file": "first"}
