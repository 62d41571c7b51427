import json
import math
import tarfile

import pytest

from appliance.errors import UsageError
from appliance.results.imports import load
from appliance.results.imports.load import read_runs, save_runs
from appliance.results.store import load_result, log_end


def process(name="net", rates=(10,), device=0, code=0, events=(), **config):
    plan = {"method": "njobs"} if device is None else {"method": "per_gpu"}
    config = {"name": name, "weight": 1, "plan": plan, "device": device, "devices": [0, 1]} | config
    lines = [("config", config), ("start", {"time": 1.72e9})]
    lines += [("data", {"task": "train", "rate": rate, "units": "items/s"}) for rate in rates]
    lines += [*events, ("end", {"time": 1.72e9 + 60, "return_code": code})]
    return "".join(json.dumps({"event": event, "data": data}) + "\n" for event, data in lines)


def poll(memory, load=1, gpu="0"):
    return "data", {"gpudata": {gpu: {"memory": [memory, 99_999], "load": load}}}


@pytest.fixture
def folder(tmp_path):
    def make(files, encoding="utf-8", newline="\n"):
        (tmp_path / "run").mkdir(exist_ok=True)
        for name, text in files.items():
            (tmp_path / "run" / f"{name}.data").write_bytes(text.replace("\n", newline).encode(encoding))
        return tmp_path / "run"

    return make


def only_row(path):
    (run,) = read_runs(path)
    (row,) = run.result.rows
    return row


def test_milabenchs_arithmetic(folder):
    polls = [*map(poll, (1, 100, 200, 300, 400, 900)), poll(5000, load=0), poll(7000, gpu="1")]
    files = {
        "net.D0": process(rates=(1, 10, 10, 10, 100), events=polls),
        "net.D1": process(rates=(20, 30), device=1, code=1),
        "not-started": "",
    }
    row = only_row(folder(files))
    assert (row.status, row.n, row.fail, row.reason) == ("failed", 2, 1, "exit code 1")
    assert (row.perf, row.score, row.peak_memory_mib) == (16, (10 + 25) / 2, 400)
    assert (row.std_pct, row.sem_pct) == pytest.approx((50, 50 / math.sqrt(5)))


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"code": -15, "events": [("stop", None)]}, None),
        ({"code": 1, "rates": (), "tag": ["net", "nolog"]}, None),
        ({"events": [("data", {"loss": math.nan})]}, "the loss was NaN"),
        ({"code": "0"}, None),
        ({"rates": ()}, "it reported no rate"),
        (
            {"code": 1, "events": [("error", {"type": "OSError", "message": "no"})]},
            "exit code 1 after OSError: no",
        ),
    ],
)
def test_what_counts_as_failed(folder, values, reason):
    row = only_row(folder({"net.D0": process(**values)}))
    assert (row.reason, row.fail) == (reason, bool(reason))


def test_a_repeated_job(folder):
    argv = {"--batch-size": "auto_batch(32)", "--data": "/scratch/me", "--num-workers": 8}
    row = only_row(folder({f"net.0.R{n}": process(rates=[10 + n], device=None, argv=argv) for n in range(3)}))
    assert (row.plan, row.device_count, row.n, row.score, row.launches) == ("all", 2, 3, 11, [10, 11, 12])
    assert (row.batch_size, row.definition["arguments"]) == (32, "--batch-size auto_batch(32)")


def test_as_editors_save_it(folder, saved_as):
    assert read_runs(folder({"net.D0": process()}, **saved_as)) == read_runs(folder({"net.D0": process()}))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (process()[:-20], "net.D0.data, line 4, is cut short"),
        ("".join(process().splitlines(keepends=True)[:-1]), "has no `end` event"),
        (process(rates=["fast"]), "line 3: damaged `data` event"),
        (process(rates=[math.inf]), "inf is not a rate"),
        (process(weight=-1), "damaged `config` event: weight"),
        (process() * 2, "a second process"),
        (process(events=[("meta", {"cpu": {"count": "many"}})]), "threads"),
        ("[" * 100 + "]" * 100, "nested more than 64"),
        (process().replace('"event": "data"', '"evnt": "data"'), "line 3, is damaged: it names no `event`"),
        (process().replace('"event": "data"', '"event": null'), "line 3, is damaged"),
        (process().replace('"event": "config"', '"evnt": "config"'), "line 1, is damaged"),
        (process() + "12.5\n", "line 5, is damaged"),
        (process().partition("\n")[2], "has rates but no `config` event"),
    ],
    ids=range(13),
)
def test_a_damaged_file_names_its_fault(folder, text, words):
    with pytest.raises(UsageError, match=words):
        read_runs(folder({"net.D0": text}))


