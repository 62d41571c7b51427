"""Dense matrix products in one precision, each checked bit for bit."""

from collections.abc import Iterator

from pydantic import Field

from appliance.workload import Context, Params, Step, repeatable
from benchmarks.stress.products import CheckedProducts


class Config(Params):
    size: int = Field(8192, gt=0, multiple_of=4)  # rows are compared as 64-bit words


def run(config: Config, ctx: Context) -> Iterator[Step]:
    with repeatable():
        products = CheckedProducts(ctx, ctx.precision, config.size)
        ctx.note_inputs(a=products.a, b=products.b)
        while True:
            yield Step(items=products.multiply())
