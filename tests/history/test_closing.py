"""What closes each kind of fault, and what does not."""

import json
import shutil

import pytest

from appliance.judge.rules.engine import RULES
from appliance.judge.rules.registry import FUNCTIONS, Rule, RuleFunction, Ruling
from tests.fakes.machines import edit, h100s, port
from tests.history.conftest import ECC, HOT, NEW_CARD, SLOW, XID, fates, setting, wrong
from tests.qualify.rules import bus, on_bus


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "check", "fate"),
    [
        (wrong(), "wrong-result", "open"),
        (wrong("bf16", "not-finite"), "rows", "open"),
        (ECC, "ecc", "open"),
        ({"afterwards": {1: {"xids": [48]}}}, "xid", "open"),
        (XID, "xid", "run"),
        (HOT, "slowdown", "run"),
        (wrong("bf16", "error"), "rows", "run"),
    ],
)
def test_a_clean_run_closes_only_what_it_can_disprove(night, judged, fault, check, fate):
    night(1, **fault)
    night(2)
    verdict = judged()
    assert (fates(verdict.history), verdict.verdict) == (
        [(check, fate)],
        "FAIL" if fate == "open" else "PASS",
    )


@pytest.mark.slow
def test_a_replaced_card_has_both_serials_and_its_fault_returns_with_it(night, judged):
    first = night(1, **ECC)
    night(2, cards=NEW_CARD)
    [fault] = judged().history
    assert (fault.closed_by, fault.serial, fault.new_serial) == (
        "replaced",
        "1650000000001",
        NEW_CARD[1]["serial"],
    )
    night(4, 1, cards=[h100s(2)[1] | {"bus_id": "00000000:10:00.0"}, h100s(2, 8)[1]])
    verdict = judged()
    [claim] = verdict.claims
    assert [node.verdict for node in verdict.nodes] == ["PASS", "FAIL"]
    assert (claim.node, claim.gpu.index, claim.gpu.serial, claim.run) == ("n1", 0, fault.serial, str(first))
    assert [(one.before, one.after) for one in claim.counters if one.name == "ecc_uncorrected"] == [(0, 2)]


def test_a_card_in_another_slot_keeps_its_fault(night, judged):
    night(1, **wrong())
    a, b = h100s(2)
    night(2, cards=[b | {"bus_id": a["bus_id"]}, a | {"bus_id": b["bus_id"]}])
    [finding] = judged().findings
    assert (finding.gpu.index, finding.gpu.serial) == (0, b["serial"])


@pytest.mark.slow
@pytest.mark.parametrize(("left_on_bus", "fate"), [(2, "open"), (1, "removed")])
def test_only_the_bus_shows_that_a_card_was_taken_out(night, judged, left_on_bus, fate):
    night(1, cards=on_bus(2), build=bus(2), **ECC)
    night(2, cards=on_bus(1), build=bus(left_on_bus))
    assert fates(judged().history)[0] == ("ecc", fate)


@pytest.mark.slow
@pytest.mark.parametrize(("left_on_bus", "fate"), [(2, "open"), (1, "replaced")])
def test_a_neighbour_in_its_slot_replaces_a_card_only_if_no_other_slot_can_have_it(
    night, judged, left_on_bus, fate
):
    a, b = on_bus(2)
    night(1, cards=[a, b], build=bus(2), afterwards={0: ECC["afterwards"][1]})
    night(2, cards=[b | {"bus_id": a["bus_id"]}], build=bus(left_on_bus))
    assert fates(judged().history)[0] == ("ecc", fate)


@pytest.mark.slow
@pytest.mark.parametrize(("again", "verdict"), [("2026-01-30", "FAIL"), ("2026-02-02", "PASS")])
def test_a_second_event_within_30_days_stays_open_until_the_card_goes(night, judged, again, verdict):
    night(1, **XID)
    night(2)
    night(3, change=setting(started=f"{again}T00:00:00Z"), **XID)
    night(4, change=setting(started="2026-02-10T00:00:00Z"))
    found = judged()
    assert (found.verdict, [one.action for one in found.findings]) == (
        verdict,
        ["replace"] * (verdict == "FAIL"),
    )
    night(5, change=setting(started="2026-02-11T00:00:00Z"), cards=NEW_CARD)
    assert judged().verdict == "PASS"


