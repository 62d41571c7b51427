"""Trains under DeepSpeed's ZeRO. With torch's optimizer it needs no CUDA compiler."""

import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from appliance.worker.context import Context
from appliance.worker.scaler import INITIAL_SCALE, NEVER, has_stepped, judge_window

BUCKET_ELEMENTS = 500_000_000  # DeepSpeed's default


class ZeroEngine:
    """In 16 bits it is DeepSpeed's own mixed precision: 16-bit weights, and sharded fp32 copies of them."""

    def __init__(
        self, ctx: Context, model: nn.Module, optimizer: torch.optim.Optimizer, max_grad_norm: float | None
    ) -> None:
        os.environ.update(DS_ACCELERATOR=ctx.device.type, DS_IGNORE_CUDA_DETECTION="1")
        import deepspeed  # it touches the GPU

        # On the CPU it would spend a minute compiling an all-reduce over /dev/shm, where gloo's will do.
        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
        dtype = ctx.precision.dtype
        zero = {"stage": int(str(ctx.strategy)[-1]), "overlap_comm": ctx.device.type == "cuda"}
        # The default bucket would take 2 GB for the smallest model.
        zero["reduce_bucket_size"] = min(BUCKET_ELEMENTS, sum(p.numel() for p in model.parameters()))
        config = {
            "train_micro_batch_size_per_gpu": max(1, ctx.batch_size),
            "zero_optimization": zero,
            "zero_allow_untested_optimizer": True,
            "gradient_clipping": max_grad_norm or 0.0,
            "bf16": {"enabled": dtype == torch.bfloat16},
            "fp16": {
                "enabled": dtype == torch.float16,
                "initial_scale_power": int(INITIAL_SCALE).bit_length() - 1,
                "loss_scale_window": NEVER,
                "hysteresis": 1,
            },
        }
        optimizer.state.clear()  # ZeRO gives it other parameters
        self.module: Any = deepspeed.initialize(model=model, optimizer=optimizer, config=config)[0]
        if dtype != torch.float32:
            model.register_forward_pre_hook(
                lambda _, *inputs: tree_map_only(
                    Tensor, lambda t: t.to(dtype) if t.is_floating_point() else t, inputs
                ),
                with_kwargs=True,
            )
        self._ctx = ctx
        self._updates = 0
        self._at_begin = 0, 0
        ctx.watchers.append(self)

    def accumulate(self, loss_of: Callable[[], Tensor], share: float, *, last: bool) -> Tensor:
        self.module.set_gradient_accumulation_boundary(last)
        loss = loss_of()
        self.module.backward(loss * share)
        return loss.detach()

    def step(self) -> None:
        self.module.step()
        self._updates += 1

    def is_warm(self) -> bool:
        return has_stepped(self._updates, self.module.skipped_steps)

    def begin(self) -> None:
        self._at_begin = self._updates, self.module.skipped_steps

    def end(self) -> None:
        judge_window(
            self._ctx, self._updates - self._at_begin[0], self.module.skipped_steps - self._at_begin[1]
        )
