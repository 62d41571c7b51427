import pytest
import torch

from appliance.workload import WrongResultError
from benchmarks.compute import matmul
from tests.support.context import context


def factors(dtype, inner=8192):
    """A corner of the full-size product: the same depth, and so the same rounding."""
    torch.manual_seed(0)
    return torch.randn(32, inner).to(dtype), torch.randn(inner, 32).to(dtype)


def test_items_are_the_products_tflop_and_the_last_one_is_checked(tmp_path, monkeypatch):
    ctx = context(tmp_path, "fp32")
    steps = matmul.run(matmul.Config(size=100), ctx)
    assert next(steps).items == 2e-6
    [check] = ctx.final_checks
    check()
    monkeypatch.setattr(torch, "mm", lambda a, b, out: out[3, 4].add_(1))
    next(steps)
    with pytest.raises(WrongResultError, match="1 of 10,000"):
        check()


@pytest.mark.parametrize(
    ("name", "dtype"), [("fp32", torch.float32), ("fp16", torch.float16), ("bf16", torch.bfloat16)]
)
def test_rounding_passes_with_room_to_spare_and_nan_does_not(name, dtype):
    a, b = factors(dtype)
    product = a @ b
    matmul.check(a, b, product, matmul.TOLERANCE[name] / 4)
    product[0, 0] = float("nan")
    with pytest.raises(WrongResultError):
        matmul.check(a, b, product, matmul.TOLERANCE[name])


def test_tf32_cannot_pass_for_fp32():
    a, b = factors(torch.float32)
    truncated = [(x.view(torch.int32) & -0x2000).view(torch.float32) for x in (a, b)]
    matmul.check(a, b, truncated[0] @ truncated[1], matmul.TOLERANCE["tf32"] / 4)
    with pytest.raises(WrongResultError):
        matmul.check(a, b, a.half().float() @ b.half().float(), matmul.TOLERANCE["fp32"])