def test_a_gpu_that_stays_lost_is_one_event(night, judged):
    for day in (1, 2):
        night(day, cards=on_bus(1), build=bus(2, driver=None))
    night(3, cards=on_bus(2), build=bus(2))
    assert fates(judged().history) == [("lost", "run")]


@pytest.mark.slow
def test_a_port_that_drops_twice_stays_open_until_its_repair_is_recorded(night, judged):
    dropped, sound = {"files": port("mlx5_0", link_downed=[0, 1])}, {"files": port("mlx5_0")}
    night(1, **dropped)
    night(2)
    assert judged().verdict == "FAIL"  # a run without the port has not tested it
    night(3, **sound)
    assert judged().verdict == "PASS"
    night(4, **dropped)
    night(5, **sound)
    assert [(one.port, one.action) for one in judged().findings if one.is_fault] == [("mlx5_0/1", "cabling")]
    new_cable = {
        "check": "infiniband-errors",
        "component": "mlx5_0",
        "reason": "cable",
        "repaired": "2026-01-04",
    }
    assert judged(waivers=[new_cable]).verdict == "PASS"
    night(6, **dropped)
    assert judged(waivers=[new_cable]).verdict == "FAIL"


def dead(result):
    result.update(status="running", rows=result["rows"][:-1])
    result["health"][0].update(after=None, running_row="burn")


def test_a_death_in_a_burn_is_an_event(night, judged):
    night(1, change=dead)
    assert judged().verdict == "INCONCLUSIVE"  # it may still be running
    night(2)
    assert fates(judged().history) == [("died", "run")]
    night(3, change=dead)
    night(4)
    [finding] = judged().findings
    assert (finding.status, finding.component, finding.checks[0].row) == ("FAIL", "host", "burn")


def test_a_retest_closes_only_what_it_tested_and_the_full_run_stands(night, judged):
    full = night(1, **SLOW)
    assert judged().claims[0].retest.rows == ["bf16", "burn"]
    night(2, rows=["bf16"])
    verdict = judged()
    assert {one.row for one in verdict.checks if one.status == "FAIL"} == {"burn"}
    night(3, rows=["burn"])
    verdict = judged()
    assert (verdict.verdict, verdict.nodes[0].run) == ("PASS", str(full))
    assert {one.closed_by for one in verdict.history} == {"retest"}


def test_a_claims_retest_closes_its_whole_finding(night, judged):
    night(1, **HOT | SLOW)
    rows = judged().claims[0].retest.rows
    night(2, rows=["launch-latency"])
    assert judged().verdict == "FAIL"
    night(3, rows=rows)
    assert (rows, fates(judged().history)) == (["burn"], [("slowdown", "retest")])


@pytest.mark.slow
def test_a_claims_retest_closes_the_outliers_that_its_heat_made(night, judged):
    for number in range(5):
        night(1, number, **{} if number else HOT | SLOW)
    night(2, rows=["launch-latency"])
    assert {one.row for one in judged().checks if one.name == "outlier" and one.status == "FAIL"} == {
        "bf16",
        "burn",
    }
    night(3, rows=["burn"])
    verdict = judged()
    assert (verdict.verdict, fates(verdict.history)) == ("PASS", [("slowdown", "retest")])


@pytest.mark.slow
def test_a_retest_that_fails_counts_and_a_new_card_needs_a_full_run(night, judged):
    night(1)
    night(2, rows=["burn"], **wrong())
    assert "in the retest" in judged().findings[0].cause
    night(3, rows=["burn"], cards=NEW_CARD)
    verdict = judged()
    assert (verdict.verdict, fates(verdict.history)) == ("INCONCLUSIVE", [("wrong-result", "replaced")])


