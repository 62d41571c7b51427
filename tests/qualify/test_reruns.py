"""What a later run does not clear, and what a fleet holds against the storage."""

import pytest

from tests.fakes.machines import edit, h100s
from tests.qualify.rules import bus, digests, failing, on_bus

ROWS = ["bf16", "checkpoint-read"]


def test_an_odd_digest_that_its_own_node_could_not_settle_follows_its_card(qualify, run_of):
    first, again = run_of(**digests("ab"), host="n0"), run_of(**digests("aa"), host="n0", day=2)
    said = qualify(first, again, run_of(**digests("aa", 8), host="n1"), spec={"rows": []})
    assert (said.only("FAIL")["node"], said.only("FAIL")["gpu"]["index"]) == ("n0", 1)


@pytest.mark.slow
def test_a_wrong_byte_on_disk_is_not_cleared_by_a_good_run(qualify, run_of):
    spoilt = run_of(**failing("checkpoint-read", "wrong-result"), rows=ROWS)
    said = qualify(spoilt, run_of(rows=ROWS, day=2), spec={"rows": ROWS})
    assert (said.only("FAIL")["name"], said.only("FAIL")["component"]) == ("wrong-result", "storage")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["checkpoint-read", "a-users-own-row"])
def test_a_slow_disk_in_a_fleet_is_a_finding_about_the_storage(qualify, run_of, name):
    slow = {("checkpoint-read", gpu): 0.5 for gpu in (0, 1)}
    runs = [run_of(cards=h100s(2, 8 * n), host=f"n{n}", rows=ROWS, speed={} if n else slow) for n in range(5)]
    for run in runs:
        (run / "samples/checkpoint-read.a1.json").rename(run / f"samples/{name}.a1.json")
        (run / "result.json").write_text((run / "result.json").read_text().replace("checkpoint-read", name))
        edit(run / "result.json", lambda result: result["settings"].update(storage="/data"))
    verdict = qualify(*runs, spec={"rows": ["bf16", name]}).document
    assert [(one["node"], one["component"]) for one in verdict["findings"] if one["status"] == "FAIL"] == [
        ("n0", "storage")
    ]
    assert "--storage /data" in verdict["claims"][0]["retest"]["command"]


def test_a_run_on_other_gpus_does_not_clear_the_one_that_it_left_out(qualify, run_of):
    machine = {"rows": ["bf16"], "build": bus(3)}
    faulty = run_of(cards=on_bus(3)[1:], speed={1: 0.5}, **machine)
    said = qualify(faulty, run_of(cards=on_bus(2), day=2, **machine), spec={"rows": ["bf16"]})
    assert said.code == 1 and "0000:69:00.0" in said.having("INCONCLUSIVE")[0]["message"]


def test_the_watch_keeps_a_fault_of_a_gpu_that_the_next_night_leaves_out(command, run_of, tmp_path):
    cards = on_bus(2)
    (spec := tmp_path / "order.yaml").write_text("rows: [bf16]")
    board = {"host": "n0", "rows": ["bf16"], "build": bus(2)}
    slow = run_of(cards=cards[:1], day=1, speed={0: 0.3}, **board)
    other = run_of(cards=cards[1:], day=2, **board)
    assert command("watch", slow, other, "--spec", spec).code == 1
    mended = run_of(cards=cards[:1], day=3, **board)
    assert command("watch", slow, other, mended, "--spec", spec).code == 0
