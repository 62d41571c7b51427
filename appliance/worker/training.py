"""Models and training steps, with the row's precision and strategy applied. Workloads share this code."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from appliance.catalog.model import ZERO_STRATEGIES
from appliance.worker.context import Context
from appliance.worker.failures import UnsoundError
from appliance.worker.scaler import LossScaler
from appliance.worker.sharding import build_sharded
from appliance.worker.zero import ZeroEngine

Model = TypeVar("Model", bound=nn.Module)
Batch = TypeVar("Batch")
MakeOptimizer = Callable[[list[nn.Parameter]], torch.optim.Optimizer]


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


def build_model(ctx: Context, build: Callable[[], Model], *, gathers_in_half: bool = False) -> Model:
    """Call `build` so that its weights are made on the device, in the row's type, and count them.

    Under FSDP the model comes back sharded over the ranks. With `gathers_in_half`, FSDP sends its weights in
    the type that autocast would give them, and keeps its own shard as it is.
    """

    def on(device: torch.device) -> Model:
        usual = torch.get_default_dtype()
        torch.set_default_dtype(ctx.precision.weights)
        try:
            with device:
                model = build()
        finally:
            torch.set_default_dtype(usual)
        return model.to(device)  # some constructors ignore the default device

    if ctx.strategy in ("fsdp", "fsdp-offload"):
        model = build_sharded(ctx, on, ctx.precision.dtype if gathers_in_half else None)
    else:
        model = on(ctx.device)
    ctx.record.parameters = (ctx.record.parameters or 0) + sum(p.numel() for p in model.parameters())
    if ctx.compile:
        model.compile()
        ctx.record.compiled = True
    return model


def frozen(ctx: Context, build: Callable[[], Model]) -> Model:
    """A model that is run but not trained. Call it inside `ctx.precision.autocast()`."""
    return build_model(ctx, build).eval().requires_grad_(False)


class TrainingEngine(Protocol):
    """What differs between the strategies."""

    module: Any  # to be called in the model's place

    def accumulate(self, loss_of: Callable[[], Tensor], share: float, *, last: bool) -> Tensor:
        """Add `share` of the loss's gradients, and return the loss."""

    def step(self) -> None: ...


class Trainer(Generic[Model]):
    """One model and its optimizer. Parameters that do not require gradients stay as they are."""

    def __init__(
        self,
        ctx: Context,
        build: Callable[[], Model],
        optimizer: MakeOptimizer,
        *,
        max_grad_norm: float | None = None,
        gathers_in_half: bool = False,
    ) -> None:
        if ctx.strategy == "tensor":
            raise UnsoundError("Trainer cannot split a model's tensors; give the row another strategy")
        self.model = build_model(ctx, build, gathers_in_half=gathers_in_half).train()
        trained = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        self.optimizer = optimizer(trained)
        engine = ZeroEngine if ctx.strategy in ZERO_STRATEGIES else _TorchEngine
        self._engine: TrainingEngine = engine(ctx, self.model, self.optimizer, max_grad_norm)
        ctx.record.strategy = ctx.strategy or "single"

    def update(self, loss_of: Callable[[Model, Batch], Tensor], *batches: Batch) -> Tensor:
        """One optimizer step, accumulated over `batches`. Returns their mean loss, on the device.

        `loss_of` is given the model inside the strategy's wrapper: it calls it once, and reads nothing of it.
        """
        engine, count = self._engine, len(batches)
        losses = [
            engine.accumulate(partial(loss_of, engine.module, batch), 1 / count, last=place == count)
            for place, batch in enumerate(batches, 1)
        ]
        engine.step()
        return losses[0] if count == 1 else torch.stack(losses).mean()


class _TorchEngine:
    """One device, DDP, or a model that FSDP has sharded."""

    def __init__(
        self, ctx: Context, model: nn.Module, optimizer: torch.optim.Optimizer, max_grad_norm: float | None
    ) -> None:
        self.module = model
        if ctx.strategy == "ddp":
            self.module = DistributedDataParallel(model, gradient_as_bucket_view=True)
        self._ctx, self._optimizer, self._max_grad_norm = ctx, optimizer, max_grad_norm
        self._trained = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        self._scaler = LossScaler(ctx)
        ctx.watchers.append(self._scaler)

    def accumulate(self, loss_of: Callable[[], Tensor], share: float, *, last: bool) -> Tensor:
        with self._exchanging(last):
            with self._ctx.precision.autocast():
                loss = loss_of()
            self._scaler.scale(loss if share == 1 else loss * share).backward(inputs=self._inputs())
        return loss.detach()

    def step(self) -> None:
        if self._max_grad_norm is not None:
            self._scaler.unscale_(self._optimizer)
            nn.utils.clip_grad_norm_(self._trained, self._max_grad_norm)
        self._scaler.finish(self._optimizer)
        self._optimizer.zero_grad()

    def _exchanging(self, last: bool) -> AbstractContextManager[object]:
        """DDP exchanges gradients once an update. FSDP does it every time, to hold only its share."""
        if isinstance(self.module, DistributedDataParallel) and not last:
            return self.module.no_sync()
        return nullcontext()

    def _inputs(self) -> list[Tensor] | None:
        """The parameters that get gradients. With two Trainers, one's loss must not add to the other's."""
        if sum(isinstance(watcher, LossScaler) for watcher in self._ctx.watchers) < 2:
            return None
        if self._ctx.strategy is not None:
            raise UnsoundError("a job over several devices can have only one Trainer")
        return self._trained