def test_a_run_that_could_not_check_closes_nothing(night, judged):
    night(1, **HOT)
    night(2, change=setting(status="interrupted"))
    night(3, loaded={1: {"reasons": None}})
    assert fates(judged().history) == [("slowdown", "open")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("faulty", "clean"),
    [
        ("2026-01-01", "2026-01-01"),
        ("1970-01-02", "2026-01-01"),
        ("2026-01-01", "2099-01-01"),
        (None, "2026-01-01"),
    ],
)
def test_a_run_that_is_not_known_to_be_later_closes_nothing(night, judged, faulty, clean):
    night(1, change=setting(started=faulty and f"{faulty}T00:00:00Z"), **HOT)
    night(1, change=setting(started=f"{clean}T00:00:00Z"))
    verdict = judged()
    assert (verdict.verdict, len(verdict.nodes), fates(verdict.history)) == (
        "FAIL",
        1,
        [("slowdown", "open")],
    )


def test_memory_errors_between_two_runs_are_a_fault(night, judged):
    night(1)
    night(2, cards=[h100s(2)[0] | {"ecc_errors": [[0, 0], [0, 3]]}, h100s(2)[1]])
    [finding] = judged().findings
    assert (finding.gpu.index, finding.action, finding.checks[0].measured) == (0, "replace", 3)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [["bf16"], ["bf16", "burn"]], ids=["a retest", "a full run"])
def test_an_outlier_of_the_whole_node_is_one_line_of_the_history(night, judged, rows):
    def node(day, number, **values):
        night(day, number, cards=h100s(4, 8 * number), **values)

    for number in range(5):
        node(1, number, speed={("bf16", gpu): 0.89 for gpu in range(4)} if number == 3 else {})
    [finding] = (one for one in judged().findings if one.is_fault)
    assert (finding.node, finding.component, len(finding.gpus), finding.action) == (
        "n3",
        "gpus",
        4,
        "configure",
    )
    node(2, 3, rows=rows)
    verdict = judged()
    assert (verdict.verdict, fates(verdict.history)) == (
        "PASS",
        [("outlier", "retest" if len(rows) == 1 else "run")],
    )


@pytest.mark.slow
def test_a_fault_of_no_node_stays_until_as_many_nodes_run_again(night, judged, monkeypatch):
    def between(fleet):
        if all(node.started.day == 1 for node in fleet.nodes.values()):
            yield Ruling("FAIL", "the uplinks are slow", row="bf16")

    rule = Rule("uplinks", "fleet", "load", "Check them.", "cabling", component="network")
    between.__module__ = "appliance.judge.rules.fleet"
    monkeypatch.setitem(RULES, rule.name, rule)
    monkeypatch.setattr(
        "appliance.judge.rules.engine.FUNCTIONS",
        [*FUNCTIONS, RuleFunction(rule, "fleet", "load", (), between)],
    )
    night(1, 0, nodes=2)
    night(1, 1, nodes=2)
    night(2, 0)
    verdict = judged()
    assert (verdict.verdict, [node.verdict for node in verdict.nodes]) == ("FAIL", ["PASS", "PASS"])
    assert fates(verdict.history) == [("uplinks", "open")]
    night(3, 0, nodes=2)
    night(3, 1, nodes=2)
    verdict = judged()
    assert (verdict.verdict, fates(verdict.history)) == ("PASS", [("uplinks", "run")])


@pytest.mark.slow
@pytest.mark.parametrize("own_clock", ["2026-01-01T00:00:05Z", "2026-01-01T09:00:00Z"])
def test_a_nodes_folder_and_node_0s_copy_of_it_are_one_event(night, judged, own_clock):
    first, second = night(1, 0, nodes=2), night(1, 1, nodes=2, **XID)
    shutil.copytree(second / "samples", first / "nodes/1/samples")
    peer = json.loads((second / "result.json").read_text().replace('"samples/', '"nodes/1/samples/'))
    edit(first / "result.json", setting(nodes=[peer | {"rank": 1}]))
    edit(second / "result.json", setting(name=f"{first.name}-node1", started=own_clock))
    edit(second / "result.json", lambda result: result["settings"].update(node_rank=1))
    night(2, 1)
    verdict = judged()
    assert (verdict.verdict, fates(verdict.history)) == ("PASS", [("xid", "run")])
