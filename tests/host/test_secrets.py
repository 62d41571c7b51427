"""Secrets reach the container, and neither the terminal nor a command line. All are made up."""

import shlex

import pytest

pytestmark = pytest.mark.slow

ON_CPU = ["run", "--vendor=cpu"]
ONE_NODE = ["--", "--nodes=2", "--node-rank=1", "--rendezvous=127.0.0.1:1"]
SAVE_KEY = '--env=SCRIPT=save "$BENCH_CLUSTER_KEY"'
CONFIG = """
benchmarks:
  fp32:
    params:
      licence: ${env:LICENCE}
      other: ${env:ABSENT}:${env:PATH}
"""


@pytest.mark.container
def test_the_variables_that_a_config_names_are_passed_in(engine, host, here, environment, result):
    (here / "mine.yaml").write_text(CONFIG)
    environment |= {"LICENCE": "MADEUP", "UNNAMED": "stays here", "PATH": environment["PATH"] + ":/only-here"}
    script = '--env=SCRIPT=save "$LICENCE,$UNNAMED,$ABSENT,$PATH"'
    done = host(*ON_CPU, script, "--", "--config", "mine.yaml")
    assert (done.code, "MADEUP" in done.said) == (0, False)
    assert result().startswith("MADEUP,,,") and "only-here" not in result()


@pytest.mark.container
@pytest.mark.parametrize("given", [None, "MADEUP"])
def test_a_node_that_is_started_alone_gets_the_users_key(engine, host, environment, result, tmp_path, given):
    environment["BENCH_CLUSTER_KEY"] = given or ""
    assert host(*ON_CPU, SAVE_KEY, *ONE_NODE).code == 0
    assert result() == (given or (tmp_path / "config/bench/cluster-key").read_text().strip())


@pytest.mark.container
def test_a_run_on_one_node_gets_no_key(engine, host, environment, result):
    environment["BENCH_CLUSTER_KEY"] = "MADEUP"
    assert (host(*ON_CPU, SAVE_KEY).code, result()) == (0, "")


def test_a_dry_run_only_names_them(host, here, environment, tmp_path):
    (here / "mine.yaml").write_text(CONFIG)
    environment |= {"LICENCE": "MADEUP1", "FROM_SHELL": "MADEUP2"}
    given = ["FROM_SHELL", "HF_TOKEN=MADEUP3", "DB=postgres://me:MADEUP4@db", "NCCL_ALGO=Ring"]
    done = host(*ON_CPU, "--dry-run", *(f"--env={one}" for one in given), *ONE_NODE, "--config=mine.yaml")
    line = shlex.split(done.stdout)
    passed = {line[place + 1] for place, word in enumerate(line) if word == "--env"}
    assert passed == {"BENCH_CLUSTER_KEY", "DB", "FROM_SHELL", "HF_TOKEN", "LICENCE", "NCCL_ALGO=Ring"}
    assert "export them: BENCH_CLUSTER_KEY, DB, HF_TOKEN." in done.said
    assert ("MADEUP" in done.said, (tmp_path / "config").exists()) == (False, False)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run --hosts ssh://me:MADEUP@127.0.0.1:1", "cannot hold a password"),
        ("pull --registry me:MADEUP@127.0.0.1:1/team", "docker login"),
        ("pull --image https://me:MADEUP@127.0.0.1:1/bench", "docker login"),
        ("run --env MY-LICENCE=MADEUP", "'MY-LICENCE' is not a variable's name"),
    ],
)
def test_a_refusal_does_not_repeat_them(host, line, words):
    done = host(*shlex.split(line))
    assert done.refused(2, words)
    assert "MADEUP" not in done.said


@pytest.mark.container
def test_a_private_file_stays_private_when_it_is_replaced(engine, host, here):
    page = here / "verdict.html"
    page.write_text("old")
    page.chmod(0o600)
    done = host(
        *ON_CPU, "--env=SCRIPT=echo new >/results/verdict.html", "--", "report", "x", "--output", page
    )
    assert (done.code, page.read_text(), page.stat().st_mode & 0o777) == (0, "new\n", 0o600)
