"""STREAM's triad, with its copy beside it, over buffers far larger than any cache.

Bytes read and bytes written both count, as in STREAM.
"""

from collections.abc import Iterator

import torch
from pydantic import Field

from appliance.workload import Case, Context, Params, Step, WrongResultError

SCALE = 3
LARGEST = 1 << 20  # whole numbers below this keep the triad exact in fp32
CHECKED = 1 << 24  # values at a time


class Config(Params):
    size_bytes: int = Field(1 << 30, ge=4)  # of each of the three buffers


def run(config: Config, ctx: Context) -> Iterator[Step]:
    out, b, c = (torch.zeros(config.size_bytes // 4, device=ctx.device) for _ in range(3))
    b.random_(LARGEST)
    c.random_(LARGEST)
    ctx.note_inputs(b=b, c=c)

    def copies() -> Iterator[Step]:
        while True:
            out.copy_(b)
            yield Step(items=2 * out.nbytes / 1e9)

    def check() -> None:
        """The copy has used `out` since, so the triad runs once more."""
        torch.add(b, c, alpha=SCALE, out=out)
        parts = zip(out.split(CHECKED), b.split(CHECKED), c.split(CHECKED), strict=True)
        if wrong := sum(int((found != x.int() + SCALE * y.int()).sum()) for found, x, y in parts):
            raise WrongResultError(f"{wrong:,} of {len(out):,} values of the triad were wrong")

    ctx.cases.append(Case("copy", copies()))
    ctx.check_at_end(check)
    while True:
        torch.add(b, c, alpha=SCALE, out=out)
        yield Step(items=3 * out.nbytes / 1e9)
