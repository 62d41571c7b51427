"""A workload with one of the faults that a rehearsal must find."""

import torch
import torch.nn.functional as F

from appliance.workload import Params, Step, captured, compiled


class Config(Params):
    fault: str


def run(config, ctx):
    x = torch.ones(2, 8, 64, 64, device=ctx.device, dtype=ctx.precision.dtype)
    steps = {
        "none": lambda: x @ x,
        "reads-a-value": lambda: (x @ x).sum().item(),
        "copies-pageable-memory": lambda: (x @ x) + torch.tensor([1.0], device=ctx.device),
        "stays-on-the-cpu": lambda: torch.ones(3).sum(),
        "other-precision": lambda: x.float() @ x.float(),
        "unfused-attention": lambda: F.scaled_dot_product_attention(*[x.double()] * 3) @ (x @ x).double(),
        "crashes": lambda: x + torch.ones(64),
        "thrashes": lambda: (x @ x, [len(x.new_empty(n << 30)) for n in (12, 13)], torch.cuda.empty_cache()),
        "too-large": lambda: x.new_empty(1 << 40),
    }
    if config.fault == "not-captured":
        step = captured(ctx, steps["reads-a-value"])
    elif config.fault == "not-compiled":
        step = compiled(ctx, lambda: (torch._dynamo.graph_break(), x @ x))
    else:
        step = steps[config.fault]
    ctx.record.captured |= config.fault == "other-precision"
    while True:
        step()
        yield Step(items=1)
