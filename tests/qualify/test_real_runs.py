"""`bench qualify` that runs its own rows, on CPU workers."""

import json
import socket
from pathlib import Path

import pytest
import yaml

from tests.fakes.hardware import Sysroot
from tests.fakes.machines import SUITE, edit, port
from tests.support.cli import BRIEF, Bench, bench, read_result, wait_until

pytestmark = pytest.mark.slow
SABOTAGE = str(Path(__file__).with_name("sabotage.py"))
ON_CPU = ("qualify", "--device", "cpu", "--run-name", "run")


def failures(done):
    return [check for check in json.loads(done.out)["checks"] if check["status"] == "FAIL"]


def test_the_whole_suite_is_a_trial_on_the_cpu(tmp_path):
    (tmp_path / "brief.yaml").write_text(yaml.safe_dump({"timing": BRIEF}))
    done = bench(tmp_path, *ON_CPU, "--config", "brief.yaml", "--workers", 2, "--burn", 3, "--json")
    verdict = json.loads(done.out)
    assert (done.code, verdict["verdict"]) == (4, "INCONCLUSIVE")
    assert [check["name"] for check in verdict["checks"] if check["status"] == "INCONCLUSIVE"] == ["trial"]
    assert list(done.rows) == SUITE
    burn = done.rows["burn"]
    shares = {"burn": 1, "burn-replay": 0.4, "burn-mixed": 0.4, "burn-pulse": 0.4}  # their tiny lengths
    for name, share in shares.items():
        row, share_s = done.rows[name], 3 * share / sum(shares.values())
        assert row["timing"]["min_s"] == pytest.approx(share_s)
        assert max(w["measured_s"] + (w["rested_s"] or 0) for w in row["devices"]) >= 0.999 * share_s
    assert [one["code"] for one in done.rows["burn-pulse"]["findings"]] == ["precision-substituted"]
    assert [check["status"] for check in verdict["checks"] if check["name"] == "digests"] == ["PASS"]
    assert burn["metrics"].keys() == {"first_seconds", "sustained", "sustained_share"}
    assert 'id="verdict"' in (done.folder / "report.html").read_text()
    assert json.loads((done.folder / "verdict.json").read_text()) == verdict
    assert json.loads(bench(tmp_path, "qualify", "results/run", "--json").out) == verdict

    (tmp_path / "order.yaml").write_text("accept_trial: true")
    accepted = bench(tmp_path, "qualify", done.folder, "--spec", "order.yaml")
    assert accepted.code == 0 and "qualifies no GPU" in accepted.out.splitlines()[-1]

    assert bench(tmp_path, "qualify", done.folder, "--write-spec", "own.yaml").code == 4
    own = bench(tmp_path, "qualify", done.folder, "--spec", "own.yaml")
    assert own.code == 0 and "qualifies no GPU" in own.out.splitlines()[-1]


def test_one_flipped_bit_or_a_nan_fails_and_stays_a_fail(tmp_path):
    faults = ["product", "nan", "pattern"]
    entries = {
        fault: {
            "workload": SABOTAGE,
            "unit": "GB/s",
            "precision": "fp32",
            "params": {"fault": fault, "once": str(tmp_path / fault)},
        }
        for fault in faults
    }
    config = {"benchmarks": entries, "suites": {"qualify": faults}, "timing": BRIEF}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    command = (*ON_CPU, "--workers", 2, "--config", "config.yaml", "--json")
    done = bench(tmp_path, *command)
    struck = {
        (name, worker["device"])
        for name, row in done.rows.items()
        for worker in row["devices"]
        if worker["status"] == "failed"
    }
    assert done.code == 1 and sorted(name for name, _ in struck) == sorted(faults)

    def wrong(done):
        return {(c["row"], c["gpu"]["index"]) for c in failures(done) if c["name"] == "wrong-result"}

    assert wrong(done) == struck and len(failures(done)) == 3
    resumed = bench(tmp_path, *command, "--resume")
    assert [row["status"] for row in resumed.rows.values()] == ["ok"] * 3
    assert resumed.code == 1 and wrong(resumed) == struck and len(resumed.result["health"]) == 2

    edit(
        done.folder / "result.json",
        lambda d: [row.update(attempts=[], wrong_result=False) for row in d["rows"]],
    )
    assert "is not the file of this row and attempt" in bench(tmp_path, "qualify", done.folder).out


def test_node_0_judges_every_node_with_its_own_health(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    (tmp_path / "config.yaml").write_text(
        yaml.safe_dump({"suites": {"qualify": ["pairs-multinode", "burn"]}, "timing": BRIEF})
    )
    (tmp_path / "order.yaml").write_text("{accept_trial: true, nodes: 2, infiniband: {min_rate_gbit_s: 400}}")
    started = []
    for rank, rate in enumerate([400, 200]):
        root = Sysroot(tmp_path / f"root{rank}")
        root.write("/", port("mlx5_0", rate=rate))
        where = ("--nodes", 2, "--node-rank", rank, "--rendezvous", address)
        flags = ("--config", "config.yaml", "--spec", "order.yaml", "--json")
        started.append(
            Bench(tmp_path, *ON_CPU, *where, *flags, env=root.env | {"BENCH_HOSTNAME": f"n{rank}"})
        )
    first, second = (one.finish() for one in started)
    assert [(c["node"], c["name"]) for c in failures(first)] == [("n1", "infiniband.min_rate_gbit_s")]
    assert [c["name"] for c in failures(second)] == ["infiniband.min_rate_gbit_s"]
    both = bench(tmp_path, "qualify", "results/run", "results/run-node1", "--spec", "order.yaml", "--json")
    assert failures(both) == failures(first) and len(json.loads(both.out)["nodes"]) == 2


def test_the_spec_and_select_decide_what_runs(tmp_path):
    (tmp_path / "config.yaml").write_text(
        yaml.safe_dump({"suites": {"qualify": ["fp32", "fp64"]}, "timing": BRIEF})
    )
    command = ("qualify", "--device", "cpu", "--config", "config.yaml", "--spec", "order.yaml", "--json")
    limit = {"accept_trial": True, "nodes": 16, "minimum": {"memory-bandwidth": 1e-9}}
    for number, (spec, flags, rows) in enumerate(
        [
            (limit, [], ["fp32", "fp64", "memory-bandwidth"]),
            (limit | {"rows": ["fp64"]}, [], ["fp64", "memory-bandwidth"]),
            (limit, ["--select", "launch-*"], ["launch-latency", "memory-bandwidth"]),
        ]
    ):
        (tmp_path / "order.yaml").write_text(yaml.safe_dump(spec))
        done = bench(tmp_path, *command, *flags, "--run-name", number)
        assert (
            done.code == 0
            and [row["name"] for row in read_result(tmp_path / f"results/{number}")["rows"]] == rows
        )


def test_a_run_that_is_killed_in_its_burn_and_resumed_cannot_pass(tmp_path):
    (tmp_path / "order.yaml").write_text("{accept_trial: true, rows: [burn]}")
    command = (*ON_CPU, "--spec", "order.yaml", "--burn", 3, "--json")
    running = Bench(tmp_path, *command)
    wait_until(lambda: list(running.folder.glob("logs/burn.*")))
    running.process.kill()
    running.finish()
    resumed = bench(tmp_path, *command, "--resume")
    [finding] = json.loads(resumed.out)["findings"]
    assert resumed.code == 4 and "killed during burn" in finding["cause"]
    assert [sitting["running_row"] for sitting in resumed.result["health"]] == ["burn", None]
