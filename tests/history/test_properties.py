"""What holds for any runs, tried on seeded histories."""

import random
import shutil
from datetime import date, timedelta

import pytest

from appliance.judge.history import screening
from appliance.judge.history.reading import read_runs
from appliance.judge.spec.model import Spec
from appliance.judge.verdict.qualify import qualify
from appliance.judge.watch.fleet import watch
from tests.fakes.machines import Machine, edit, h100s, port
from tests.history.conftest import ECC, HOT, ROWS, SLOW, XID, setting, wrong

SPEC = Spec(rows=ROWS)
A, B = h100s(2)
CLEAN = {
    "clean": {},
    "retest": {"rows": ["burn"]},
    "one card": {"cards": [A]},
    "swapped": {"cards": [B | {"bus_id": A["bus_id"]}, A | {"bus_id": B["bus_id"]}]},
    "other node": {"cards": h100s(2, 8), "host": "n1"},
}
FAULTY = {"wrong": wrong(), "ecc": ECC, "xid": XID, "hot": HOT, "slow": SLOW}


@pytest.fixture(scope="module")
def templates(tmp_path_factory):
    folder, usual = (
        tmp_path_factory.mktemp("kinds"),
        {"host": "n0", "cards": [A, B], "rows": ROWS, "samples": 8},
    )
    return {kind: Machine(**usual | own).write(folder / kind) for kind, own in (CLEAN | FAULTY).items()}


@pytest.fixture
def copy(templates, tmp_path):
    def call(kind, day):
        run = shutil.copytree(templates[kind], tmp_path / f"{len(list(tmp_path.iterdir()))}-{kind}")
        edit(run / "result.json", setting(started=f"{date(2026, 1, 1) + timedelta(day)}T00:00:00Z"))
        return run

    return call


def permanent(verdict):
    faults = (one for one in verdict.history if one.state == "open")
    return {(one.serial, c.name) for one in faults for c in one.checks if c.name in ("wrong-result", "ecc")}


@pytest.mark.slow
@pytest.mark.parametrize(
    "seed", [*range(50), *(pytest.param(n, marks=pytest.mark.nightly) for n in range(50, 100))]
)
def test_no_clean_run_closes_a_permanent_fault_and_no_order_matters(copy, seed):
    dice = random.Random(seed)
    kinds = [dice.choice(["wrong", "ecc"]), *dice.choices([*CLEAN, *FAULTY], k=dice.randrange(7))]
    runs = [copy(kind, dice.randrange(10)) for kind in kinds]  # some share a start
    before = permanent(qualify(runs, SPEC))
    runs += [copy(kind, dice.randrange(-5, 60)) for kind in dice.choices(list(CLEAN), k=dice.randint(1, 3))]
    verdict, state = qualify(runs, SPEC), watch(runs, SPEC).state
    assert before and permanent(verdict) == before
    assert verdict.verdict == state.outcome == "FAIL"
    assert {one.gpu.serial for one in verdict.findings if one.is_fault and one.gpu} >= {s for s, _ in before}
    dice.shuffle(runs)
    assert (qualify(runs, SPEC), watch(runs, SPEC).state) == (verdict, state)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.nightly) for n in range(1, 30))])
def test_judging_only_some_runs_gives_the_history_that_judging_all_does(copy, monkeypatch, seed):
    dice = random.Random(seed)
    kinds = [
        kind for _ in range(3) for kind in [dice.choice(list(FAULTY))] * dice.randint(1, 4) + ["clean"] * 6
    ]
    runs = [copy(kind, day) for day, kind in enumerate(kinds)]
    assert len(read_runs(runs, SPEC).nodes) < len(runs)
    screened = watch(runs, SPEC)
    monkeypatch.setattr(screening, "FEW_RUNS", len(runs))
    whole = watch(runs, SPEC)
    assert (screened.state, screened.failed) == (whole.state, whole.failed)
    assert set(screened.failed) == {day for day, kind in enumerate(kinds) if kind != "clean"}


@pytest.mark.slow
@pytest.mark.parametrize(("terms", "judged"), [({}, 2), ({"infiniband": {"max_errors": 0}}, 7)])
def test_a_trickle_of_errors_makes_a_night_unusual_only_under_a_limit(night, terms, judged):
    def trickle(day):
        cards = h100s(1, replays=100 + 5 * day)
        files = port("mlx5_0", symbol_error=[100 + 3 * day, 103 + 3 * day])
        return night(day, cards=cards, rows=["bf16"], files=files, afterwards={0: {"replays": 105 + 5 * day}})

    assert len(read_runs([trickle(day) for day in range(1, 8)], Spec(**terms)).nodes) == judged


def test_halving_finds_the_first_run_that_fails():
    failures = {}
    while runs := list(screening.still_to_judge([list(range(100))], failures)):
        failures |= {run: run >= 37 for run in runs}
    assert {36, 37} <= failures.keys() and len(failures) <= 9
