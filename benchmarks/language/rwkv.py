"""Trains RWKV-4 on next-token prediction, with Adam.

From "RWKV: Reinventing RNNs for the Transformer Era" (Peng et al., 2023). transformers has the model too, but
it downloads its kernel or else loops over the tokens.
"""

import math
from collections.abc import Iterator

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from appliance.workload import Context, Params, Step, Tensors, Trainer, adam, ram_batches
from benchmarks.language.wkv import wkv


class Config(Params):
    tokens: PositiveInt = 128
    vocabulary: PositiveInt = 13  # milabench trains on sums, written in ten digits and three signs
    width: PositiveInt = 768
    layers: PositiveInt = 12
    lr: PositiveFloat = 6e-4


class Shifted(nn.Linear):
    """A projection of a learned mix of each token and the one before."""

    def __init__(self, mix: Tensor, outputs: int) -> None:
        super().__init__(len(mix), outputs, bias=False)
        self.mix = nn.Parameter(mix.clone())

    def forward(self, x: Tensor, before: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(before.lerp(x, self.mix))


def previous(x: Tensor) -> Tensor:
    return nn.functional.pad(x, (0, 0, 1, -1))


class TimeMixing(nn.Module):
    def __init__(self, mix: Tensor, depth: float) -> None:
        super().__init__()
        width = len(mix)
        self.log_decay = nn.Parameter(8 * torch.linspace(0, 1, width) ** (0.7 + 1.3 * depth) - 5)
        self.bonus = nn.Parameter(0.5 * (torch.arange(1, width + 1) % 3 - 1) + math.log(0.3))
        self.key = Shifted(mix, width)
        self.value = Shifted(mix + 0.3 * depth, width)
        self.receptance = Shifted(mix.sqrt(), width)
        self.output = nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        before = previous(x)
        mean = wkv(self.log_decay.exp(), self.bonus, self.key(x, before), self.value(x, before))
        return self.output(self.receptance(x, before).sigmoid() * mean.to(x.dtype))


class ChannelMixing(nn.Module):
    def __init__(self, mix: Tensor) -> None:
        super().__init__()
        width = len(mix)
        self.key = Shifted(mix, 4 * width)
        self.value = nn.Linear(4 * width, width, bias=False)
        self.receptance = Shifted(mix, width)

    def forward(self, x: Tensor) -> Tensor:
        before = previous(x)
        return self.receptance(x, before).sigmoid() * self.value(self.key(x, before).relu().square())


class Block(nn.Module):
    def __init__(self, width: int, layer: int, layers: int) -> None:
        super().__init__()
        mix = (torch.arange(width) / width) ** (1 - layer / layers)
        self.time_norm, self.time = nn.LayerNorm(width), TimeMixing(mix, layer / max(layers - 1, 1))
        self.channel_norm, self.channel = nn.LayerNorm(width), ChannelMixing(mix)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.time(self.time_norm(x))
        return x + self.channel(self.channel_norm(x))


def build(config: Config) -> nn.Sequential:
    """From tokens to logits. The paper starts most projections at zero, which a GPU multiplies faster."""
    return nn.Sequential(
        nn.Embedding(config.vocabulary, config.width),
        nn.LayerNorm(config.width),
        *(Block(config.width, layer, config.layers) for layer in range(config.layers)),
        nn.LayerNorm(config.width),
        nn.Linear(config.width, config.vocabulary, bias=False),
    )


def loss_of(model: nn.Module, batch: Tensors) -> Tensor:
    return nn.functional.cross_entropy(model(batch["input_ids"]).flatten(0, 1), batch["labels"].flatten())


def run(config: Config, ctx: Context) -> Iterator[Step]:
    def make_batch() -> Tensors:
        text = torch.randint(config.vocabulary, (ctx.batch_size, config.tokens + 1))
        return {"input_ids": text[:, :-1].contiguous(), "labels": text[:, 1:].contiguous()}

    trainer = Trainer(ctx, lambda: build(config), adam(config.lr, betas=(0.9, 0.99)))
    for batch in ram_batches(ctx, make_batch):
        yield Step(items=len(batch["input_ids"]), loss=trainer.update(loss_of, batch))
