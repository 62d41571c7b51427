import pytest

from appliance.judge.devices import standings
from appliance.judge.trend import changes, trends
from appliance.results.model import DeviceResult
from tests.fakes.runs import gpu_run, measured


def test_slow_decay_shows_whatever_the_order_of_the_runs():
    runs = [gpu_run(measured(perf=100 - day), day=day) for day in (9, 0, 4, 2)]
    (trend,) = trends([*runs, gpu_run(measured(perf=5), started=None)])
    assert [row.perf for _, row in trend.points] == [100, 98, 96, 91]
    assert (trend.change.ratio, trend.change.verdict) == (pytest.approx(0.91), "slower")


def test_other_work_starts_another_line():
    runs = [
        gpu_run(measured(perf=batch, batch_size=batch), day=day) for day, batch in enumerate((8, 4, 8, 4, 2))
    ]
    assert [[row.perf for _, row in trend.points] for trend in trends(runs)] == [[8, 8], [4, 4]]


def test_a_change_is_marked_once_and_an_unknown_is_none():
    runs = [
        gpu_run(driver=driver, day=day, name=f"day{day}") for day, driver in enumerate(("1", None, "2", "2"))
    ]
    (change,) = changes(runs)
    assert change.run.name == "day2"
    assert [(one.what, one.base, one.other) for one in change.differences] == [("driver", "1", "2")]


@pytest.mark.parametrize(("perf", "sem_pct", "slow"), [(88, 0.1, True), (93, 0.1, False), (88, 5, False)])
def test_a_device_is_slow_only_beyond_its_noise(perf, sem_pct, slow):
    workers = [
        DeviceResult(device=device, launch=0, status="ok", perf=rate, sem_pct=sem_pct)
        for device, rate in enumerate((100, perf, 100, 140))
    ]
    found = standings(measured(devices=workers))
    assert [one.slow for one in found.values()] == [False, slow, False, False]
    assert found[1].ratio == pytest.approx(perf / 100)
    assert standings(measured(devices=workers, plan="all")) == {}
