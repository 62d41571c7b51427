"""One of four collectives, in GB/s of bus bandwidth as nccl-tests defines it, over a range of sizes."""

from collections.abc import Iterator
from typing import Literal

import torch
import torch.distributed as dist
from pydantic import PositiveInt
from torch import Tensor

from appliance.workload import Case, Context, Params, Step, size_name
from benchmarks.stress.tally import Tally

# torch has renamed these two, and warns of the old names.
all_gather = getattr(dist, "all_gather_single", dist.all_gather_into_tensor)
reduce_scatter = getattr(dist, "reduce_scatter_single", dist.reduce_scatter_tensor)

PERIOD = 251  # a prime, so that a misplaced block shows; sums over thousands of ranks stay exact in fp32
SIZE_STEP = 4
ITEM_BYTES = 4
# Small messages run back to back, as in nccl-tests, until this many outputs or bytes wait to be checked.
MAX_OUTPUTS = 64
OUTPUTS_BYTES = 64 << 20
ALIGNMENT = 128  # items. NCCL is slower on a buffer that starts at an odd address.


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


def tiled(period: Tensor, count: int) -> Tensor:
    return period.repeat(-(-count // PERIOD))[:count]


class Exchange:
    """The buffers of one size. The size is that of the whole array, rounded down to equal chunks.

    Each step writes to an output of its own. When all the outputs are used they are checked and reset, off
    the clock. So every step is checked exactly, and an all-reduce, which works in place, never sums its own
    sums.
    """

    def __init__(self, operation: str, size_bytes: int, ctx: Context) -> None:
        self._operation, self._ctx = operation, ctx
        self._chunk = max(1, size_bytes // ITEM_BYTES // ctx.world_size)
        whole = self._chunk * ctx.world_size
        self.size_bytes = whole * ITEM_BYTES
        self.input = tiled(
            pattern(ctx.rank, self._period(0)), self._chunk if operation == "all-gather" else whole
        )
        self._expected = self._right_output()
        length = len(self._expected)
        count = min(MAX_OUTPUTS, max(1, OUTPUTS_BYTES // self.size_bytes))
        self._outputs = torch.empty(count, length + -length % ALIGNMENT, device=ctx.device)[:, :length]
        self._each_output = self._outputs.unbind()
        self.output = self._each_output[0]
        self._used = 0
        self._reset(self._outputs)
        ctx.check_at_end(self.check)
        self._tally = Tally(ctx, f"steps of {operation} of {self.size_bytes:,} bytes gave wrong values")

    def once(self) -> None:
        match self._operation:
            case "all-reduce":
                dist.all_reduce(self.output)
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
            if self._used == len(self._each_output):
                with self._ctx.untimed():
                    self._check_used()
                    self._tally.glance()
            self.output = self._each_output[self._used]
            self._used += 1
            self.once()
            yield Step(items=share_gb)

    def check(self) -> None:
        """Check the steps that are still unchecked, and raise if any step was wrong."""
        self._check_used()
        self._tally.check()

    def _check_used(self) -> None:
        used, self._used = self._outputs[: self._used], 0
        self._tally.compare_rows(used, self._expected)
        self._reset(used)

    def _reset(self, outputs: Tensor) -> None:
        """No right value is 0, so a step that writes nothing is wrong."""
        if self._operation == "all-reduce":
            outputs.copy_(self.input)
        else:
            outputs.zero_()

    def _right_output(self) -> Tensor:
        from_own_chunk = self._operation in ("reduce-scatter", "all-to-all")
        period = self._period(self._ctx.rank * self._chunk if from_own_chunk else 0)
        of_each_rank = [pattern(rank, period) for rank in range(self._ctx.world_size)]
        if "reduce" in self._operation:
            return tiled(torch.stack(of_each_rank).sum(0), self._chunk if from_own_chunk else len(self.input))
        return torch.cat([tiled(one, self._chunk) for one in of_each_rank])

    def _period(self, start: int) -> Tensor:
        return torch.arange(start, start + PERIOD, device=self._ctx.device)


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
    yield from main.steps()
