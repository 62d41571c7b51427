"""The figures are those of two reports that milabench printed in October 2023."""

import pytest

from appliance.results.score import failure_rate, row_score, total_score
from tests.fakes.results import row

# name: (weight, first run's score, second run's score). Rows of weight 0 cannot matter.
REPORTS = {
    "bert-fp32": (0, 22.372731, 24.186551),
    "bert-tf32-fp16": (3, 59.069720, 58.450135),
    "convnext_large-tf32-fp16": (3, 136.069068, 150.573622),
    "davit_large": (1, 118.891062, 126.592700),
    "davit_large-multi": (5, 119.364233, 126.977999),
    "dlrm": (1, 214279.910462, 246516.013754),
    "focalnet": (2, 169.489190, 177.992342),
    "opt-1_3b": (5, None, None),
    "opt-1_3b-multinode": (10, None, None),
    "opt-6_7b": (5, None, None),
    "opt-6_7b-multinode": (10, None, None),
    "reformer": (1, 12.160582, 12.367892),
    "regnet_y_128gf": (2, 34.856563, 36.742808),
    "resnet152": (1, 263.659564, 272.767066),
    "resnet152-multi": (5, 261.948591, 270.686143),
    "resnet50": (1, 518.950184, 565.275976),
    "rwkv": (1, None, 118.113206),
    "stargan": (1, 12.006805, 12.840037),
    "super-slomo": (1, 13.119863, 13.787189),
    "t5": (2, 17.903359, 17.986944),
    "whisper": (1, 111.123644, 113.824003),
}


@pytest.mark.parametrize(("run", "expected"), [(1, (10.43, 30, 117.58)), (2, (11.55, 31, 123.18))])
def test_milabenchs_printed_scores(run, expected):
    score, coverage = total_score((figures[run], figures[0]) for figures in REPORTS.values())
    assert (round(score, 2), coverage.weight_covered, round(coverage.completed_score, 2)) == expected
    assert (coverage.weight, coverage.partial) == (61, True)


def test_full_coverage_is_a_weighted_geometric_mean():
    score, coverage = total_score([(2, 1), (16, 2), (None, 0)])
    assert (score, coverage.partial) == (pytest.approx(8), False)


@pytest.mark.parametrize("rows", [[], [(5, 0)], [(None, 1)], [(0, 1)]])
def test_no_scored_weight_gives_no_score(rows):
    assert total_score(rows)[0] is None


def test_failures_cost_their_share():
    assert row_score(100, jobs=4, n=8, fail=2) == 300
    assert failure_rate([row(n=4, fail=1), row(n=1), row(status="skipped")]) == 0.2
    assert failure_rate([row(status="skipped")]) is None
