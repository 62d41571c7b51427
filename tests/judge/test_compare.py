import pytest
from scipy import stats

from appliance.catalog.load import load_catalog
from appliance.hardware.model import Board, Machine
from appliance.judge.compare import compare
from appliance.judge.comparison import exit_code
from appliance.judge.milabench import relation
from appliance.results.model import Software, Source
from scripts.campaigns.compare import simulate
from tests.fakes.results import row
from tests.fakes.runs import gpu_run, measured

MILABENCH = Source(tool="milabench")


def one(base, other, margin=2):
    return compare(gpu_run(base), gpu_run(other), margin).rows[0]


def launched(*launches, **values):
    return measured(perf=sum(launches) / len(launches), launches=launches, **values)


@pytest.mark.parametrize(
    ("perf", "margin", "expected"),
    [
        (95, 2, "slower"),
        (96, 2, "inconclusive"),
        (100, 2, "inconclusive"),
        (104, 2, "inconclusive"),
        (105, 2, "faster"),
        (100, 3, "same"),
        (95, 10, "same"),
    ],
)
def test_one_launch_a_side_assumes_one_percent(perf, margin, expected):
    found = one(measured(), measured(perf=perf), margin)
    assert (found.verdict, found.regression) == (expected, expected == "slower")
    assert found.ratio == pytest.approx(perf / 100)
    assert found.ci95 == pytest.approx((perf / 102.8106, perf * 0.01028106), rel=1e-5)


def test_a_noisy_launch_widens_the_interval():
    assert one(measured(), measured(perf=90, sem_pct=1, ci95=(75, 105))).verdict == "inconclusive"
    assert one(measured(), measured(perf=90, sem_pct=7)).verdict == "inconclusive"


def test_repeats_give_welchs_interval():
    base, other = [100, 100.4, 99.7, 99.9], [100.2, 101.1, 100.5]
    found = one(launched(*base), launched(*other))
    welch = stats.ttest_ind(other, base, equal_var=False).confidence_interval()
    assert found.ci95 == pytest.approx((1 + welch.low / 100, 1 + welch.high / 100), abs=2e-4)
    assert found.verdict == "same"
    assert one(launched(100, 100), launched(100, 100)).ci95 == (1, 1)


def test_the_assumption_and_the_advice_are_said():
    found = compare(gpu_run(measured()), gpu_run(measured()))
    assert found.rows[0].repeat_to_settle == 4
    assert "1% is assumed" in found.notes[0]
    assert "--repeat 4 on both sides would settle 1 of the 1" in found.notes[1]
    assert "would not settle" in compare(gpu_run(measured()), gpu_run(measured(perf=98))).notes[1]
    repeated = gpu_run(launched(100, 100.1, 99.9))
    assert compare(repeated, repeated).notes == []


@pytest.mark.parametrize(("launches", "offset"), [(1, 0.01), (3, 0.015)])
@pytest.mark.slow
def test_false_alarms_and_catches_over_36_rows(launches, offset):
    alarms, catches = simulate(launches, offset, trials=1000)
    assert alarms < 0.05
    assert catches > 0.95


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"size": "tiny"}, "size full against tiny"),
        ({"batch_size": 4}, "batch 8 against 4"),
        ({"unit": "tokens/s"}, "unit items/s against tokens/s"),
        ({"compiled": True}, "mode eager against compiled"),
        ({"precision": "fp32"}, "precision fp16 against fp32"),
        ({"plan": "all"}, "plan each against all"),
        ({"definition": {"params": {"width": 2}}}, "another definition: params.width 1 against 2"),
        ({"fingerprint": "b"}, "another definition: the fingerprints differ"),
    ],
)
def test_other_work_is_not_comparable_but_keeps_its_ratio(values, reason):
    usual = {"batch_size": 8, "precision": "fp16", "fingerprint": "a", "definition": {"params": {"width": 1}}}
    found = compare(gpu_run(measured(**usual)), gpu_run(measured(perf=50, **usual | values)))
    assert (found.rows[0].verdict, found.rows[0].reason, found.rows[0].ratio) == (
        "not-comparable",
        reason,
        0.5,
    )
    assert (found.overall, exit_code([found])) == (None, 4)


def test_a_device_without_tf32_still_compares():
    asked = {"requested_precision": "tf32-fp16"}
    found = one(measured(precision="tf32-fp16", **asked), measured(perf=50, precision="fp16", **asked))
    assert found.verdict == "slower"
    assert "no TF32" in found.reason


def test_a_batch_cut_to_the_others_compares():
    cut = measured(batch_size=4, definition={"batch_size": 8}, fingerprint="a")
    assert one(cut, measured(perf=200, batch_size=4, definition={"batch_size": 4})).verdict == "faster"


def test_less_time_is_faster():
    found = one(measured(higher_is_better=False), measured(perf=50, higher_is_better=False))
    assert (found.ratio, found.verdict) == (2, "faster")


