"""DLRM on every rank's share of one batch. It notes the table weights that a few steps lead to."""

from pathlib import Path

import torch

from benchmarks.recommendation import dlrm

STEPS = 3


class Config(dlrm.Config):
    report: str


def run(config, ctx):
    """The same tables, MLPs and samples, whatever the number of ranks."""
    sizes = dlrm.batch_sizes(ctx)
    held = [len(range(rank, config.tables, ctx.world_size)) for rank in range(ctx.world_size)]
    torch.manual_seed(0)
    tables, dense = dlrm.Tables(config, config.tables), dlrm.Dense(config)
    start = [bag.weight.detach().clone() for bag in tables.bags]
    own = slice(sum(held[: ctx.rank]), sum(held[: ctx.rank + 1]))
    tables.bags = tables.bags[own]
    batch = {
        "features": torch.rand(sum(sizes), config.dense_features).split(sizes)[ctx.rank],
        "indices": torch.randint(config.rows, (config.tables, sum(sizes), config.indices))[own],
        "clicks": torch.rand(sum(sizes)).round().split(sizes)[ctx.rank],
    }
    dlrm.Tables, dlrm.Dense = lambda *_: tables, lambda *_: dense
    dlrm.ram_batches = lambda *_, **__: iter(lambda: batch, None)
    steps = dlrm.run(config, ctx)
    for _ in range(STEPS):
        next(steps)
    changes = [bag.weight.detach() - old for bag, old in zip(tables.bags, start[own], strict=True)]
    torch.save(changes, Path(f"{config.report}.{ctx.rank}"))
    yield from steps
