"""The warm-up and stop rules, on step times that the test dictates."""

import itertools
import random

import pytest

from tests.support.replay import replay


def then(first, later):
    return itertools.chain(first, itertools.cycle(later))


def seconds(samples):
    return sum(sample.seconds for sample in samples)


def steps(samples):
    return sum(sample.steps for sample in samples)


@pytest.mark.parametrize("first", [[30], [9, 3, 1, 0.5], [0.6] * 8, [0.5 * 0.9**n + 0.1 for n in range(40)]])
def test_slow_first_steps_are_never_counted(first):
    pacer, phases = replay(then(first, [0.05, 0.15]))
    assert steps(phases["measure"]) / seconds(phases["measure"]) == pytest.approx(10, rel=0.01)
    assert pacer.steady


def test_steady_steps_stop_at_five_seconds():
    _, phases = replay(then([], [0.125]))
    assert (seconds(phases["warmup"][1:]), seconds(phases["measure"])) == (2, 5)


def test_twenty_effective_samples_are_needed():
    assert len(replay(then([], [0.5]))[1]["measure"]) == 20


def test_erratic_steps_stop_at_thirty_seconds():
    chance = random.Random(0)
    _, phases = replay(iter(lambda: chance.uniform(0.05, 0.4), None))
    assert 30 <= seconds(phases["measure"]) < 30.4


@pytest.mark.parametrize("step_s", [3, 100])
def test_steps_of_seconds_get_three(step_s):
    assert steps(replay(then([], [step_s]))[1]["measure"]) == 3


def test_very_short_steps_are_grouped():
    _, phases = replay(then([1], [1e-5]))
    assert all(sample.seconds == pytest.approx(0.05, rel=0.01) for sample in phases["measure"])


def test_warmup_ends_at_its_cap_and_says_that_it_was_not_steady():
    pacer, phases = replay(0.1 + 2 / n for n in itertools.count(1))
    assert seconds(phases["warmup"][1:]) == pytest.approx(20, abs=0.2)
    assert not pacer.steady


def test_helpers_hold_warmup_beyond_its_cap():
    answers = iter([False] * 100 + [True])
    assert seconds(replay(then([], [0.5]), helpers_warm=lambda: next(answers))[1]["warmup"]) > 50


def test_a_worker_keeps_stepping_and_measuring_while_others_catch_up():
    _, phases = replay(then([], [0.125]), go_after=16, stop_after=8)
    assert (seconds(phases["warmup"][1:]), seconds(phases["measure"]), phases["hold"]) == (4, 6, [])


def test_a_duration_fixes_the_measured_time():
    _, phases = replay(then([], [0.125]), duration_s=50, stop_after=8)
    assert (seconds(phases["measure"]), seconds(phases["hold"])) == (50, 1)


def test_a_card_that_is_still_slowing_down_is_measured_for_longer():
    """Steps that alternate hide the trend from the correlation, and the interval is within 1% at 5 s."""
    times = (0.05 * (1 + 0.0002 * n + 0.02 * (-1) ** n) for n in itertools.count())
    assert seconds(replay(times)[1]["measure"]) >= 30
