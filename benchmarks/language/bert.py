"""Trains BERT-base as a masked language model, with Adam."""

from collections.abc import Iterator

from pydantic import PositiveFloat, PositiveInt
from transformers import BertConfig, BertForMaskedLM

from appliance.workload import Context, Params, Step, Trainer, adam, ram_batches
from benchmarks.language.masking import masked_text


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
    trainer = Trainer(ctx, lambda: BertForMaskedLM(shape), adam(config.lr))
    for batch in ram_batches(ctx, lambda: masked_text(ctx.batch_size, config.tokens, config.vocabulary)):
        loss = trainer.update(lambda model, inputs: model(**inputs).loss, batch)
        yield Step(items=len(batch["input_ids"]), loss=loss)
