"""The two halves of serving a language model: the time to the first token, and to each one after."""

from collections.abc import Iterator
from typing import Literal, Self

import torch
from pydantic import PositiveInt, model_validator
from torch import Tensor
from transformers import DynamicCache

from appliance.workload import Context, Params, Step, copied_out, frozen, ram_batches
from benchmarks.language.generate import decode, prefill, sample
from benchmarks.language.shapes import SHAPES, ShapeName, check_length

TOP_K = 10


class Config(Params):
    model: ShapeName
    phase: Literal["prefill", "decode"]
    prompt_tokens: PositiveInt = 512

    @model_validator(mode="after")
    def _fits(self) -> Self:
        check_length(self.model, self.prompt_tokens + 1)
        return self


def run(config: Config, ctx: Context) -> Iterator[Step]:
    shape, size = SHAPES[config.model], (ctx.batch_size, config.prompt_tokens)
    model = frozen(ctx, shape.build)
    data = ram_batches(ctx, lambda: {"prompts": torch.randint(shape.vocabulary, size)})

    def first_tokens(prompts: Tensor) -> tuple[Tensor, DynamicCache]:
        with ctx.precision.autocast():
            logits, cache = prefill(model, prompts)
            return sample(logits, TOP_K), cache

    while config.phase == "prefill":
        prompts = next(data)["prompts"]
        copied_out(first_tokens(prompts)[0])
        yield Step(items=prompts.numel())

    tokens, cache = first_tokens(next(data)["prompts"])
    while True:
        with ctx.precision.autocast():
            tokens = sample(decode(model, tokens, cache), TOP_K)
        cache.crop(-1)  # every step has the same context, so that the work does not grow
        yield Step(items=len(copied_out(tokens)))
