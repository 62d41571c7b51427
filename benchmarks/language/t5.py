"""Trains T5-small from one random sequence to another, with Adam."""

from collections.abc import Iterator

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from transformers import T5Config, T5ForConditionalGeneration

from appliance.workload import Context, Params, Step, Tensors, Trainer, adam, ram_batches


class Config(Params):
    tokens: PositiveInt = 1024
    vocabulary: PositiveInt = 32128
    width: PositiveInt = 512
    layers: PositiveInt = 6  # in the encoder, and as many in the decoder
    heads: PositiveInt = 8
    lr: PositiveFloat = 1e-4


def build(config: Config) -> T5ForConditionalGeneration:
    shape = T5Config(
        vocab_size=config.vocabulary,
        d_model=config.width,
        d_kv=config.width // config.heads,
        d_ff=4 * config.width,
        num_layers=config.layers,
        num_heads=config.heads,
        decoder_start_token_id=0,
        use_cache=False,
        attn_implementation="sdpa",
    )
    model = T5ForConditionalGeneration(shape)
    for stack in (model.encoder, model.decoder):
        stack.block[0].layer[0].SelfAttention.relative_attention_bias.register_forward_hook(_heads_outermost)
    return model


def _heads_outermost(_module: nn.Module, _inputs: object, bias: Tensor) -> Tensor:
    """The same (queries, keys, heads) position bias, laid out in memory as fused attention needs it.

    transformers 5.17 leaves the heads innermost, and a GPU then silently falls back to unfused attention.
    """
    return bias.permute(2, 0, 1).contiguous().permute(1, 2, 0)


def run(config: Config, ctx: Context) -> Iterator[Step]:
    def make_batch() -> Tensors:
        source, target = torch.randint(config.vocabulary, (2, ctx.batch_size, config.tokens))
        return {"input_ids": source, "labels": target}

    trainer = Trainer(ctx, lambda: build(config), adam(config.lr))
    for batch in ram_batches(ctx, make_batch):
        loss = trainer.update(lambda model, inputs: model(**inputs).loss, batch)
        yield Step(items=len(batch["input_ids"]), loss=loss)
