"""Causal attention with grouped heads, forward and backward, checked against float64."""

import itertools
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor

from appliance.workload import Case, Context, Params, Step, WrongResultError, causal_attention_kernel

BACKWARD_SHARE = 2.5  # of the forward pass's work
CHECKED_QUERIES = 128  # the last ones, which see every key
TOLERANCE = 0.05  # of the norm; rounding to bf16 gives about a tenth of that


class Config(Params):
    tokens: PositiveInt = 8192
    other_tokens: list[PositiveInt] = [2048, 32768]
    heads: PositiveInt = 32
    kv_heads: PositiveInt = 8
    head_width: PositiveInt = 128


class Attention:
    def __init__(self, config: Config, ctx: Context, tokens: int) -> None:
        def random(heads: int) -> Tensor:
            return torch.randn(
                1, heads, tokens, config.head_width, device=ctx.device, dtype=ctx.precision.dtype
            )

        self.inputs = [random(n).requires_grad_() for n in (config.heads, config.kv_heads, config.kv_heads)]
        self.slope = random(config.heads)
        self.tflop = (1 + BACKWARD_SHARE) * 2 * config.heads * tokens**2 * config.head_width / 1e12

    def step(self) -> Step:
        query, key, value = self.inputs
        self.output = F.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)
        self.gradients = torch.autograd.grad(self.output, self.inputs, self.slope)
        return Step(items=self.tflop)

    def check(self) -> None:
        """The last step's output and query gradient, for the last queries of every head."""
        last = slice(-CHECKED_QUERIES, None)
        query, key, value = (one.detach().double() for one in self.inputs)
        query, tokens = query[:, :, last].requires_grad_(), torch.arange(key.shape[2], device=key.device)
        key, value = (one.repeat_interleave(query.shape[1] // one.shape[1], 1) for one in (key, value))
        scores = (query @ key.mT / key.shape[-1] ** 0.5).masked_fill(tokens > tokens[last, None], -torch.inf)
        exact = scores.softmax(-1) @ value
        [slope] = torch.autograd.grad(exact, query, self.slope[:, :, last].double())
        for what, found, wanted in (("output", self.output, exact), ("gradient", self.gradients[0], slope)):
            errors = (found[:, :, last] - wanted).norm(dim=(2, 3)) / wanted.norm(dim=(2, 3))
            if wrong := int((~(errors <= TOLERANCE)).sum()):
                raise WrongResultError(f"the {what} of {wrong} heads differs from float64's")


def run(config: Config, ctx: Context) -> Iterator[Step]:
    def steps(tokens: int) -> Iterator[Step]:
        other = Attention(config, ctx, tokens)
        yield from (other.step() for _ in itertools.count())

    main = Attention(config, ctx, config.tokens)
    ctx.note_inputs(query=main.inputs[0], key=main.inputs[1])
    if ctx.device.type == "cuda":
        ctx.note_kernel("causal attention", causal_attention_kernel(*main.inputs[:2]))
    ctx.cases.extend(Case(f"{tokens} tokens", steps(tokens)) for tokens in config.other_tokens)
    ctx.check_at_end(main.check)
    while True:
        yield main.step()
