"""Models and training steps, with the row's precision applied. Workloads share this code."""

import math
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn

from appliance.results.warnings import Caution
from appliance.worker.failures import UnsoundError
from appliance.workload import Context

Model = TypeVar("Model", bound=nn.Module)
Batch = TypeVar("Batch")
MakeOptimizer = Callable[[list[nn.Parameter]], torch.optim.Optimizer]

INITIAL_SCALE = 2.0**16  # torch's default
# The scale halves on each skipped update. At 2^-24, fp16's smallest number, no overflow is curable.
MAX_SKIPS = 40
NEVER = 2**31 - 1
MAX_SKIPPED_SHARE = 0.05


def sgd(lr: float, momentum: float = 0.9, **options: Any) -> MakeOptimizer:
    def make(parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        optimizer = torch.optim.SGD(parameters, lr, momentum, fused=_can_fuse(parameters), **options)
        if momentum:
            # Fused SGD leaves these uninitialised if the loss scaler skips the first update.
            for parameter in parameters:
                optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        return optimizer

    return make


def adam(lr: float, **options: Any) -> MakeOptimizer:
    return lambda parameters: torch.optim.Adam(parameters, lr, fused=_can_fuse(parameters), **options)


def adamw(lr: float, **options: Any) -> MakeOptimizer:
    return lambda parameters: torch.optim.AdamW(parameters, lr, fused=_can_fuse(parameters), **options)


def _can_fuse(parameters: Iterable[Tensor]) -> bool:
    """A fused optimizer also learns of an overflow on the device, where others make the host wait."""
    return not any(parameter.is_meta for parameter in parameters)


def build_model(ctx: Context, build: Callable[[], Model]) -> Model:
    """Call `build` so that its weights are made on the device, in the row's type, and count them."""
    usual = torch.get_default_dtype()
    torch.set_default_dtype(ctx.precision.weights)
    try:
        with ctx.device:
            model = build()
    finally:
        torch.set_default_dtype(usual)
    model.to(ctx.device)  # some constructors ignore the default device
    ctx.record.parameters = (ctx.record.parameters or 0) + sum(p.numel() for p in model.parameters())
    if ctx.compile:
        model.compile()
        ctx.record.compiled = True
    return model


def frozen(ctx: Context, build: Callable[[], Model]) -> Model:
    """A model that is run but not trained. Call it inside `ctx.precision.autocast()`."""
    return build_model(ctx, build).eval().requires_grad_(False)


class Trainer(Generic[Model]):
    """One model and its optimizer. Parameters that do not require gradients stay as they are."""

    def __init__(
        self,
        ctx: Context,
        build: Callable[[], Model],
        optimizer: MakeOptimizer,
        *,
        max_grad_norm: float | None = None,
    ) -> None:
        self.model = build_model(ctx, build).train()
        self._trained = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        self.optimizer = optimizer(self._trained)
        self._ctx = ctx
        self._max_grad_norm = max_grad_norm
        self._scaler = LossScaler(ctx)
        ctx.watchers.append(self._scaler)
        ctx.record.strategy = "single"

    def update(self, loss_of: Callable[[Model, Batch], Tensor], *batches: Batch) -> Tensor:
        """One optimizer step, accumulated over `batches`. Returns their mean loss, on the device."""
        losses = []
        for batch in batches:
            with self._ctx.precision.autocast():
                loss = loss_of(self.model, batch)
            share = loss / len(batches) if len(batches) > 1 else loss
            # Naming the inputs keeps a loss that runs through another trained model out of its gradients.
            self._scaler.scale(share).backward(inputs=self._trained if self._shares_the_job() else None)
            losses.append(loss.detach())
        if self._max_grad_norm is not None:
            self._scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self._trained, self._max_grad_norm)
        self._scaler.finish(self.optimizer)
        self.optimizer.zero_grad()
        return losses[0] if len(losses) == 1 else torch.stack(losses).mean()

    def _shares_the_job(self) -> bool:
        return sum(isinstance(watcher, LossScaler) for watcher in self._ctx.watchers) > 1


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
        """Once the optimizer has really stepped."""
        if not self.is_enabled():
            return True
        if self._updates > self._skipped(INITIAL_SCALE, self._updates):
            return True
        if self._updates >= MAX_SKIPS:
            raise UnsoundError("the loss scaler skipped every update: the gradients are never finite")
        return False

    def begin(self) -> None:
        self._at_begin = self._updates, self.scale(torch.ones((), device=self._ctx.device))

    def end(self) -> None:
        if not self.is_enabled() or self._at_begin is None:
            return
        updates = self._updates - self._at_begin[0]
        skipped = self._skipped(self._at_begin[1].item(), updates)
        if skipped and skipped == updates:
            raise UnsoundError("the loss scaler skipped every update in the timed window")
        if skipped > MAX_SKIPPED_SHARE * updates:
            evidence = f"the loss scaler skipped {skipped} of {updates} updates"
            self._ctx.record.warnings.append(Caution.UPDATES_SKIPPED.say(evidence))

    def _skipped(self, earlier_scale: float, updates: int) -> int:
        scale = self.get_scale()
        return round(math.log2(earlier_scale / scale)) if scale > 0 else updates
