"""A few training steps of a small decoder, repeated from the same weights. Every repeat must be the same.

The digest takes in values as they are used, and not only the last weights: rounding can erase a low bit.
"""

from collections.abc import Iterator
from dataclasses import replace

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from appliance.workload import Context, Params, Step, Trainer, WrongResultError, adamw, repeatable_training
from benchmarks.llm.loss import loss_and_slope
from benchmarks.llm.pretrain import Learner
from benchmarks.llm.shapes import Shape
from benchmarks.stress.digest import Digester
from benchmarks.stress.tally import Tally

FIRST_REPEATS = 3  # they tell a device that errs at times from software that never repeats itself
HEADS, KV_HEADS = 16, 4
LOSS_TOKENS = 2048


class Config(Params):
    layers: PositiveInt = 4
    width: int = Field(2048, gt=0, multiple_of=2 * HEADS)
    vocabulary: PositiveInt = 8192
    tokens: PositiveInt = 1024
    updates: PositiveInt = 3  # in one repeat


class Replay:
    def __init__(self, config: Config, ctx: Context) -> None:
        shape = Shape(
            layers=config.layers,
            width=config.width,
            heads=HEADS,
            kv_heads=KV_HEADS,
            head_width=config.width // HEADS,
            hidden=4 * config.width,
            vocabulary=config.vocabulary,
        )
        eager = replace(
            ctx, compile=False
        )  # a compiler picks kernels by timing them, so devices would differ
        self._trainer = Trainer(eager, lambda: Learner(shape, None, LOSS_TOKENS, loss_and_slope), adamw(1e-4))
        self._weights = list(self._trainer.model.parameters())
        self._start = [weight.detach().clone() for weight in self._weights]
        self.texts = torch.randint(
            shape.vocabulary, (config.updates, ctx.batch_size, config.tokens + 1), device=ctx.device
        )
        self._digester = Digester(ctx.device)
        for module in self._trainer.model.modules():
            if not list(module.children()) and not isinstance(module, nn.Identity):
                module.register_forward_hook(lambda _, inputs, output: self._digester.add(*inputs, output))
        # Each at the last moment before it is overwritten or dropped.
        optimizer = self._trainer.optimizer
        optimizer.register_step_pre_hook(lambda *_: self._digester.add(*self._weights))
        optimizer.register_step_post_hook(lambda *_: self._digester.add(*self._gradients()))

    def repeat(self) -> Tensor:
        """Train from the first weights, and return the digest."""
        optimizer = self._trainer.optimizer
        optimizer.state.clear()
        with torch.no_grad():
            for weight, start in zip(self._weights, self._start, strict=True):
                weight.copy_(start)
        for text in self.texts:
            self._digester.add(self._trainer.update(lambda model, batch: model(batch), text))
        moments = [state[key] for state in optimizer.state.values() for key in ("exp_avg", "exp_avg_sq")]
        self._digester.add(*self._weights, *moments)
        return self._digester.take()

    def _gradients(self) -> list[Tensor]:
        return [weight.grad for weight in self._weights if weight.grad is not None]


def run(config: Config, ctx: Context) -> Iterator[Step]:
    if ctx.precision.scales_loss or ctx.world_size > 1:
        raise ValueError("a replay needs the plan `each`, and a precision without loss scaling, such as bf16")
    with repeatable_training():
        replay = Replay(config, ctx)
        ctx.note_inputs(text=replay.texts[0])
        first = [replay.repeat() for _ in range(FIRST_REPEATS)]
        distinct = len({int(digest) for digest in first})
        if 1 < distinct < FIRST_REPEATS:
            raise WrongResultError(f"one of the first {FIRST_REPEATS} repeats differed from the others")
        # If no two are alike, only other devices can show whether this one or the software is at fault.
        repeats = distinct == 1
        ctx.note_digest(f"{ctx.precision.name} training", int(first[0]) if repeats else None)
        tally = Tally(ctx, "repeats of the same training steps differed from the first")
        while True:
            digest = replay.repeat()
            if repeats:
                tally.compare(digest, first[0])
                tally.glance()
            yield Step(items=replay.texts[..., 1:].numel())
