"""The sentences that open each page."""

import re
from dataclasses import astuple

import pytest

from appliance.hardware.model import Machine as Inventory
from appliance.judge.compare import compare
from appliance.judge.overview import overview_of
from appliance.judge.spec.model import Spec
from appliance.judge.verdict.qualify import qualify
from appliance.report.document import Answer, Depth, blocks_at
from appliance.report.pages.comparison import comparison_page
from appliance.report.pages.history import history_page
from appliance.report.pages.run import run_page
from appliance.report.pages.verdict import verdict_page
from appliance.report.text import relative
from appliance.results.measures import SeriesSummary
from appliance.results.store import load_result
from tests.fakes.hardware import mig_card
from tests.fakes.machines import DIGESTS, Machine, h100s, sliced
from tests.fakes.results import row
from tests.fakes.runs import gpu_run, measured
from tests.support.cli import ROOT
from tests.support.pages import PRINTERS, run_as, table

ROWS = ["bf16", "memory-bandwidth", "all-reduce"]
GLOSSARY = re.findall(r"^\| ([\w, -]+) \|", (ROOT / "docs/glossary.md").read_text(), re.MULTILINE)
JARGON = {word for entry in GLOSSARY for word in entry.split(", ")} - {"Word"}


def plain(answer):
    """The answer's text. Outside commands, and "run" as a verb, it must have no word of the glossary."""
    text = " ".join(filter(None, astuple(answer)[1:]))
    words = re.sub(r"`.*?`|--size \w+|run it", "", text).lower()
    assert not [word for word in JARGON if re.search(rf"\b{word.lower()}s?\b", words)], text
    return text


def made(tmp_path, name="one", **changes):
    return load_result(Machine(**{"cards": h100s(1), "rows": ROWS} | changes).write(tmp_path / name))


def shorter_bf16(benchmark):
    timing = benchmark.timing.model_copy(update={"min_s": 0.5})
    return benchmark.model_copy(update={"timing": timing}) if benchmark.name == "bf16" else benchmark


def with_own_digest(name, trace):
    digests = trace.facts.digests and DIGESTS.model_copy(update={"values": {"made-up": str(trace.device)}})
    return trace.model_copy(update={"facts": trace.facts.model_copy(update={"digests": digests})})


def answer_to(result):
    return run_page(result, ROOT).answer


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "tone", "words"),
    [
        ({}, "good", "This GPU is as fast as a healthy one of its kind, in compute and memory. No problem"),
        (
            {"cards": h100s()},
            "good",
            "This machine is as fast as a healthy one of its kind, in compute, memory and links",
        ),
        (
            {"rates": {"bf16": 365}},
            "bad",
            "This GPU is slow: it computes at 50% of a healthy one's speed. Have the vendor",
        ),
        ({"rates": {"bf16": 584}}, "warn", "slower than usual: it computes at 80% of a healthy one's speed"),
        ({"rates": {"memory-bandwidth": 1485}}, "bad", "its memory works at 50% of a healthy one's speed"),
        ({"rates": {"bf16": 2000}}, "warn", "It is not clear whether"),
        ({"rates": {"bf16": 520}, "noise": 0.05}, "warn", "It is not clear whether"),
        ({"cards": h100s(), "speed": {3: 0.5}}, "bad", "Something is wrong with GPU 3."),
        ({"cards": h100s(), "rates": {"all-reduce": 233}}, "bad", "the links between its GPUs work at 50%"),
        (
            {"cards": h100s(2), "rows": ["resnet50"], "speed": {1: 0.8}},
            "bad",
            "Something is wrong with GPU 1: some of its tests were too slow.",
        ),
        ({"afterwards": {0: {"ecc_errors": [[0, 0], [1, 1]]}}}, "bad", "Something is wrong with GPU 0. "),
        ({"skipped": {"memory-bandwidth": "no room"}}, "", "in compute. That leaves out 1 skipped test."),
        ({"cards": [*h100s(1, first=1), sliced()], "rows": ["bf16"]}, "", "That leaves out 1 GPU."),
        ({"cards": [sliced()]}, "", "No normal speed is on record"),
        ({"rows": ["stargan"]}, "", "These tests do not show whether this GPU is as fast as a healthy one."),
        ({"rows": ["resnet50"], "rates": {"resnet50": 2605}}, "", "at 100% of the speed that milabench has"),
        (
            {"rows": [*ROWS, "resnet50"], "rates": {"resnet50": 1303}},
            "",
            "at only 50% of the speed that milabench",
        ),
        ({"rows": ["resnet50"], "rates": {"resnet50": 261}}, "warn", "at 10% of the speed that milabench"),
        ({"rows": ["fp64"]}, "", "No normal speed is on record for these tests on this kind of GPU."),
        (
            {"cards": h100s(2), "rows": ["bf16", "fp16"], "speed": {("bf16", 0): 0.2, ("fp16", 1): 0.6}},
            "bad",
            "its slowest GPU computes at 19% of",
        ),
        ({"rates": {"bf16": 200}, "edit_benchmark": shorter_bf16}, "", "That leaves out 1 shortened or"),
        (
            {"cards": h100s(2), "rows": ["bf16", "burn-mixed"], "edit_trace": with_own_digest},
            "warn",
            "bench could not rule out a defect.",
        ),
        ({"cards": [*h100s(1), mig_card(slices=0)]}, "good", "names something to look into."),
        ({"readings": 0}, "warn", "bench could not rule out a defect."),
        ({"rows": ["bf16"], "skipped": {"bf16": "it has no bf16"}}, "warn", "Nothing was measured."),
    ],
)
def test_a_runs_answer(tmp_path, changes, tone, words):
    answer = answer_to(made(tmp_path, **changes))
    assert words in plain(answer)
    assert answer.tone == tone


