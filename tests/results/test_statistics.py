import numpy as np
import pytest
from scipy import signal, stats

from appliance.results.statistics import across_launches, estimate


def test_the_rate_is_total_items_over_total_time():
    assert estimate([100, 100], [0.1, 0.9]).rate == 200  # the mean of the two rates is 556


def test_equal_samples_have_no_error_and_one_sample_has_no_interval():
    even = estimate([3] * 50, [0.1] * 50)
    assert (even.half_width, even.effective_samples) == (pytest.approx(0, abs=1e-12), 50)
    assert estimate([3], [0.1]).ci95 is None


def test_a_few_samples_give_students_interval():
    seconds = [1.0, 1.02, 0.98]
    found = estimate([1] * 3, seconds)
    assert found.sem == pytest.approx(stats.sem(seconds))
    assert found.half_width == pytest.approx(4.303 * stats.sem(seconds), rel=1e-3)


def test_samples_of_different_sizes_at_one_rate_have_no_error():
    items = np.random.default_rng(0).uniform(1, 9, 40)
    assert estimate(items, items / 7).half_width == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(("rho", "count"), [(0, 30), (0.5, 30), (0.5, 200), (0.9, 100), (0.9, 600)])
def test_the_interval_holds_the_truth_for_correlated_samples(rho, count):
    noise = np.random.default_rng(1).normal(size=(400, count + 100)) * 0.05 * (1 - rho**2) ** 0.5
    trials = 1 + signal.lfilter([1], [1, -rho], noise)[:, 100:]
    intervals = [estimate([1] * count, seconds).ci95 for seconds in trials]
    assert 0.92 <= np.mean([low <= 1 <= high for low, high in intervals]) < 1


def test_launches_give_the_standard_error_of_their_means():
    found = across_launches(100, [99, 100, 101])
    assert found.sem == pytest.approx(1 / 3**0.5 / 100)
    assert found.ci95 == pytest.approx((97.516, 102.484), abs=1e-3)
