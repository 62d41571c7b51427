import pytest

from appliance.hardware.model import Reading
from appliance.results.figures import fill_row
from appliance.results.older import parts
from appliance.results.trace import Facts, Failure, Sample
from tests.fakes.results import row, trace

STEADY = [0.1] * 40


def filled(*traces):
    return fill_row(row(), traces, "GPU {}".format)


def codes(row):
    return [parts(warning)[0] for warning in row.warnings]


def test_only_measured_samples_count():
    steady = trace(STEADY)
    found = filled(steady.model_copy(update={"samples": [*steady.samples, Sample("hold", 1, 10, 9.0)]}))
    assert (found.perf, found.std_pct, found.warnings) == (pytest.approx(100), pytest.approx(0), [])
    assert (found.interval, found.devices[0].warmup_s) == ("within-run", 2)


def test_slow_samples_stay_in_and_are_flagged():
    found = filled(trace([0.1] * 20 + [0.3] * 20))
    assert found.perf == pytest.approx(50)
    assert codes(found) == ["wide-interval", "few-samples"]


def test_the_score_is_the_sum_over_devices_even_when_one_was_timed_longer():
    found = filled(trace(STEADY), trace([0.2] * 90, device=1))
    assert [worker.perf for worker in found.devices] == pytest.approx([100, 50])
    assert (found.perf, found.score, found.n) == (pytest.approx(75), pytest.approx(150), 2)


def test_a_failed_device_gives_no_figure_and_is_named():
    found = filled(trace(STEADY), trace([0.001] * 9, device=3, failure=Failure(reason="it broke")))
    assert (found.status, found.fail, found.reason) == ("failed", 1, "GPU 3: it broke")
    assert (found.perf, found.score, found.devices[1].perf) == (pytest.approx(100), pytest.approx(100), None)


def test_a_wrong_result_outranks_other_causes():
    wrong = Failure(kind="wrong-result", reason="wrong")
    found = filled(trace([], failure=Failure(reason="other")), trace([], device=1, failure=wrong))
    assert (found.reason, found.wrong_result) == ("GPU 1: wrong", True)


def test_repeats_show_the_spread_that_no_launch_sees():
    found = filled(*(trace([s] * 40, launch=n) for n, s in enumerate((0.1, 0.11, 0.09))))
    assert found.launches == pytest.approx([100, 90.909, 111.111], abs=1e-3)
    assert (found.perf, found.sem_pct) == pytest.approx((100, 5.842), abs=1e-3)
    assert (found.interval, found.n, found.score) == ("between-launches", 3, pytest.approx(100))


def test_telemetry_is_that_of_the_timed_window():
    warmup = Reading(time_s=101, power_w=900, throttle_reasons=["power_brake"])
    timed = [Reading(time_s=102.5 + n, power_w=300, throttle_reasons=["hw_thermal"]) for n in range(4)]
    found = filled(trace(STEADY, readings=[warmup, *timed]))
    assert (found.energy_per_item_j, found.devices[0].telemetry.max_power_w) == (pytest.approx(3), 300)
    assert [parts(warning)[:2] for warning in found.warnings] == [("throttled", "GPU 0 reported hw_thermal")]


def test_time_spent_on_checks_widens_the_window_and_is_not_charged_to_the_items():
    readings = [Reading(time_s=100 + n / 2, power_w=300) for n in range(30)]
    checked = trace(STEADY, readings=readings, facts=Facts(untimed_s={"warmup": 1, "measure": 2}))
    assert checked.window() == pytest.approx((103, 109))
    found = filled(checked)
    assert found.perf == pytest.approx(100)
    assert [found.energy_per_item_j, found.devices[0].energy_per_item_j] == pytest.approx([3, 3])
