"""One of four collectives, in GB/s of bus bandwidth as nccl-tests defines it, over a range of sizes."""

from collections.abc import Iterator
from typing import Literal

import torch
import torch.distributed as dist
from pydantic import PositiveInt
from torch import Tensor

from appliance.workload import Case, Context, Params, Step, WrongResultError

# torch has renamed these two, and warns of the old names.
all_gather = getattr(dist, "all_gather_single", dist.all_gather_into_tensor)
reduce_scatter = getattr(dist, "reduce_scatter_single", dist.reduce_scatter_tensor)

PERIOD = 251  # a prime, so that a misplaced block shows; sums over thousands of ranks stay exact in fp32
SIZE_STEP = 4
ITEM_BYTES = 4


class Config(Params):
    operation: Literal["all-reduce", "all-gather", "reduce-scatter", "all-to-all"]
    size_bytes: PositiveInt = 1 << 30  # of the row's own figure
    smallest_bytes: PositiveInt = 4096


def pattern(rank: int, positions: Tensor) -> Tensor:
    """What a rank holds at these places of its input."""
    return ((positions + 7 * rank) % PERIOD + 1 + rank // PERIOD).float()


def bus_factor(operation: str, ranks: int) -> float:
    """The bytes that cross the busiest link, for each byte of the buffer."""
    return (2 if operation == "all-reduce" else 1) * (ranks - 1) / ranks


class Exchange:
    """The buffers of one size. The size is that of the whole array, rounded down to equal chunks."""

    def __init__(self, operation: str, size_bytes: int, ctx: Context) -> None:
        self._operation, self._ctx = operation, ctx
        self._chunk = max(1, size_bytes // ITEM_BYTES // ctx.world_size)
        whole = self._chunk * ctx.world_size
        self.size_bytes = whole * ITEM_BYTES
        self.input = self._own(self._chunk if operation == "all-gather" else whole)
        self.output = self.input
        if operation != "all-reduce":
            self.output = torch.zeros(
                self._chunk if operation == "reduce-scatter" else whole, device=ctx.device
            )

    def once(self) -> None:
        match self._operation:
            case "all-reduce":
                dist.all_reduce(self.input)
            case "all-gather":
                all_gather(self.output, self.input)
            case "reduce-scatter":
                reduce_scatter(self.output, self.input)
            case _:
                dist.all_to_all_single(self.output, self.input)

    def steps(self) -> Iterator[Step]:
        """The job's items are the sum over its ranks, so each counts its share."""
        ranks = self._ctx.world_size
        share_gb = self.size_bytes * bus_factor(self._operation, ranks) / ranks / 1e9
        while True:
            self.once()
            yield Step(items=share_gb)

    def check(self) -> None:
        """The last timed result, exactly. An all-reduce has summed its own sums, so it runs once more."""
        if self._operation == "all-reduce":
            self.input.copy_(self._own(len(self.input)))
            self.once()
        if wrong := int((self.output != self._expected()).sum()):
            raise WrongResultError(
                f"{wrong:,} of {len(self.output):,} values were wrong "
                f"after {self._operation} of {self.size_bytes:,} bytes"
            )

    def _own(self, count: int) -> Tensor:
        return self._tiled(pattern(self._ctx.rank, self._period(0)), count)

    def _expected(self) -> Tensor:
        ranks = range(self._ctx.world_size)
        from_own_chunk = self._operation in ("reduce-scatter", "all-to-all")
        period = self._period(self._ctx.rank * self._chunk if from_own_chunk else 0)
        if "reduce" in self._operation:
            return self._tiled(
                torch.stack([pattern(rank, period) for rank in ranks]).sum(0), len(self.output)
            )
        return torch.cat([self._tiled(pattern(rank, period), self._chunk) for rank in ranks])

    def _period(self, start: int) -> Tensor:
        return torch.arange(start, start + PERIOD, device=self._ctx.device)

    @staticmethod
    def _tiled(period: Tensor, count: int) -> Tensor:
        return period.repeat(-(-count // PERIOD))[:count]


def size_name(size_bytes: int) -> str:
    power = min(3, (size_bytes.bit_length() - 1) // 10)
    return f"{size_bytes / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB')[power]}"


def run(config: Config, ctx: Context) -> Iterator[Step]:
    if ctx.world_size < 2:
        raise ValueError("a collective needs two or more ranks")
    main = Exchange(config.operation, config.size_bytes, ctx)
    ctx.note_inputs(buffer=main.input)
    ctx.note_rate("algorithm_bandwidth", "GB/s", 1 / bus_factor(config.operation, ctx.world_size))
    exchanges, size_bytes = {main.size_bytes: main}, config.size_bytes
    while (size_bytes := size_bytes // SIZE_STEP) >= config.smallest_bytes:
        smaller = Exchange(config.operation, size_bytes, ctx)
        exchanges.setdefault(smaller.size_bytes, smaller)
    for size_bytes, exchange in sorted(exchanges.items()):
        ctx.cases.append(Case(size_name(size_bytes), exchange.steps(), size_bytes))
        ctx.check_at_end(exchange.check)
    yield from main.steps()
