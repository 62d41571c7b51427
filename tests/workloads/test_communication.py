"""The collectives' arithmetic and checks. tests/parallel runs them between real ranks."""

import itertools

import pytest
import torch

from appliance.workload import WrongResultError
from benchmarks.communication.collective import Exchange, size_name
from benchmarks.communication.pairs import partners
from tests.support.context import context

RANKS = 3
# What each rank ends with, from every rank's input.
BY_HAND = {
    "all-reduce": lambda inputs, rank: sum(inputs),
    "all-gather": lambda inputs, rank: torch.cat(inputs),
    "reduce-scatter": lambda inputs, rank: sum(inputs).chunk(RANKS)[rank],
    "all-to-all": lambda inputs, rank: torch.cat([own.chunk(RANKS)[rank] for own in inputs]),
}


def exchanges(operation, scratch, size_bytes=12_000):
    made = [Exchange(operation, size_bytes, context(scratch, rank=r, world_size=RANKS)) for r in range(RANKS)]
    inputs = [exchange.input.clone() for exchange in made]
    for rank, exchange in enumerate(made):
        exchange.once = lambda exchange=exchange, rank=rank: exchange.output.copy_(
            BY_HAND[operation](inputs, rank)
        )
    return made


@pytest.mark.parametrize(
    ("operation", "bus_bytes"),
    [("all-reduce", 16_000), ("all-gather", 8000), ("reduce-scatter", 8000), ("all-to-all", 8000)],
)
def test_bus_bandwidth_is_that_of_nccl_tests_and_right_data_passes(tmp_path, operation, bus_bytes):
    ranks = exchanges(operation, tmp_path)
    assert sum(next(rank.steps()).items for rank in ranks) == pytest.approx(bus_bytes / 1e9)
    for rank in ranks:
        rank.check()


@pytest.mark.parametrize("operation", BY_HAND)
@pytest.mark.parametrize("damage", [1.0, float("nan")])
def test_one_wrong_value_is_a_wrong_result(tmp_path, operation, damage):
    rank = exchanges(operation, tmp_path)[1]
    once = rank.once
    rank.once = lambda: once()[17].add_(damage)
    next(rank.steps())
    with pytest.raises(WrongResultError, match=r"^1 of"):
        rank.check()


@pytest.mark.parametrize("nodes", range(2, 10))
def test_every_pair_of_nodes_meets_once(nodes):
    rounds = list(zip(*(partners(node, nodes) for node in range(nodes)), strict=True))
    met = [(node, other) for each in rounds for node, other in enumerate(each) if other is not None]
    assert all(each[other] == node for each in rounds for node, other in enumerate(each) if other is not None)
    assert sorted(met) == list(itertools.permutations(range(nodes), 2))
    assert len(rounds) == nodes - 1 + nodes % 2


def test_size_names():
    assert [size_name(size) for size in (8, 4096, 1 << 20, 1 << 30)] == ["8 B", "4 KiB", "1 MiB", "1 GiB"]
