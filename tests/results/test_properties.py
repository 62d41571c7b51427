"""What must hold for any input, on seeded random ones."""

import math
import random

import pytest

from appliance.downsample import HEAD, MAX_TAIL, Series
from appliance.hardware.model import Reading
from appliance.hardware.telemetry import _merged
from appliance.results.score import total_score
from appliance.results.statistics import estimate, percentiles
from appliance.results.trace import Sample


def cases(count=150):
    return map(random.Random, range(count))


def samples(chance):
    count, spread = chance.randint(2, 120), chance.choice([0, 0.01, 1, 3])
    return [chance.randint(1, 64) for _ in range(count)], [
        chance.lognormvariate(0, spread) for _ in range(count)
    ]


def test_an_estimate_is_finite_lies_among_the_rates_and_inside_its_interval():
    for chance in cases():
        items, seconds = samples(chance)
        found, rates = estimate(items, seconds), [n / s for n, s in zip(items, seconds, strict=True)]
        assert min(rates) * (1 - 1e-12) <= found.rate <= max(rates) * (1 + 1e-12)
        assert 0 <= found.ci95[0] <= found.rate <= found.ci95[1] < math.inf
        assert 1 <= found.effective_samples <= len(items)
        assert found.half_width >= 1.96 * found.sem


def test_units_change_the_rate_and_nothing_else():
    for chance in cases():
        items, seconds = samples(chance)
        work, time = 10 ** chance.uniform(-9, 9), 10 ** chance.uniform(-6, 3)
        plain, scaled = (
            estimate(items, seconds),
            estimate([n * work for n in items], [s * time for s in seconds]),
        )
        assert scaled.rate == pytest.approx(plain.rate * work / time)
        assert scaled.half_width == pytest.approx(plain.half_width, rel=1e-6, abs=1e-9)


def test_percentiles_are_ordered_and_within_the_data():
    for chance in cases(30):
        values = [chance.expovariate(1) for _ in range(chance.randint(200, 400))]
        found = [min(values), *percentiles(values, (50, 95, 99)), max(values)]
        assert found == sorted(found)


def test_the_score_is_a_geometric_mean_that_ignores_order_and_the_weights_scale():
    for chance in cases():
        rows = [(10 ** chance.uniform(0, 6), chance.randint(1, 10)) for _ in range(chance.randint(1, 40))]
        score = total_score(rows)[0]
        assert min(rows)[0] * (1 - 1e-9) <= score <= max(rows)[0] * (1 + 1e-9)
        assert total_score([(2 * s, 7 * w) for s, w in chance.sample(rows, len(rows))])[0] == pytest.approx(
            2 * score
        )
        assert total_score([*rows, (5, 0)])[0] == pytest.approx(score)
        partial, coverage = total_score([*rows, (None, 1)])
        assert (partial < score, coverage.partial, coverage.completed_score) == (
            True,
            True,
            pytest.approx(score),
        )


def test_a_long_row_keeps_its_totals_its_phases_and_its_start_within_bounds():
    for chance in cases(5):
        phases = [phase for phase in ("warmup", "measure", "hold") for _ in range(chance.randint(1, 6000))]
        given = [
            Sample(phase, 1, chance.random(), chance.random(), place) for place, phase in enumerate(phases)
        ]
        series = Series(Sample.followed_by)
        for sample in given:
            series.append(sample)
            assert len(series.items) <= HEAD + MAX_TAIL
        assert (series.items[:HEAD], series.items[-1].loss) == (given[:HEAD], given[-1].loss)
        for phase in set(phases):
            kept, whole = (
                [sum(s[i] for s in some if s.phase == phase) for i in (1, 2, 3)]
                for some in (series.items, given)
            )
            assert kept == pytest.approx(whole)


def test_a_long_row_keeps_one_moments_slowdown():
    series = Series(_merged)
    for time_s in range(9000):
        hot = time_s == 1003
        series.append(
            Reading(time_s=time_s, temperature_c=90 if hot else 60, throttle_reasons=["hw_thermal"] * hot)
        )
    assert [(r.temperature_c, r.throttle_reasons) for r in series.items if r.throttle_reasons] == [
        (90, ["hw_thermal"])
    ]
