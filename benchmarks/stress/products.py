"""Dense matrix products, each compared bit for bit with one that float64 has confirmed.

Two products take turns in one buffer, so a kernel that writes nothing leaves a wrong answer there.
"""

import torch
from torch import Tensor

from appliance.workload import Context, Precision
from benchmarks.compute import matmul
from benchmarks.stress.digest import Digester
from benchmarks.stress.tally import Tally


class CheckedProducts:
    """Make and use it inside `repeatable()`."""

    def __init__(self, ctx: Context, precision: Precision, size: int, what: str = "products") -> None:
        self._precision = precision
        self._tally = Tally(ctx, f"{what} differed from the reference")
        in_fp8 = precision.name == "fp8"
        self._scale = torch.ones((), device=ctx.device) if in_fp8 else None
        drawn = torch.randn(2, size, size, device=ctx.device, dtype=None if in_fp8 else precision.dtype)
        self.a, self.b = drawn.to(precision.dtype)
        self._product = torch.empty_like(self.a, dtype=torch.bfloat16 if in_fp8 else None)
        precision.set_tf32()
        self._turns = [self._with_reference(self.a, self.b), self._with_reference(self.b, self.a)]
        # float64 cannot confirm the last bits. Other devices of this kind can.
        digester = Digester(ctx.device)
        digester.add(*(expected for _, _, expected in self._turns))
        ctx.note_digest(precision.name, int(digester.take()))

    def multiply(self) -> float:
        """Queue both products and their checks. Returns their TFLOP."""
        self._precision.set_tf32()
        for left, right, expected in self._turns:
            self._tally.compare(self._product_of(left, right), expected)
        self._tally.glance()
        return len(self._turns) * 2 * len(self._product) ** 3 / 1e12

    def _with_reference(self, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        if self._scale is not None:
            right = right.T  # the libraries take the second factor of fp8 by columns only
        words = self._product_of(left, right)
        matmul.check(left, right, self._product, matmul.TOLERANCE[self._precision.name])
        return left, right, words.clone()

    def _product_of(self, left: Tensor, right: Tensor) -> Tensor:
        """As 64-bit words."""
        if (scale := self._scale) is None:
            torch.mm(left, right, out=self._product)
        else:
            torch._scaled_mm(left, right, scale, scale, out_dtype=self._product.dtype, out=self._product)
        return self._product.view(torch.int64)
