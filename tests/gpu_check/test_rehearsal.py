"""`make gpu-check` on the CPU, so that none of it meets a GPU untried."""

import json
import os
import signal
import subprocess
import sys
import zipfile

import psutil
import pytest

from scripts.gpu_check.__main__ import PARTS
from tests.fakes.hardware import Sysroot, h100, nvml_env
from tests.support.cli import MARK, QUIET_THREADS, ROOT, wait_until, write_config

pytestmark = pytest.mark.slow
ABSENT = ["ale_py", "brax", "deepspeed", "diffusers", "jsonschema", "playwright"]


def start(out, *arguments, **variables):
    """With PYTHON named, the script takes the way of a machine that has its own torch."""
    env = (
        os.environ
        | QUIET_THREADS
        | {"REHEARSAL": "1", "PYTHON": sys.executable, "OUT": str(out), MARK: str(out)}
    )
    return subprocess.Popen(
        [ROOT / "scripts/gpu-check.sh", *arguments],
        env=env | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    )


def finish(process, out):
    """What it printed, and its archive's files. It must leave nothing else."""
    said = process.communicate()[0]
    print(said)  # shown if the test fails
    wait_until(
        lambda: (
            not any((p.info["environ"] or {}).get(MARK) == str(out) for p in psutil.process_iter(["environ"]))
        ),
        20,
    )
    assert sorted(path.suffix for path in out.iterdir()) == [".log", ".zip"]
    assert "Traceback" not in said
    with zipfile.ZipFile(next(out.glob("*.zip"))) as archive:
        return said, {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def test_the_first_part_saves_the_raw_answers_and_prints_one_table(tmp_path):
    root, out = Sysroot(tmp_path / "root"), tmp_path / "out"
    root.amd_card()
    process = start(out, PARTS="first", SELECT="t5,burn", **root.env, **nvml_env([h100(remapped=None)]))
    said, files = finish(process, out)
    assert process.returncode == 0
    table = [line.split()[:2] for line in said.splitlines()]
    assert table.count(["bench", "status"]) == 1
    assert [name for name, *status in filter(None, table) if status == ["ok"]][-3:] == [
        "bert-tf32-fp16",
        "t5",
        "burn",
    ]
    queries = files["queries.log"].decode()
    assert "-> NVIDIA H100 80GB HBM3" in queries
    assert any(
        line.startswith("nvmlDeviceGetRemappedRows") and "Not Supported" in line
        for line in queries.splitlines()
    )
    assert "ras/umc_err_count -> b'ue: 0" in queries
    assert json.loads(files["sweep/result.json"])["settings"]["duration_s"] == 1


@pytest.mark.parametrize("part", [name for name in PARTS if name != "first"])
@pytest.mark.nightly
def test_every_other_part_passes(tmp_path, part):
    select = "all-reduce-multinode,pairs-multinode" if part == "nodes" else "fp32"
    process = start(tmp_path, PARTS=part, SELECT=select, ROWS="fp32", SUITES="quick")
    said, _ = finish(process, tmp_path)
    assert (process.returncode, f"passed: {part}." in said) == (0, True)
    assert "there is no GPU" not in said


@pytest.mark.parametrize("how", ["time limit", "Ctrl-C"])
def test_a_part_that_is_cut_short_keeps_its_finished_rows(tmp_path, how):
    out, begun = tmp_path / "out", tmp_path / "begun"
    config = write_config(
        tmp_path, broken={"params": {"fault": "nan"}}, stuck={"params": {"fault": "hang", "once": str(begun)}}
    )
    limit = {"LIMIT": "30"} if how == "time limit" else {}
    process = start(out, "--config", config, PARTS="rows", SELECT="broken,stuck", **limit)
    if not limit:
        wait_until(begun.exists)
        os.killpg(process.pid, signal.SIGINT)
    said, files = finish(process, out)
    assert process.returncode == (1 if limit else 130)
    assert ("Out of time" in said) == bool(limit)
    if begun.exists():  # on a slow machine, the limit may come first
        result = json.loads(files["rows/result.json"])
        assert (result["status"], [row["name"] for row in result["rows"]]) == ("interrupted", ["broken"])


def test_the_gpu_tests_are_found_without_the_rarer_libraries():
    code = f"import sys, pytest; sys.modules.update(dict.fromkeys({ABSENT}))"
    code += "; import scripts.gpu_check.__main__; sys.exit(pytest.main())"
    done = subprocess.run(
        [sys.executable, "-c", code, "--collect-only", "tests/gpu"], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "test_events_agree_with_the_host_clock" in done.stdout
