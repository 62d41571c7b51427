"""A square matrix product of dense random data, checked against float64.

The data matters: zeros or an identity matrix draw less power, so a card holds a higher clock on them than
on any real work.
"""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from pydantic import PositiveInt
from torch import Tensor

from appliance.workload import Context, Params, Step, WrongResultError

CHECKED_ROWS = 512  # at a time, which bounds the memory that the check takes
# The most that an element may be off, as a share of itself plus the typical element's size. Each is several
# times what rounding gives at size 8192. fp32's is below TF32's error, so TF32 cannot pass for fp32. TF32's
# is loose because AMD's truncates where NVIDIA's rounds.
TOLERANCE = {"fp32": 1e-4, "tf32": 2e-2, "fp16": 1e-2, "tf32-fp16": 1e-2, "bf16": 6e-2, "bf16-weights": 6e-2}
TOLERANCE |= {"fp16-weights": 1e-2, "fp8": 6e-2, "fp64": 1e-11}  # fp8's product is held in bf16


class Config(Params):
    size: PositiveInt = 8192


def run(config: Config, ctx: Context) -> Iterator[Step]:
    multiply: Callable[..., Tensor]
    if ctx.precision.name == "fp8":
        a, b = torch.randn(2, config.size, config.size, device=ctx.device).to(ctx.precision.dtype)
        b = b.T  # the libraries take the second factor by columns only
        product = torch.empty_like(a, dtype=torch.bfloat16)
        one = torch.ones((), device=ctx.device)
        multiply = partial(torch._scaled_mm, scale_a=one, scale_b=one, out_dtype=product.dtype)
    else:
        a, b = torch.randn(2, config.size, config.size, device=ctx.device, dtype=ctx.precision.dtype)
        product, multiply = torch.empty_like(a), lambda *factors, out: torch.mm(*factors, out=out)
    ctx.note_inputs(a=a, b=b)
    ctx.check_at_end(lambda: check(a, b, product, TOLERANCE[ctx.precision.name]))
    tflop = 2 * a.shape[0] * a.shape[1] * b.shape[1] / 1e12
    while True:
        multiply(a, b, out=product)
        yield Step(items=tflop)


def check(a: Tensor, b: Tensor, product: Tensor, tolerance: float) -> None:
    """Compare every element of the last timed product with float64's. NaN counts as wrong."""
    exact_b, wrong = b.double(), 0
    for rows, found in zip(a.split(CHECKED_ROWS), product.split(CHECKED_ROWS), strict=True):
        exact = rows.double() @ exact_b
        allowed = tolerance * (exact.abs() + a.shape[1] ** 0.5)
        wrong += int((~((found - exact).abs() <= allowed)).sum())
    if wrong:
        raise WrongResultError(f"{wrong:,} of {product.numel():,} elements differ from the float64 product")
