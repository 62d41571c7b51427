"""Copies between pinned host memory and the device, one way."""

from collections.abc import Iterator
from typing import Literal

import torch
from pydantic import PositiveInt

from appliance.workload import Context, Params, Step, WrongResultError, staged, wait_for


class Config(Params):
    to: Literal["device", "host"]
    size_bytes: PositiveInt = 256 << 20


def run(config: Config, ctx: Context) -> Iterator[Step]:
    data = torch.randint(256, (config.size_bytes,), dtype=torch.uint8, device="cpu")
    if config.to == "device":
        source, target = staged(data, ctx.device), torch.zeros_like(data, device=ctx.device)
    else:
        source, target = data.to(ctx.device, copy=True), staged(torch.zeros_like(data), ctx.device)
    ctx.note_inputs(buffer=source)

    def check() -> None:
        wait_for(ctx.device)
        if not torch.equal(arrived := target.cpu(), data):
            wrong = int(torch.count_nonzero(arrived != data))
            raise WrongResultError(
                f"{wrong:,} of {len(data):,} bytes were wrong after a copy to the {config.to}"
            )

    ctx.check_at_end(check)
    while True:
        target.copy_(source, non_blocking=True)
        yield Step(items=source.nbytes / 1e9)