def test_a_failed_or_unfinished_run_is_never_called_sound(tmp_path):
    sound = made(tmp_path)
    failed = sound.model_copy(update={"rows": [*sound.rows[:2], row("all-reduce", status="failed")]})
    stopped = sound.model_copy(update={"rows": sound.rows[:1], "status": "interrupted"})
    assert plain(answer_to(failed)).startswith("1 of 3 tests failed. This GPU is as fast")
    assert "bench bundle" in answer_to(failed).next_step
    assert plain(answer_to(stopped)).startswith("bench has finished only 1 of 3 tests.")
    assert answer_to(failed).tone == answer_to(stopped).tone == "bad"


@pytest.mark.parametrize("form", PRINTERS)
def test_slowness_is_the_first_thing_that_each_format_says(tmp_path, form):
    text = run_as(form, made(tmp_path, rates={"bf16": 365})).rpartition("</style>")[2]
    places = [text.index(words) for words in ("This GPU is slow", "FAULT", "(too slow)", "sem%")]
    assert places == sorted(places)
    assert text.count("This GPU is slow") == (2 if form == "table" else 1)


def test_a_share_is_the_slowest_gpus_and_says_what_it_is_of(tmp_path):
    rows = ["bf16", "tf32", "fp64", "host-to-device", "memory-test"]
    result = made(tmp_path, cards=h100s(2), rows=rows, rates={"bf16": 730}, speed={("bf16", 1): 0.6})
    found = overview_of(result).shares
    assert [(one.row.name, one.topic, one.yardstick, one.status) for one in found] == [
        ("bf16", "compute", "healthy", "FAIL"),
        ("tf32", "compute", "sibling", "PASS"),
        ("fp64", "compute", "peak", "PASS"),
        ("host-to-device", "links", "link-share", "PASS"),
    ]
    assert (found[0].share, found[0].gpu.index) == (pytest.approx(0.6, abs=0.002), 1)


@pytest.mark.slow
def test_a_history_follows_the_rate_of_the_hosts_memory(tmp_path):
    host = {"rows": ["host-memory"], "numa": ((4, 0.5), (4, 0.5))}
    runs = [
        (tmp_path / name, made(tmp_path, name, day=day, rates={"host-memory": rate}, **host))
        for name, day, rate in (("old", 1, 200), ("new", 2, 100))
    ]
    assert runs[0][1].rows[0].cases
    page = history_page(runs)
    assert page.answer.title == "Some speeds have fallen."
    assert page.blocks[1].title in page.answer.next_step


def test_a_history_and_a_verdict_answer_too(tmp_path):
    slow, sound = made(tmp_path, "old", rates={"bf16": 365}), made(tmp_path, "new", day=2)
    page = history_page([(tmp_path / "old", slow), (tmp_path / "new", sound)])
    assert plain(page.answer).startswith(
        "Something was wrong with the hardware in 1 earlier result. The latest, new:"
    )
    rows = ROWS[:2]
    for name, spec, words in (
        ("old", Spec(), "This machine fails. The trouble is with GPU 0."),
        ("new", Spec(), "It is not known"),
        ("new", Spec(rows=rows, nodes=2), "This machine fails. The order asks for other machines"),
        (
            "old",
            Spec(rows=rows, minimum={"bf16": 300}),
            "This machine passes. Nothing was found wrong with it but",
        ),
    ):
        blocks = blocks_at(Depth.FULL, verdict_page(qualify([tmp_path / name], spec)).blocks)
        assert plain(next(one for one in blocks if isinstance(one, Answer))).startswith(words)


@pytest.mark.parametrize(
    ("ratio", "words"),
    [
        (1.34, "34% faster"),
        (0.75, "25% slower"),
        (1.012, "1.2% faster"),
        (1.0001, "the same"),
        (2.5, "2.5 times as fast"),
        (0.0001, "99.9% slower"),
    ],
)
def test_a_ratio_in_words(ratio, words):
    assert relative(ratio) == words


