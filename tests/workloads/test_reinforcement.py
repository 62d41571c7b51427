import math
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from pydantic import ValidationError

from benchmarks.reinforcement import ppo
from benchmarks.reinforcement.atari import Games
from tests.support.context import context
from tests.workloads import probes
from tests.workloads.rows import running


def test_advantages_of_a_worked_example():
    """With a discount and a lambda of ½, in two games of which the second ends at the middle step.

    The errors r + V'/2 − V are 1, 0.5, 1 in the first, and 1, −2, 1 in the second. Each advantage is its
    error, and a quarter of the next advantage unless the game has ended.
    """
    rewards = torch.tensor([[1.0, 1], [0, 0], [2, 2]])
    values = torch.tensor([[1.0, 1], [2, 2], [5, 5], [8, 8]])
    ended = torch.tensor([[0.0, 0], [0, 1], [0, 0]])
    advantages = ppo.estimate_advantages(rewards, ended, values, discount=0.5, lam=0.5)
    assert advantages.T.tolist() == [[1.1875, 0.75, 1], [0.5, -2, 1]]


@pytest.mark.parametrize("steps", [1, 13, 128])
def test_advantages_are_those_of_the_plain_loop(steps):
    rewards, values = torch.randn(steps, 5), torch.randn(steps + 1, 5)
    ended, expected = (torch.rand(steps, 5) < 0.02).float(), torch.zeros(steps + 1, 5)
    for t in reversed(range(steps)):
        future = (1 - ended[t]) * 0.99 * (values[t + 1] + 0.95 * expected[t + 1])
        expected[t] = rewards[t] + future - values[t]
    torch.testing.assert_close(ppo.estimate_advantages(rewards, ended, values, 0.99, 0.95), expected[:-1])


def test_loss_of_a_worked_example():
    """Both actions have become twice as likely, and both values have risen from 0 to 1.

    The good action gains 1.1, clipped, and the bad one loses 2. Against returns of 1 and −1, the worse of
    the clipped and the plain errors are 0.9 and 2.
    """
    batch = {
        "frames": None,
        "actions": torch.tensor([[0], [1]]),
        "log_probabilities": torch.full((2,), 0.25).log(),
        "values": torch.zeros(2),
        "advantages": torch.tensor([1.0, -1.0]),
    }
    loss = ppo.loss_of(lambda _: (torch.full((2, 2), 0.5).log(), torch.ones(2)), batch)
    assert loss.item() == pytest.approx(-(1.1 - 2) / 2 + 0.25 * (0.9**2 + 2**2) / 2 - 0.01 * math.log(2))


@pytest.mark.slow
def test_games_move_and_restart_on_time_without_changing_earlier_frames(tmp_path):
    games = Games(context(tmp_path), "breakout", count=2, episode_steps=6)
    first, copy = games.frames, games.frames.clone()
    assert (first.shape, first.dtype, games.actions) == ((2, 4, 84, 84), torch.uint8, 4)
    ended = [games.step(torch.tensor([2, 3]))[1] for _ in range(17)]  # right and left
    assert np.sum(ended, 0).tolist() == [2, 2]
    assert not torch.equal(*games.frames) and torch.equal(first, copy)


class BlindGames:
    """Stands in for the emulator, which would have to read the actions."""

    actions = 4

    def __init__(self, ctx, _game, count, _episode_steps):
        self.frames = torch.zeros(count, 4, 84, 84, dtype=torch.uint8, device=ctx.device)

    def step(self, actions):
        assert actions.device == self.frames.device
        return np.zeros(len(actions)), np.zeros(len(actions), bool)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["meta", "cuda:0"])
def test_all_but_the_emulator_keeps_to_the_device(device, tmp_path, monkeypatch):
    monkeypatch.setattr(ppo, "Games", BlindGames)
    params = {"environments": 128, "steps": 4, "minibatches": 2, "epochs": 1}
    with (
        nullcontext() if device == "meta" else probes.fake_cuda(monkeypatch, "torchatari"),
        running("torchatari", tmp_path, size="full", device=device, params=params) as (_, steps),
    ):
        assert next(steps).loss.device == torch.device(device)


@pytest.mark.slow
def test_a_step_counts_every_games_steps_and_trains_on_each_once_an_epoch(tmp_path, monkeypatch):
    sizes, loss_of = [], ppo.loss_of
    monkeypatch.setattr(ppo, "loss_of", lambda agent, b: sizes.append(len(b["frames"])) or loss_of(agent, b))
    params = {"environments": 2, "steps": 6, "minibatches": 3, "epochs": 2}
    with running("torchatari", tmp_path, params=params) as (_, steps):
        assert next(steps).items == 12
    assert sizes == [4] * 6


@pytest.mark.parametrize(
    ("values", "complaint"), [({"game": "go"}, "no game"), ({"minibatches": 7}, "multiple")]
)
def test_what_cannot_be_played_is_refused(values, complaint):
    with pytest.raises(ValidationError, match=complaint):
        ppo.Config(**values)
