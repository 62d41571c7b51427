"""A train of kernels that do next to nothing, so that the time is that of launching one from torch."""

from collections.abc import Iterator

import torch
from pydantic import PositiveInt

from appliance.workload import Context, Params, Step, WrongResultError


class Config(Params):
    launches: PositiveInt = 2000  # in a step


def run(config: Config, ctx: Context) -> Iterator[Step]:
    counter = torch.zeros(1, dtype=torch.int64, device=ctx.device)
    one, launched = torch.ones_like(counter), 0

    def check() -> None:
        if int(counter) != launched:
            raise WrongResultError(f"{launched:,} kernels that each add 1 counted to {int(counter):,}")

    ctx.check_at_end(check)
    while True:
        for _ in range(config.launches):
            counter.add_(one)
        launched += config.launches
        yield Step(items=config.launches)
