import shutil

import pytest

from tests.qualify.machines import cloud_card, edit, h100s
from tests.support.cli import bench

BF16 = {"rows": ["bf16"]}


@pytest.fixture
def fleet(run_of):
    def make(speeds, first=0):
        """A node of two GPUs for each speed, or pair of speeds."""
        return [
            run_of(
                cards=h100s(2, first=2 * n),
                host=f"n{n}",
                rows=["bf16"],
                speed=dict(enumerate(speed if isinstance(speed, tuple) else (speed, speed))),
            )
            for n, speed in enumerate(speeds, first)
        ]

    return make


def verdicts(said):
    return {node["name"]: node["verdict"] for node in said.document["nodes"]}


def test_a_node_that_is_evenly_slow_shows_only_in_the_fleet(qualify, fleet):
    runs = fleet([1, 1.01, 0.99, 0.87, 1, 1.005])
    assert qualify(runs[3], spec=BF16).code == 0
    said = qualify(*runs, spec=BF16 | {"nodes": 6})
    assert said.code == 1 and [name for name, verdict in verdicts(said).items() if verdict != "PASS"] == [
        "n3"
    ]
    assert {(c["name"], c["node"], c["gpu"]["index"]) for c in said.having("FAIL")} == {
        ("outlier", "n3", 0),
        ("outlier", "n3", 1),
    }


def test_one_gpu_outside_the_fleet(qualify, fleet):
    check = qualify(*fleet([1, 1, (0.95, 0.89), 1, 1]), spec=BF16).only("FAIL")
    assert (check["name"], check["node"], check["gpu"]["index"]) == ("outlier", "n2", 1)


@pytest.mark.parametrize(
    "speeds", [[1, 1, 1, 1, 1, 0.96], [0.88, 0.92, 0.96, 1, 1.04, 1.08], [1, 1, 1, 1, 1.15]]
)
def test_no_false_alarm_in_an_even_or_a_wide_fleet(qualify, fleet, speeds):
    assert qualify(*fleet(speeds), spec=BF16).code == 0


def test_models_are_grouped_and_a_small_group_has_no_outliers(qualify, fleet, run_of):
    others = [
        run_of(
            cards=[cloud_card("NVIDIA L40S", 0x26B910DE, 46068, 350, 4, 8, 2520, uuid=f"GPU-{n}")],
            host=f"l{n}",
            rows=["bf16"],
            speed={0: speed},
        )
        for n, speed in enumerate([1, 1, 1, 0.8])
    ]
    said = qualify(*fleet([1] * 5), *others, spec=BF16)
    assert said.code == 0 and "fewer than 5 nodes of NVIDIA L40S" in said.having("NOT_CHECKED")[0]["message"]


def test_a_missing_node(qualify, fleet):
    check = qualify(*fleet([1, 1]), spec=BF16 | {"nodes": 3}).only("FAIL")
    assert check["name"] == "nodes" and "1 missing" in check["message"]


@pytest.mark.parametrize("spec", [{}, {"nodes": 3}])
def test_a_node_sent_twice_under_another_name(qualify, fleet, tmp_path, spec):
    runs = fleet([1, 1])
    copy = shutil.copytree(runs[0], tmp_path / "copy")
    edit(copy / "result.json", lambda result: result["machine"].update(hostname="n2"))
    said = qualify(*runs, copy, spec=BF16 | spec)
    assert said.code == 1 and {check["name"] for check in said.having("FAIL")} == {"nodes"}
    assert "same GPU UUIDs" in said.having("FAIL")[0]["message"] and verdicts(said)["n2"] == "FAIL"


@pytest.mark.slow
def test_a_fleet_large_enough_for_several_processes(fleet, tmp_path):
    runs = fleet([1] * 39 + [0.85])
    (tmp_path / "order.yaml").write_text("{rows: [bf16], nodes: 40}")
    done = bench(tmp_path, "qualify", *runs, "--spec", "order.yaml")
    assert done.code == 1 and "Of 40 nodes, 39 PASS, 1 FAIL" in done.out and "outlier: n39: GPU 0" in done.out
    (runs[7] / "result.json").write_text("{")
    done = bench(tmp_path, "qualify", *runs)
    assert done.code == 2 and str(runs[7]) in done.err
