"""Writes patterns over most of the free memory, and reads them back.

A pattern is written everywhere before any of it is read, so that it comes from memory and not from a cache,
and so that a write which lands at another address shows. Each is followed by its inverse.
"""

from collections.abc import Iterator
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from appliance.workload import Context, Params, Step, spare_memory_bytes
from benchmarks.stress.tally import Tally

WORD_BYTES = 8
CHECKERBOARD = 0x5555_5555_5555_5555


class Config(Params):
    share: Annotated[float, Field(gt=0, lt=1)] = 0.9  # of the free memory
    block_bytes: int = Field(128 << 20, ge=WORD_BYTES)
    max_blocks: PositiveInt | None = None


def patterns(base: Tensor, blocks: int) -> Iterator[list[int]]:
    """Fills `base` for each pattern, and gives a key for each block: the block is to hold their XOR."""
    base.zero_()
    yield [0] * blocks
    yield [CHECKERBOARD] * blocks
    torch.arange(len(base), out=base)
    yield [number << 32 for number in range(blocks)]  # each word holds its own address
    base.random_(-(2**63), None)
    yield torch.randint(2**62, (blocks,), device="cpu").tolist()


def write(block: Tensor, base: Tensor, key: int) -> None:
    torch.bitwise_xor(base, key, out=block)


def run(config: Config, ctx: Context) -> Iterator[Step]:
    base = torch.empty(config.block_bytes // WORD_BYTES, dtype=torch.int64, device=ctx.device)
    read = torch.empty_like(base)
    tally = Tally(ctx, "blocks of memory did not hold the pattern that was written")
    count = max(1, int(config.share * spare_memory_bytes(ctx.device)) // base.nbytes)
    blocks = [torch.empty_like(base) for _ in range(min(count, config.max_blocks or count))]
    ctx.record.input_shapes["bytes"] = [len(blocks), base.nbytes]
    while True:
        verified = 0
        for keys in patterns(base, len(blocks)):
            for inverse in (0, -1):
                for block, key in zip(blocks, keys, strict=True):
                    write(block, base, key ^ inverse)
                for block, key in zip(blocks, keys, strict=True):
                    tally.compare(torch.bitwise_xor(block, key ^ inverse, out=read), base)
                    verified += block.nbytes
        tally.glance()
        yield Step(items=verified / 1e9)