@pytest.mark.parametrize(
    "now", [[], [row("b", status="skipped")], [row("b", status="failed")], [measured("b", status="failed")]]
)
def test_a_lost_row_is_a_regression(now):
    whole, lesser = gpu_run(measured("a"), measured("b")), gpu_run(measured("a"), *now)
    found = compare(whole, lesser)
    assert (found.regressions, found.comparable, exit_code([found])) == (["b"], 1, 1)
    assert exit_code([compare(lesser, whole)]) == 0


def test_the_overall_mean_has_the_bases_weights_and_only_comparable_rows():
    base = gpu_run(measured("a", weight=3), measured("b"), measured("c", weight=0), measured("d", weight=9))
    other = gpu_run(
        measured("a", 200), measured("b", 50), measured("c", 900), measured("d", 900, compiled=True)
    )
    overall = compare(base, other).overall
    assert (overall.ratio, overall.rows, overall.weighted_rows) == (pytest.approx(2**0.5), 3, 2)
    assert compare(gpu_run(measured("c", weight=0)), other).overall.ratio == pytest.approx(9)


def test_another_gpu_count_gives_both_ratios():
    def machine(gpus, job):
        links = measured("links", plan="all", unit="GB/s")
        pair = measured("pair", plan="all", device_count=2)
        return gpu_run(measured("each"), measured("job", job, plan="all"), pair, links, gpus=gpus)

    found = compare(machine(2, 200), machine(8, 600))
    assert [(one.ratio, one.per_gpu_ratio, one.machine_ratio) for one in found.rows] == [
        (1, 1, 4),
        (0.75, 0.75, 3),
        (1, None, None),
        (1, None, None),
    ]
    assert found.rows[3].reason == "GPU count 2 against 8"
    assert (found.overall.ratio, found.overall.machine_ratio) == pytest.approx(
        (0.75 ** (1 / 3), 12 ** (1 / 3))
    )


def test_against_milabench():
    names = ["fp16", "resnet50", "llama", "reformer"]
    theirs = [measured(name, batch_size=32 if name == "reformer" else None) for name in [*names, "dqn"]]
    ours = [measured(name, perf) for name, perf in zip(names, (100, 400, 1), strict=False)]
    ours.append(measured("reformer", 900, batch_size=64, requested_batch_size=64))
    found = compare(gpu_run(*theirs, source=MILABENCH), gpu_run(*ours))
    assert [one.relation for one in found.rows] == ["same-work", "tuned", "other-unit", "tuned", None]
    assert {one.verdict for one in found.rows} == {"not-comparable"}
    assert (found.indicative.ratio, found.indicative.rows) == (pytest.approx(2), 2)
    assert exit_code([found]) == 4
    assert "score" not in found.model_dump_json().lower()
    tiny = gpu_run(measured("resnet50", size="tiny"))
    assert compare(gpu_run(*theirs, source=MILABENCH), tiny).indicative is None


@pytest.mark.parametrize("name", ["diffusion-single", "diffusion-gpus", "diffusion-nodes", "rwkv"])
def test_other_work_under_milabenchs_name_stays_out_of_the_mean(name):
    found = compare(gpu_run(measured(name), source=MILABENCH), gpu_run(measured(name)))
    assert (found.rows[0].relation, found.indicative) == ("other-work", None)


def test_every_row_that_the_catalog_sets_against_milabench_has_a_relation():
    noted = [name for name, entry in load_catalog().entries.items() if entry.milabench]
    assert noted
    assert [name for name in noted if relation(name) is None] == []


def test_what_differs():
    found = compare(gpu_run(measured()), gpu_run(measured(), gpus=2, driver="2.0", torch="2.15"))
    assert [(one.what, one.base, one.other) for one in found.differences] == [
        ("GPU", "4 x Made-up GPU", "2 x Made-up GPU"),
        ("driver", "1.0", "2.0"),
        ("torch", "2.14.1", "2.15"),
    ]


def test_it_names_the_changes_that_watch_does():
    def run_with(ecc, bios, nccl):
        made = gpu_run(measured(), software=Software(bench="0.1.0", packages={"nvidia-nccl-cu13": nccl}))
        cards = [gpu.model_copy(update={"ecc": ecc}) for gpu in made.machine.gpus]
        return made.model_copy(update={"machine": Machine(gpus=cards, board=Board(bios=bios))})

    found = compare(run_with(True, "1.0", "2.28"), run_with(False, "1.1", "2.30")).differences
    assert [(one.what, one.other) for one in found] == [("NCCL", "2.30"), ("ECC", "off"), ("BIOS", "1.1")]


@pytest.mark.parametrize("perf", [0, -1, 1e-300, 1e300])
def test_a_senseless_figure_gets_no_verdict(perf):
    assert one(measured(), measured(perf=perf, score=None)).verdict == "not-comparable"
    assert one(measured(perf=perf, score=None), measured()).verdict == "not-comparable"
