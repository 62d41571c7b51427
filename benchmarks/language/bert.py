"""Trains BERT-base as a masked language model, with Adam."""

from collections.abc import Iterator

import torch
from pydantic import PositiveFloat, PositiveInt
from transformers import BertConfig, BertForMaskedLM

from appliance.worker.data import Tensors, ram_batches
from appliance.worker.training import Trainer, adam
from appliance.workload import Context, Params, Step

MASK_TOKEN = 103
MASKED_SHARE = 0.15
IGNORED = -100


class Config(Params):
    tokens: PositiveInt = 512
    vocabulary: PositiveInt = 30522
    width: PositiveInt = 768
    layers: PositiveInt = 12
    heads: PositiveInt = 12
    lr: PositiveFloat = 1e-4


def run(config: Config, ctx: Context) -> Iterator[Step]:
    shape = BertConfig(
        vocab_size=config.vocabulary,
        hidden_size=config.width,
        intermediate_size=4 * config.width,
        num_hidden_layers=config.layers,
        num_attention_heads=config.heads,
        max_position_embeddings=config.tokens,
        attn_implementation="sdpa",
    )

    def make_batch() -> Tensors:
        text = torch.randint(config.vocabulary, (ctx.batch_size, config.tokens))
        masked = torch.rand(text.shape) < MASKED_SHARE
        masked[:, 0] = True  # a batch with nothing masked has no loss
        return {
            "input_ids": text.masked_fill(masked, MASK_TOKEN),
            "labels": text.masked_fill(~masked, IGNORED),
        }

    trainer = Trainer(ctx, lambda: BertForMaskedLM(shape), adam(config.lr))
    for batch in ram_batches(ctx, make_batch):
        loss = trainer.update(lambda model, inputs: model(**inputs).loss, batch)
        yield Step(items=len(batch["input_ids"]), loss=loss)
