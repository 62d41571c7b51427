"""Dense matrix products without a pause, each compared bit for bit with one that float64 has confirmed.

Two products take turns in one buffer, so a kernel that writes nothing leaves a wrong answer there.
"""

from collections.abc import Iterator

import torch
from pydantic import Field
from torch import Tensor

from appliance.worker.device import repeatable
from appliance.workload import Context, Params, Step
from benchmarks.compute import matmul
from benchmarks.stress.tally import Tally


class Config(Params):
    size: int = Field(8192, gt=0, multiple_of=4)  # rows are compared as 64-bit words


def run(config: Config, ctx: Context) -> Iterator[Step]:
    a, b = torch.randn(2, config.size, config.size, device=ctx.device, dtype=ctx.precision.dtype)
    product = torch.empty_like(a)
    ctx.note_inputs(a=a, b=b)
    tally = Tally(ctx, "products differed from the reference")

    def reference(left: Tensor, right: Tensor) -> Tensor:
        torch.mm(left, right, out=product)
        matmul.check(left, right, product, matmul.TOLERANCE[ctx.precision.name])
        return product.view(torch.int64).clone()

    with repeatable():
        turns = [(left, right, reference(left, right)) for left, right in ((a, b), (b, a))]
        while True:
            for left, right, expected in turns:
                torch.mm(left, right, out=product)
                tally.compare(product.view(torch.int64), expected)
            tally.glance()
            yield Step(items=len(turns) * 2 * len(product) ** 3 / 1e12)
