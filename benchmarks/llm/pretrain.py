"""Pretraining the decoder on long sequences. The items are tokens."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from appliance.workload import Context, Params, Step, Tensors, Trainer, adamw, compiled, device_batches
from benchmarks.llm.decoder import Decoder, Parts, compiled_parts, note_causal_attention
from benchmarks.llm.loss import ChunkedLoss, Measure, loss_and_slope
from benchmarks.llm.shapes import SHAPES, Shape, ShapeName


class Config(Params):
    model: ShapeName = "llama-3.1-8b"
    layers: PositiveInt | None = None  # fewer than the model has, so that it fits one card
    vocabulary: PositiveInt | None = None  # less than the model's, so that the output layer suits few layers
    tokens: PositiveInt = 8192
    accumulations: PositiveInt = 1  # batches in one update
    loss_tokens: PositiveInt = 2048  # whose logits are held at once
    learning_rate: float = 1e-4
    compile: bool = True

    def shape(self) -> Shape:
        whole = SHAPES[self.model]
        return replace(
            whole, layers=self.layers or whole.layers, vocabulary=self.vocabulary or whole.vocabulary
        )


class Learner(Decoder):
    def __init__(self, shape: Shape, parts: Parts | None, chunk: int, measure: Measure) -> None:
        super().__init__(shape, parts=parts)
        self.chunk, self.measure = chunk, measure

    def forward(self, text: Tensor) -> Tensor:
        tokens, targets = text[:, :-1], text[:, 1:]
        positions = torch.arange(tokens.shape[1], device=text.device).expand_as(tokens)
        states = self.states(tokens, positions).flatten(0, 1)
        weight = self.head.weight.to(states.dtype)
        return ChunkedLoss.apply(states, weight, targets.flatten(), self.chunk, self.measure)


def run(config: Config, ctx: Context, convert: Callable[[nn.Module], object] | None = None) -> Iterator[Step]:
    """`convert` changes the blocks' layers in place."""
    if ctx.precision.name == "fp8" and convert is None:
        raise ValueError("fp8 needs the workload benchmarks.llm.pretrain_fp8")
    shape = config.shape()
    parts, measure = None, loss_and_slope
    if config.compile or ctx.compile:
        parts, measure = compiled_parts(ctx), compiled(ctx, loss_and_slope)

    def build() -> Learner:
        model = Learner(shape, parts, config.loss_tokens, measure)
        if convert:
            convert(model.blocks)
        return model

    def make() -> Tensors:
        return {"text": torch.randint(shape.vocabulary, (ctx.batch_size, config.tokens + 1))}

    own = replace(ctx, compile=False, precision=ctx.precision.beside_fp8("bf16"))
    optimizer = adamw(config.learning_rate, betas=(0.9, 0.95), weight_decay=0.1)
    trainer = Trainer(own, build, optimizer, max_grad_norm=1.0, gathers_in_half=True)
    note_causal_attention(ctx, shape, config.tokens, own.precision.dtype)
    batches = device_batches(ctx, make)
    while True:
        texts = [next(batches)["text"] for _ in range(config.accumulations)]
        loss = trainer.update(lambda model, text: model(text), *texts)
        yield Step(items=sum(text[:, 1:].numel() for text in texts), loss=loss)
