"""Loss scaling for fp16, and what its skipped updates mean for a row."""

import math

import torch
from torch import Tensor

from appliance.results.warnings import WarningCode
from appliance.worker.context import Context
from appliance.worker.failures import UnsoundError

INITIAL_SCALE = 2.0**16  # torch's default
# The scale halves on each skipped update. At 2^-24, fp16's smallest number, no overflow is curable.
MAX_SKIPS = 40
NEVER = 2**31 - 1
MAX_SKIPPED_SHARE = 0.05


def has_stepped(updates: int, skipped: int) -> bool:
    """Warm-up lasts until the optimizer has really stepped."""
    if updates == skipped >= MAX_SKIPS:
        raise UnsoundError("the loss scaler skipped every update: the gradients are never finite")
    return updates > skipped


def judge_window(ctx: Context, updates: int, skipped: int) -> None:
    if skipped and skipped == updates:
        raise UnsoundError("the loss scaler skipped every update in the timed window")
    if skipped > MAX_SKIPPED_SHARE * updates:
        evidence = f"the loss scaler skipped {skipped} of {updates} updates"
        ctx.record.findings.append(WarningCode.UPDATES_SKIPPED.found(evidence))


class LossScaler(torch.amp.GradScaler):
    """A loss scaler whose scale never grows, so that the scale tells how many updates were skipped."""

    def __init__(self, ctx: Context) -> None:
        enabled = ctx.precision.scales_loss and ctx.device.type != "meta"
        kind = "cuda" if ctx.device.type == "cuda" else "cpu"
        super().__init__(kind, INITIAL_SCALE, growth_interval=NEVER, enabled=enabled)
        self._ctx = ctx
        self._updates = 0
        self._at_begin: tuple[int, Tensor] | None = None

    def finish(self, optimizer: torch.optim.Optimizer) -> None:
        self.step(optimizer)
        self.update()
        self._updates += 1

    def is_warm(self) -> bool:
        return not self.is_enabled() or has_stepped(
            self._updates, self._skipped(INITIAL_SCALE, self._updates)
        )

    def begin(self) -> None:
        self._at_begin = self._updates, self.scale(torch.ones((), device=self._ctx.device))

    def end(self) -> None:
        if not self.is_enabled() or self._at_begin is None:
            return
        updates = self._updates - self._at_begin[0]
        judge_window(self._ctx, updates, self._skipped(self._at_begin[1].item(), updates))

    def _skipped(self, earlier_scale: float, updates: int) -> int:
        scale = self.get_scale()
        return round(math.log2(earlier_scale / scale)) if scale > 0 else updates
