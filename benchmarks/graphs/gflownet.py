"""Trains a GFlowNet that builds molecules from fragments, by trajectory balance (Malkin et al., 2022).

A step samples a batch of molecules from the policy, scores them with a frozen proxy, and updates the policy
on every state along the way. Its items are the nodes of those states.
"""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from appliance.workload import Context, Params, Step, Trainer, adam, frozen
from benchmarks.graphs.fragment_networks import Policy, Proxy
from benchmarks.graphs.fragments import STEMS, Library, Trees

MAX_GRAD_NORM = 10.0


class Config(Params):
    fragments: Annotated[int, Field(ge=2)] = 9  # in every molecule
    width: PositiveInt = 128
    layers: PositiveInt = 4
    proxy_width: PositiveInt = 64
    proxy_rounds: PositiveInt = 12
    reward_exponent: PositiveFloat = 64.0
    lr: PositiveFloat = 1e-4


class Trajectories(NamedTuple):
    states: list[Trees]  # of 1, 2, ... fragments
    moves: list[Tensor]  # from each state to the next


def move_log_probabilities(policy: Policy, library: Library, states: list[Trees], size: int) -> list[Tensor]:
    """Over the moves from each of `states`, on the way to `size` fragments, by one pass of the policy."""
    logits = policy(library.graph(*states)).float().split([trees.fragments.numel() for trees in states])
    return [
        own.view(len(trees.fragments), -1).where(library.allowed(trees, size), -torch.inf).log_softmax(1)
        for own, trees in zip(logits, states, strict=True)
    ]


@torch.no_grad()
def sample(policy: Policy, library: Library, count: int, size: int) -> Trajectories:
    first = torch.multinomial(policy.first_logits.softmax(0).expand(count, -1), 1)[:, 0]
    states, moves = [Trees.of_one(first)], []
    while len(states) < size:
        (log_probabilities,) = move_log_probabilities(policy, library, states[-1:], size)
        moves.append(torch.multinomial(log_probabilities.exp(), 1)[:, 0])
        states.append(library.grow(states[-1], moves[-1]))
    return Trajectories(states, moves)


def log_forward(policy: Policy, library: Library, paths: Trajectories) -> Tensor:
    """Of each trajectory, under the policy."""
    choices = move_log_probabilities(policy, library, paths.states[:-1], len(paths.states))
    taken = [choice.gather(1, move[:, None]) for choice, move in zip(choices, paths.moves, strict=True)]
    return torch.cat([policy.first_logits.log_softmax(0)[paths.states[0].fragments], *taken], 1).sum(1)


def log_backward(paths: Trajectories) -> Tensor:
    """Of each trajectory, when its molecule is taken apart by removing any leaf with equal chance."""
    return -torch.stack([trees.leaves() for trees in paths.states]).log().sum(0)


def trajectory_balance(policy: Policy, library: Library, paths: Trajectories, log_reward: Tensor) -> Tensor:
    gap = policy.log_z() + log_forward(policy, library, paths) - log_reward - log_backward(paths)
    return gap.square().mean()


def run(config: Config, ctx: Context) -> Iterator[Step]:
    library = Library(STEMS, ctx.device)
    proxy = frozen(ctx, lambda: Proxy(library, config.proxy_width, config.proxy_rounds))
    trainer = Trainer(
        ctx,
        lambda: Policy(library, config.width, config.layers),
        adam(config.lr),
        max_grad_norm=MAX_GRAD_NORM,
    )

    def loss_of(policy: Policy, paths: Trajectories) -> Tensor:
        scores = proxy(library.graph(paths.states[-1])).float()
        log_reward = config.reward_exponent * nn.functional.logsigmoid(scores)
        return trajectory_balance(policy, library, paths, log_reward)

    while True:
        with ctx.precision.autocast():
            paths = sample(trainer.model, library, ctx.batch_size, config.fragments)
        ctx.note_inputs(fragments=paths.states[-1].fragments)
        loss = trainer.update(loss_of, paths)
        yield Step(items=sum(trees.fragments.numel() for trees in paths.states[:-1]), loss=loss)
