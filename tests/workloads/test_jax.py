"""The JAX rows for one device. JAX runs in a child, since other tests fork and it has threads."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module

import numpy as np
import pytest
import torch

from appliance.catalog.load import load_catalog
from benchmarks.reinforcement.advantages import estimate_advantages

pytestmark = pytest.mark.slow


def call(function, *arguments):
    return getattr(import_module("tests.workloads.jax_values"), function)(*arguments)


@pytest.fixture(scope="module")
def in_child():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        yield lambda *arguments: child.submit(call, *arguments).result()


@pytest.mark.parametrize(("name", "items"), [("dqn", 4 * 5 * 4), ("ppo", 4 * 4 * 2)])
def test_tiny_form_counts_its_steps_and_compiles_only_in_the_first(name, items, in_child, tmp_path):
    first, second = in_child("two_steps", name, tmp_path)
    assert (first.items, second.items) == (items, items)
    assert np.isfinite([first.loss, second.loss]).all() and first.loss != second.loss


@pytest.mark.nightly
@pytest.mark.parametrize(("name", "networks"), [("dqn", 2), ("ppo", 1)])
def test_full_size_has_the_stated_parameters_and_learns_a_fixed_batch(name, networks, in_child):
    """The counts are those of the Flax networks in milabench's `purejaxrl`."""
    parameters, losses = in_child(f"{name}_on_a_fixed_batch")
    assert networks * parameters == load_catalog().entries[name].parameters
    assert losses[-1] < losses[0], losses


def test_advantages_are_those_of_the_torch_rows(in_child):
    given = torch.randn(7, 5), (torch.rand(7, 5) < 0.2).float(), torch.randn(8, 5)
    found = in_child("advantages", *(tensor.numpy() for tensor in given))
    np.testing.assert_allclose(found, estimate_advantages(*given, 0.99, 0.95), atol=1e-5)


def test_a_recalled_step_is_followed_by_the_next_of_its_game(in_child):
    """Each step in the memory is marked with its age, from 0 for the oldest to 3, and with its game."""
    assert in_child("recalled_marks") == {
        ((age, game), (age + 1, game)) for age in range(3) for game in range(2)
    }


def test_space_invaders_plays_as_gymnaxs_does(in_child):
    """The expected figures are those of gymnax's `SpaceInvaders-MinAtar`, given the same actions."""
    assert in_child("invaders_totals") == [1440, 352, 135519911]
