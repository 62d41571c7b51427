import math

import pytest

from appliance.errors import UsageError
from appliance.judge.rank import rank
from tests.fakes.offers import curve, offer, served, trained


def only(run, price=36):
    return rank([run], [price]).offers[0]


def test_a_worked_example():
    """8 GPUs at 25,000 tokens/s make 720 million an hour, so at 36 an hour a million cost 0.05."""
    found = only(offer("a", trained(25_000, energy_per_item_j=0.02), *curve()))
    assert found.training.per_million_tokens == pytest.approx(0.05)
    assert found.training.ci95 == pytest.approx((0.05 / math.exp(0.0196), 0.05 * math.exp(0.0196)), rel=1e-5)
    assert found.training.joules_per_token == pytest.approx(0.02)
    assert found.serving.per_million_tokens == pytest.approx(36 / 172.8)  # 8 x 6,000 x 3,600
    assert found.tight_serving.per_million_tokens == pytest.approx(36 / 86.4)
    assert (found.serving.row, found.serving.joules_per_token) == ("serve-8b-c128", pytest.approx(0.1))


def test_a_job_over_the_node_is_not_multiplied():
    assert only(offer("a", trained(50_000, "pretrain-8b", plan="all"))).training.per_million_tokens == 0.2


def test_gpus_that_did_not_run_earn_nothing():
    found = only(offer("a", trained(25_000), used=2)).training
    assert (found.per_million_tokens, found.gpus) == (0.2, 2)


def test_each_node_adds_its_own_rate_and_must_meet_the_limits():
    slow = [trained(12_500, energy_per_item_j=4), *curve(0.4)]
    found = only(offer("a", trained(25_000, energy_per_item_j=1), *curve(), other_nodes=[slow]))
    assert (found.training.tokens_per_s, found.training.gpus, found.training.joules_per_token) == (
        300_000,
        16,
        2,
    )
    assert (found.serving.row, found.serving.tokens_per_s) == ("serve-8b-c32", 8 * (3000 + 1200))


def test_a_job_over_the_nodes_counts_once_and_is_preferred():
    node = trained(60_000, "pretrain-8b", plan="all")
    job = trained(100_000, "pretrain-8b-multinode", plan="nodes", device_count=16)
    cluster = offer("cluster", node, job, other_nodes=[[node]])
    assert only(cluster).training.per_million_tokens == 0.1
    mixed = rank([cluster, offer("one", node)], [72, 36])
    assert mixed.training.group == "pretrain-8b"
    assert [one.training.per_million_tokens for one in mixed.offers] == pytest.approx([1 / 6] * 2)


def test_a_node_without_a_figure_leaves_no_cost():
    run = offer("a", trained(100), other_nodes=[[trained(100, status="failed")]])
    assert only(run).training == "no-rows"
    assert only(run.model_copy(update={"nodes": []})).training == "other-nodes-unknown"


@pytest.mark.parametrize(
    ("change", "chosen", "cause"),
    [
        ({}, "pretrain-8b", None),
        ({"status": "skipped"}, "pretrain-8b-slice", "skipped"),
        ({"status": "failed"}, "pretrain-8b-slice", "failed"),
        ({"compiled": True}, "pretrain-8b-slice", "unlike"),
        ({"fingerprint": "other"}, "pretrain-8b-slice", "unlike"),
    ],
)
def test_one_training_row_is_used_for_all(change, chosen, cause):
    rest = trained(9, "pretrain-8b-slice-fp8"), trained(5)
    runs = [offer(name, *rest, trained(1, "pretrain-8b", **own)) for name, own in (("a", {}), ("b", change))]
    found = rank(runs, [1, 1])
    assert {one.training.row for one in found.offers} == {chosen}
    assert [one.cause for one in found.training.unshared] == ([cause] if cause else [])


def test_any_shared_row_with_the_tag_will_do_but_models_are_never_mixed():
    own = [trained(1, "mine"), served(1, 1, family="my-model")]
    found = rank([offer("a", trained(1), *curve(), *own), offer("b", *own)], [1, 1])
    assert (found.training.group, found.serving.group) == ("mine", "my-model")
    found = rank([offer("a", trained(1), *curve()), offer("b", *own)], [1, 1])
    assert {cost for one in found.offers for cost in (one.training, one.serving)} == {"no-shared-row"}


def test_a_row_that_one_offer_lacks_is_named_but_not_ranked():
    big, small = rank([offer("big", *curve()), offer("small", *curve()[:2])], [1, 1]).offers
    assert big.serving.row == small.serving.row == "serve-8b-c32"
    assert (big.unshared_serving.row, small.unshared_serving) == ("serve-8b-c128", None)


def test_an_offer_without_a_cost_comes_last_and_leaves_the_others_theirs():
    runs = [offer("empty"), offer("slow", trained(1), *curve(0.01)), offer("fast", trained(9), *curve())]
    fast, slow, empty = rank(runs, [1, 1, 1]).offers
    assert (fast.serving.place, slow.serving, slow.training.place) == (1, "limits-not-met", 2)
    assert (empty.result.name, empty.training, empty.serving) == ("empty", "no-rows", "no-rows")


def test_ties_are_between_pairs():
    found = rank([offer(name, trained(100)) for name in "dcba"], [150, 108, 104, 100]).offers
    assert [(one.result.name, one.training.place, one.training.tied_with) for one in found] == [
        ("a", 1, ["b"]),
        ("b", 1, ["c", "a"]),
        ("c", 2, ["b"]),
        ("d", 4, []),
    ]


def test_steady_launches_break_a_tie():
    runs = [offer(name, trained(100, launches=[99.9, 100, 100.1])) for name in "ab"]
    assert [one.training.place for one in rank(runs, [100, 104]).offers] == [1, 2]


def test_tiny_runs_are_trials_and_never_meet_full_ones():
    tiny = offer("a", trained(1), size="tiny")
    assert rank([tiny], [1]).trial
    with pytest.raises(UsageError, match="a is tiny and b is full size"):
        rank([tiny, offer("b", trained(1))], [1, 1])
