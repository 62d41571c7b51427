"""No secret reaches a run folder, a page or the terminal. Every secret here has MADEUP in it."""

import json
import shutil

import pytest
import yaml

from appliance.catalog.model import fingerprint_of
from tests.support.cli import BRIEF, bench, run

pytestmark = pytest.mark.slow

WORKLOAD = """
import os

from appliance.workload import Params, Step


class Config(Params):
    hf_token: str
    db_url: str
    licence: str
    max_tokens: int
    fault: str = ""


def run(config, ctx):
    assert (config.licence.startswith("lic-MADEUP"), config.max_tokens) == (True, 64)
    assert "BENCH_CLUSTER_KEY" not in os.environ
    secrets = [config.hf_token, config.licence, config.db_url, config.db_url.split(":")[2].split("@")[0]]
    said = " ".join([*secrets, os.environ["NCCL_IB_PASSWD"], os.environ["OTHER_TOKEN"]])
    print(config, said, flush=True)
    ctx.note_kernel("server", config.db_url)
    ctx.note_kernel("said", said)
    if config.fault == "raise":
        raise RuntimeError(f"refused {said}")
    if config.fault == "quit":
        os._exit(1)
    while True:
        yield Step(items=1)
"""
WRITTEN = {"hf_token": "hf_MADEUP111", "db_url": "postgres://me:MADEUP222@db/x"}
REAL = WRITTEN | {"licence": "lic-MADEUP333", "max_tokens": 64}
ENV = {
    "LICENCE": "lic-MADEUP333",
    "MAX_TOKENS": "64",
    "NCCL_IB_PASSWD": "MADEUP444",
    "OTHER_TOKEN": "MADEUP555",
    "BENCH_CLUSTER_KEY": "MADEUP666",
    "NCCL_ALGO": "Ring",
}


def write_inputs(folder, **changes):
    params = WRITTEN | {"licence": "${env:LICENCE}", "max_tokens": "${env:MAX_TOKENS}"} | changes
    rows = {"mine": {"workload": "mine.py", "unit": "items/s", "params": params}}
    rows |= {fault: {"like": "mine", "params": {"fault": fault}} for fault in ("raise", "quit")}
    (folder / "mine.py").write_text(WORKLOAD)
    (folder / "config.yaml").write_text(yaml.safe_dump({"benchmarks": rows, "timing": BRIEF}))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secrets")
    write_inputs(folder)
    return folder


@pytest.fixture(scope="module")
def done(folder):
    return run(folder, "--config", "config.yaml", "--json", env=ENV)


def test_the_workload_gets_its_secrets_and_nothing_else_has_them(done):
    assert [row["status"] for row in done.rows.values()] == ["ok", "failed", "failed"]
    files = [path for path in done.folder.rglob("*") if path.is_file()]
    assert {"result.json", "report.html", "raise.a1.r0.d0.log"} <= {path.name for path in files}
    assert [path for path in files if "MADEUP" in path.read_text()] == []
    assert "MADEUP" not in done.out + done.err
    assert done.rows["raise"]["reason"].endswith("refused *** *** postgres://me:***@db/x *** *** ***")


def test_what_is_stored_in_their_place(done):
    mine = done.rows["mine"]
    assert mine["definition"]["params"] == {
        "hf_token": "***",
        "db_url": "postgres://me:***@db/x",
        "licence": "${env:LICENCE}",
        "max_tokens": 64,
    }
    assert (mine["library_settings"]["NCCL_IB_PASSWD"], mine["library_settings"]["NCCL_ALGO"]) == (
        "***",
        "Ring",
    )
    assert mine["fingerprint"] == fingerprint_of(mine["definition"] | {"params": REAL}, WORKLOAD.encode())


@pytest.fixture
def old(done, tmp_path):
    """The same run as release 0.2.0 stored it, from a config with every value written out."""
    path, document = tmp_path / "old", done.result
    shutil.copytree(done.folder, path)
    for entry in (*document["rows"], *document["settings"]["benchmarks"]):
        entry["definition"]["params"] |= dict(REAL.items())
    (path / "result.json").write_text(json.dumps(document).replace('PASSWD": "***"', 'PASSWD": "MADEUP444"'))
    for file in (path / "result.json", *path.glob("logs/*"), *path.glob("samples/*")):
        file.write_text(file.read_text().replace("refused *** ***", "refused hf_MADEUP111 MADEUP222"))
    return path


@pytest.mark.parametrize(
    "words",
    [
        ("report", "--output", "page.html"),
        ("report", "--format", "csv"),
        ("report",),
        ("qualify", "--json"),
        ("qualify", "--output", "page.html"),
    ],
)
def test_a_run_of_an_earlier_release_is_shown_without_its_secrets(old, tmp_path, words):
    printed = bench(tmp_path, words[0], old, *words[1:]).out
    shown = " ".join([*printed.split(), *(page.read_text() for page in tmp_path.glob("page.*"))])
    assert ("RuntimeError: refused" in shown, "MADEUP" in shown) == (True, False)


def test_it_compares_with_a_new_run_that_takes_the_same_values_from_the_environment(old, done, tmp_path):
    compared = bench(tmp_path, "compare", old, done.folder, "--select", "mine", "--json")
    assert "another definition" not in compared.out
    assert '"ratio": 1.0' in compared.out


def test_resume_needs_the_same_values(done, folder):
    words = ("--config", "config.yaml", "--resume", "--dry-run", "--json")
    same = run(folder, *words, env=ENV)
    assert (same.code, "MADEUP" in same.out, '"max_tokens": 64' in same.out) == (0, False, True)
    other = run(folder, *words, env=ENV | {"LICENCE": "lic-MADEUP999"})
    assert (other.code, "a masked value of its params" in other.err) == (2, True)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"licence": "${env:ABSENT}"}, "mine: params.licence needs the variable ABSENT, which is not set"),
        ({"licence": "${env:1}"}, "params.licence must name its variable as in ${env:MY_NAME}"),
        ({"max_tokens": "${env:LICENCE}"}, "max_tokens: Input should be a valid integer"),
        ({"password:MADEUP777": None}, "params: password:*** unknown key"),
    ],
)
def test_a_mistake_in_params_is_named_without_a_secret(tmp_path, changes, words):
    write_inputs(tmp_path, **changes)
    refused = run(tmp_path, "--config", "config.yaml", "--select", "mine", env=ENV)
    assert (refused.code, words in refused.err, "MADEUP" in refused.err) == (2, True, False), refused.err


def test_listing_needs_no_variable_and_a_reference_belongs_in_params(tmp_path):
    write_inputs(tmp_path)
    listed = bench(tmp_path, "list", "--config", "config.yaml", "--json")
    assert (listed.code, "MADEUP" in listed.out) == (0, False)
    (tmp_path / "config.yaml").write_text("benchmarks:\n  fp32:\n    unit: ${env:UNIT}\n")
    refused = bench(tmp_path, "list", "--config", "config.yaml")
    assert (refused.code, "${env:UNIT} can stand only in a value under `params`" in refused.err) == (2, True)