def offer(name, *perfs, host=None, **values):
    run = gpu_run(
        *(measured(f"m{place}", perf) for place, perf in enumerate(perfs) if perf), name=name, **values
    )
    gpus = [gpu.model_copy(update={"uuid": f"{host}-{gpu.index}"}) for gpu in run.machine.gpus]
    return run.model_copy(update={"machine": Inventory(hostname=host, gpus=gpus)}) if host else run


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (offer("b", 134, 134, host="b"), "b is 34% faster than a. It is clearly faster in 2 of 2 tests."),
        (offer("b", 101, 99), "There is no clear difference between b and a."),
        (
            offer("b", 300, 300, gpus=8),
            "b is 3.0 times as fast as a per GPU, and 6.0 times as fast as a whole.",
        ),
        (offer("b", 100, None), "b did worse than a in 1 test. 1 test that passed in a gave no figure."),
        (
            offer("b", 80, 80),
            "b is 20% slower than a. It is clearly slower in 2 of 2 tests. Both are from one",
        ),
    ],
)
def test_a_comparisons_answer(other, words):
    assert plain(comparison_page(compare(offer("a", 100, 100), other)).answer).startswith(words)


def test_slower_is_a_regression_only_on_the_same_machine():
    base, nameless = offer("a", 100, host="one"), {"machine": Inventory()}
    others = {
        "the same": (offer("b", 80, host="one"), True),
        "another": (offer("b", 80, host="two"), False),
        "other GPUs in it": (offer("b", 80, host="one", model="Another GPU"), False),
        "unknown": (offer("b", 80).model_copy(update=nameless), None),
    }
    for which, (other, same) in others.items():
        found = compare(base, other)
        assert (found.same_machine, found.worse, found.regressions) == (same, ["m0"], ["m0"] * bool(same)), (
            which
        )
        assert ("egression" in table(comparison_page(found))) == bool(same)


def test_several_runs_are_ranked_on_the_rows_that_all_share():
    base, others = offer("a", 100, 100), [offer("b", 120, 900, host="b"), offer("c", 150, None, host="c")]
    page = comparison_page(*(compare(base, one) for one in others))
    assert plain(page.answer) == (
        "c is the fastest: 25% faster than b. The overall figure rests on 1 of the 2 tests. "
        "Some tests that passed in a gave no figure in c."
    )
    assert re.search(r"m0 +100.00 +120.00 \(20% faster\) +150.00 \(50% faster\)", table(page))
    close = comparison_page(
        *(compare(base, offer(name, perf, perf, host=name)) for name, perf in [("b", 150), ("c", 152)])
    )
    assert plain(close.answer) == "c and b are the fastest: at least 50% faster than a."


def compared(base, *others):
    """The answer for runs a, b, c of one machine, each given as its rows."""
    a, *rest = (gpu_run(*rows, name=name) for name, rows in zip("abc", (base, *others), strict=False))
    return plain(comparison_page(*(compare(a, one) for one in rest)).answer)


def test_a_ranking_goes_by_the_rows_own_noise():
    noisy = ([measured(perf=perf, sem_pct=20)] for perf in (100, 120, 100))
    assert compared(*noisy) == "There is no clear difference between these 3 results."
    steady = ([measured(perf=perf, launches=[perf, perf + 0.1, perf - 0.1])] for perf in (100, 104, 100))
    assert compared(*steady).startswith("b is the fastest: 4% faster")


def test_a_headline_never_goes_against_the_only_clear_row():
    base = [measured("x", sem_pct=20), measured("y")]
    answer = compared(base, [measured("x", 140, sem_pct=20), measured("y", 94)])
    assert answer.startswith("Overall, b is not clearly faster or slower than a. It is clearly slower in 1")
    base = [measured("x"), measured("y", weight=0)]
    assert compared(base, [measured("x", 99), measured("y", 300, weight=0)]) == (
        "Overall, b is not clearly faster or slower than a. It is clearly faster in 1 of 2 tests. "
        "The overall figure rests on 1 of the 2 tests."
    )


def test_a_worse_latency_is_told_beside_a_better_rate():
    def served(perf, ms):
        figures = dict.fromkeys(["mean", "p50", "p95", "p99", "max"], ms)
        wait = SeriesSummary(unit="ms", higher_is_better=False, count=99, sem_pct=0.1, **figures)
        return [measured(perf=perf, series={"wait": wait})]

    assert "another measure is worse in 1 test." in compared(served(100, 10), served(130, 50))
    assert "is worse in b than in a." in compared(served(100, 10), served(130, 50), served(100, 10))


def test_a_jobs_scaling_loss_is_no_regression():
    two, eight = (
        gpu_run(measured(perf=perf, plan="all", device_count=gpus), gpus=gpus)
        for gpus, perf in ((2, 220), (8, 800))
    )
    found = compare(two, eight)
    assert (found.same_machine, found.worse, found.regressions) == (True, ["row"], [])
