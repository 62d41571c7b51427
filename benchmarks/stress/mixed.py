"""Products in every precision, host copies both ways and an all-reduce, all at once and checked exactly."""

from collections.abc import Iterator

import torch
import torch.distributed as dist
from pydantic import Field
from torch import Tensor

from appliance.workload import (
    Context,
    Params,
    Precision,
    SharedWrongResultError,
    SideStream,
    Step,
    precisions_of,
    repeatable,
    staged,
)
from benchmarks.communication.collective import all_gather
from benchmarks.stress.digest import MULTIPLIERS, scrambled
from benchmarks.stress.products import CheckedProducts
from benchmarks.stress.tally import Tally

# The slower precisions get smaller matrices, so that none takes most of the time.
SIZE_DIVISORS = {"fp8": 1, "fp16": 1, "bf16": 1, "tf32": 2, "fp32": 2, "fp64": 4}


class Config(Params):
    size: int = Field(8192, gt=0, multiple_of=16)
    size_bytes: int = Field(64 << 20, gt=0, multiple_of=8)  # of each copy, and of the all-reduce


class RoundTrips:
    """Each step copies new data to pinned host memory, and copies back and checks that of the step before."""

    def __init__(self, ctx: Context, size_bytes: int) -> None:
        self._streams = SideStream(ctx.device), SideStream(ctx.device)
        self._sent = scrambled(0, size_bytes // 8, ctx.device)
        self._sent_before, self._returned = torch.empty_like(self._sent), torch.empty_like(self._sent)
        self._written, self._read = (staged(self._sent.cpu(), ctx.device) for _ in range(2))
        ctx.check_at_end(self._fetch_the_last)
        self._tally = Tally(ctx, "copies to the host and back were wrong")

    def start(self) -> None:
        self._sent, self._sent_before = self._sent_before, self._sent
        self._written, self._read = self._read, self._written
        torch.mul(self._sent_before, MULTIPLIERS[0], out=self._sent)
        with self._streams[0].fork():
            self._written.copy_(self._sent, non_blocking=True)
        with self._streams[1].fork():
            self._returned.copy_(self._read, non_blocking=True)

    def finish(self) -> None:
        for stream in self._streams:
            stream.join()
        self._tally.compare(self._returned, self._sent_before)
        self._tally.glance()

    def _fetch_the_last(self) -> None:
        self._tally.compare(self._returned.copy_(self._written), self._sent)


class CheckedSums:
    """An all-reduce of integers, which do not round.

    One rank's wrong input spoils every rank's sum. So the ranks tell each other what they saw, and a rank
    takes the blame only if its own input was wrong, or if no other rank's sum was.
    """

    def __init__(self, ctx: Context, size_bytes: int) -> None:
        def input_of(rank: int) -> Tensor:
            """Small enough that the sum cannot overflow."""
            words = scrambled(rank * size_bytes, size_bytes // 8, ctx.device).view(torch.int32)
            return words >> ctx.world_size.bit_length()

        self._input = input_of(ctx.rank)
        self._expected, self._buffer = torch.zeros_like(self._input), torch.empty_like(self._input)
        for rank in range(ctx.world_size):
            self._expected += input_of(rank)
        self._own_copy = input_of(ctx.rank)  # so that an input which decays in memory is seen here
        self._saw = torch.zeros(2, dtype=torch.int32, device=ctx.device)  # a wrong input, and a wrong sum
        self._all_saw = self._saw.repeat(ctx.world_size)
        self._own = Tally(ctx, "all-reduces had wrong values that came from this device")
        self._shared = Tally(ctx, "all-reduces gave several devices a wrong sum", SharedWrongResultError)

    def start(self) -> None:
        self._buffer.copy_(self._input)
        self._saw[0] = (self._buffer != self._own_copy).any()
        self._work = dist.all_reduce(self._buffer, async_op=True)

    def finish(self) -> None:
        self._work.wait()  # on a GPU this holds up the stream, and not the host
        self._saw[1] = (self._buffer != self._expected).any()
        all_gather(self._all_saw, self._saw)
        (own_input, own_sum), (inputs, sums) = self._saw != 0, (self._all_saw.view(-1, 2) != 0).sum(0)
        self._own.count(own_input | (own_sum & (inputs == 0) & (sums == 1)))
        self._shared.count((inputs == 0) & (sums > 1))
        self._own.glance()
        self._shared.glance()


def run(config: Config, ctx: Context) -> Iterator[Step]:
    torch.manual_seed(0)  # the same matrices on every rank, so that their digests compare
    has = precisions_of(ctx.device)
    with repeatable():
        products = [
            CheckedProducts(ctx, Precision(name, ctx.device), config.size // divisor, f"{name} products")
            for name, divisor in SIZE_DIVISORS.items()
            if name in has
        ]
        transfers: list[RoundTrips | CheckedSums] = [RoundTrips(ctx, config.size_bytes)]
        if ctx.world_size > 1:
            transfers.append(CheckedSums(ctx, config.size_bytes))
        while True:
            for transfer in transfers:
                transfer.start()
            tflop = sum(product.multiply() for product in products)
            for transfer in transfers:
                transfer.finish()
            yield Step(items=tflop)