def test_what_measured_nothing_is_passed_over(folder):
    other = [("phase", {"name": "init"}), ("message", {"message": "hello"})]
    files = {"net.D0": process(events=other), "remote": process(rates=()).partition("\n")[2]}
    assert only_row(folder(files)).perf == 10


def test_milabenchs_set_up_is_no_row_and_an_unstarted_benchmark_is_named(folder):
    (run,) = read_runs(folder({"net.D0": process(), "remote": process("remote", ()) * 2, "big": ""}))
    assert [row.name for row in run.result.rows] == ["net"]
    assert run.result.notes[-1] == "Left out, as no benchmark started in them: big.data."


def test_a_missing_file_gets_a_warning(folder):
    files = {"a.D0": process("a"), "a.D1": process("a", device=1), "b.D0": process("b")}
    files |= {f"job.0.R{n}": process("job", device=None) for n in (0, 2)}
    whole, short, job = read_runs(folder(files))[0].result.rows
    assert (whole.warnings, job.findings[0].evidence) == ([], "it has 2 .data files for 3 jobs")
    assert short.warnings[0].startswith("missing-file: a .data file is missing or empty for GPU 1, of 2")


@pytest.mark.parametrize(("rate", "n", "perf"), [(10, 1, 10), (20, 2, 15)])
def test_a_doubled_file_gets_a_warning_and_a_copy_counts_once(folder, rate, n, perf):
    row = only_row(folder({"net.D0": process(), "net.D0 (1)": process(rates=[rate])}))
    assert (row.n, row.perf, [finding.code for finding in row.findings]) == (n, perf, ["doubled-file"])


def test_an_archive_is_read_without_unpacking_and_within_limits(folder, tmp_path, monkeypatch):
    archive = tmp_path / "runs.tar.gz"
    with tarfile.open(archive, "w:gz") as made:
        made.add(folder({"net.D0": process()}), "../../nightly")
    (run,) = read_runs(archive)
    assert (run.result.name, run.result.score) == ("nightly", pytest.approx(10))
    with monkeypatch.context() as patch:
        patch.setattr(load, "MAX_TOTAL_BYTES", 100)
        with pytest.raises(UsageError, match="holds more than"):
            read_runs(archive)
    archive.write_bytes(archive.read_bytes()[:-6])
    with pytest.raises(UsageError, match="cut short"):
        read_runs(archive)


def test_saving_keeps_the_log_and_never_overwrites(folder, tmp_path):
    runs = read_runs(folder({"net.D0": process(name="../x", code=1, events=[("line", "it broke\n")])}))
    (saved,) = save_runs(runs, tmp_path / "out", "old-2")
    assert log_end(saved, load_result(saved).rows[0].devices[0].log) == ["it broke"]
    with pytest.raises(UsageError, match="never overwritten"):
        save_runs(runs * 2, tmp_path / "out", "old")
    assert list((tmp_path / "out").iterdir()) == [saved]


@pytest.mark.parametrize(("good", "bad"), [('"event": "data"', '"event": "Data"'), ('"train"', '"train "')])
def test_a_rate_under_a_misspelt_keyword_is_not_passed_over(folder, good, bad):
    with pytest.raises(UsageError, match=r"line 3.*milabench logs no"):
        read_runs(folder({"net.D0": process(rates=(1, 2)).replace(good, bad, 1)}))


def test_runs_are_found_at_any_depth_and_in_any_case(tmp_path):
    for file in ("net.D0.data", "a/b/deep/net.D0.DATA"):
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(process())
    assert [run.result.rows[0].perf for run in read_runs(tmp_path)] == [10, 10]
