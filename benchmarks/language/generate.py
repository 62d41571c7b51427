"""Generates text from a Llama or OPT model, with a key-value cache and top-k sampling.

Every sequence runs to its full length. transformers' `generate` would stop at an end-of-sequence token, and
makes the host wait after each token to find out.
"""

import inspect
from collections.abc import Iterator
from typing import Self

import torch
from pydantic import PositiveInt, model_validator
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import DynamicCache, LlamaForCausalLM, PreTrainedModel

from appliance.workload import Context, Params, Step, frozen, ram_batches
from benchmarks.language.shapes import SHAPES, ShapeName, check_length

# transformers has renamed this argument, and warns of the old name.
CACHE = "cache" if "cache" in inspect.signature(LlamaForCausalLM.forward).parameters else "past_key_values"
# All but cuDNN's, which makes a new plan for each length of the cache.
DECODE_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Config(Params):
    model: ShapeName
    prompt_tokens: PositiveInt = 128
    new_tokens: PositiveInt = 272
    top_k: PositiveInt = 10

    @model_validator(mode="after")
    def _fits(self) -> Self:
        check_length(self.model, self.prompt_tokens + self.new_tokens)
        if self.top_k > SHAPES[self.model].vocabulary:
            raise ValueError(f"top_k is above {self.model}'s vocabulary")
        return self


def prefill(model: PreTrainedModel, prompts: Tensor) -> tuple[Tensor, DynamicCache]:
    """Read whole prompts. Returns the logits of each one's next token, and the cache."""
    cache = DynamicCache(config=model.config)
    return _next_logits(model, prompts, cache), cache


def decode(model: PreTrainedModel, tokens: Tensor, cache: DynamicCache) -> Tensor:
    """Add one token of each sequence, shaped (batch,), to the cache. Returns the logits of the next."""
    with sdpa_kernel(DECODE_KERNELS):
        return _next_logits(model, tokens[:, None], cache)


@torch.no_grad()
def _next_logits(model: PreTrainedModel, tokens: Tensor, cache: DynamicCache) -> Tensor:
    return model(input_ids=tokens, use_cache=True, logits_to_keep=1, **{CACHE: cache}).logits[:, -1]


def sample(logits: Tensor, top_k: int) -> Tensor:
    """One of each row's `top_k` likeliest tokens. Logits that are not finite are an error."""
    best, tokens = logits.topk(top_k)
    return tokens.gather(1, torch.multinomial(best.float().softmax(1), 1))[:, 0]


def generate(model: PreTrainedModel, prompts: Tensor, new_tokens: int, top_k: int) -> Tensor:
    """The tokens that follow the prompts, shaped (batch, new_tokens)."""
    logits, cache = prefill(model, prompts)
    tokens = [sample(logits, top_k)]
    while len(tokens) < new_tokens:
        tokens.append(sample(decode(model, tokens[-1], cache), top_k))
    return torch.stack(tokens, 1)


def run(config: Config, ctx: Context) -> Iterator[Step]:
    shape, size = SHAPES[config.model], (ctx.batch_size, config.prompt_tokens)
    model = frozen(ctx, shape.build)
    for batch in ram_batches(ctx, lambda: {"prompts": torch.randint(shape.vocabulary, size)}):
        with ctx.precision.autocast():
            tokens = generate(model, batch["prompts"], config.new_tokens, config.top_k)
        yield Step(items=tokens.numel())
