"""Trains DLRM (Naumov et al., 2019) with SGD: the tables are shared out among the ranks, the MLPs copied.

Each rank looks its own tables up for the job's whole batch. An all-to-all then gives each rank all tables'
vectors for its part of the batch, and another carries the gradients back.
"""

import itertools
from collections.abc import Iterator, Sequence

import torch
import torch.distributed as dist
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from appliance.workload import Context, Params, Step, Tensors, Trainer, build_model, ram_batches, sgd


class Config(Params):
    tables: PositiveInt = 8
    rows: PositiveInt = 1_000_000
    width: PositiveInt = 64
    indices: PositiveInt = 100  # in one look-up
    dense_features: PositiveInt = 512
    bottom: tuple[PositiveInt, ...] = (512,)  # hidden widths
    top: tuple[PositiveInt, ...] = (1024, 1024, 1024)
    lr: PositiveFloat = 0.01


def mlp(widths: Sequence[int]) -> nn.Sequential:
    return nn.Sequential(
        *(layer for pair in itertools.pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU()))
    )


class Dense(nn.Module):
    pairs: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__()
        vectors = config.tables + 1
        below = [row * vectors + column for row in range(vectors) for column in range(row)]
        self.register_buffer("pairs", torch.tensor(below))
        self.bottom = mlp([config.dense_features, *config.bottom, config.width])
        self.top = mlp([config.width + len(below), *config.top, 1])[:-1]

    def forward(self, features: Tensor, looked_up: Tensor) -> Tensor:
        own = self.bottom(features)
        vectors = torch.cat([own[:, None], looked_up], 1)
        products = (vectors @ vectors.mT).flatten(1).index_select(1, self.pairs)
        return self.top(torch.cat([own, products], 1))[:, 0]


class Tables(nn.Module):
    def __init__(self, config: Config, count: int) -> None:
        super().__init__()
        self._width = config.width
        self.bags = nn.ModuleList(
            nn.EmbeddingBag(config.rows, config.width, mode="sum", sparse=True) for _ in range(count)
        )
        for weight in self.parameters():
            nn.init.uniform_(weight, -(config.rows**-0.5), config.rows**-0.5)

    def forward(self, indices: Tensor) -> Tensor:
        """From (tables, batch, indices) to (batch, tables, width)."""
        if not self.bags:
            return torch.empty(indices.shape[1], 0, self._width, device=indices.device)
        return torch.stack([bag(own) for bag, own in zip(self.bags, indices, strict=True)], 1)


def exchange(blocks: Sequence[Tensor], shapes: Sequence[tuple[int, int, int]]) -> list[Tensor]:
    """Send each rank its block, and receive one of each shape."""
    if len(blocks) == 1:
        return list(blocks)
    sizes = [batch * tables * width for batch, tables, width in shapes]
    received = blocks[0].new_empty(sum(sizes))
    dist.all_to_all_single(
        received, torch.cat([b.flatten() for b in blocks]), sizes, [b.numel() for b in blocks]
    )
    return [block.view(shape) for block, shape in zip(received.split(sizes), shapes, strict=True)]


def batch_sizes(ctx: Context) -> list[int]:
    """Every rank's."""
    if ctx.world_size == 1:
        return [ctx.batch_size]
    sizes = [0] * ctx.world_size
    dist.all_gather_object(sizes, ctx.batch_size)
    if not all(sizes):
        raise ValueError(f"a batch of {sum(sizes)} cannot be split over {ctx.world_size} ranks")
    return sizes


def run(config: Config, ctx: Context) -> Iterator[Step]:
    batches = batch_sizes(ctx)
    held = [len(range(rank, config.tables, ctx.world_size)) for rank in range(ctx.world_size)]
    own = held[ctx.rank]

    def make() -> Tensors:
        return {
            "features": torch.rand(ctx.batch_size, config.dense_features),
            "indices": torch.randint(config.rows, (own, sum(batches), config.indices)),
            "clicks": torch.rand(ctx.batch_size).round(),
        }

    data = ram_batches(ctx, make, count=4)
    trainer = Trainer(ctx, lambda: Dense(config), sgd(config.lr, momentum=0))
    tables = build_model(ctx, lambda: Tables(config, own))
    ctx.record.parameters = (ctx.record.parameters or 0) + (config.tables - own) * config.rows * config.width
    # The tables get the sum of the ranks' gradients, where DDP gives the MLPs their mean.
    optimizer = torch.optim.SGD(
        [{"params": list(tables.parameters())}], config.lr / ctx.world_size, foreach=False
    )

    def loss_of(model: nn.Module, batch: Tensors) -> Tensor:
        return nn.functional.binary_cross_entropy_with_logits(
            model(batch["features"], batch["vectors"]), batch["clicks"]
        )

    for batch in data:
        pooled = tables(batch["indices"])
        blocks = exchange(pooled.detach().split(batches), [(ctx.batch_size, n, config.width) for n in held])
        vectors = torch.cat(blocks, 1).requires_grad_()
        loss = trainer.update(loss_of, batch | {"vectors": vectors})
        assert vectors.grad is not None
        gradients = exchange(vectors.grad.split(held, 1), [(n, own, config.width) for n in batches])
        if own:
            pooled.backward(torch.cat(gradients))
        optimizer.step()
        optimizer.zero_grad()
        yield Step(items=len(batch["clicks"]), loss=loss)
