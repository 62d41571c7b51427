"""Generated batches, made before timing starts, in host memory or on the device."""

import itertools
from collections.abc import Callable, Iterator

from torch import Tensor

from appliance.worker.context import Context
from appliance.worker.device import staged

Tensors = dict[str, Tensor]
DISTINCT_BATCHES = 8


def ram_batches(ctx: Context, make: Callable[[], Tensors], count: int | None = None) -> Iterator[Tensors]:
    """Cycle through `count` batches of `make`, held in pinned host memory and copied at every step."""
    pool = [
        {name: staged(tensor, ctx.device) for name, tensor in make().items()}
        for _ in range(count or DISTINCT_BATCHES)
    ]
    ctx.note_inputs(**pool[0])
    return (
        {name: tensor.to(ctx.device, non_blocking=True) for name, tensor in batch.items()}
        for batch in itertools.cycle(pool)
    )


def device_batches(ctx: Context, make: Callable[[], Tensors], count: int | None = None) -> Iterator[Tensors]:
    """Cycle through `count` batches of `make`, which are made on the device and stay there."""
    with ctx.device:
        pool = [make() for _ in range(count or DISTINCT_BATCHES)]
    ctx.note_inputs(**pool[0])
    return itertools.cycle(pool)


def copied_out(tensor: Tensor) -> Tensor:
    """Start copying an answer to pinned host memory. A latency row's step ends when it has arrived."""
    return tensor if tensor.is_meta else tensor.to("cpu", non_blocking=True)
