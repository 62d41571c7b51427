"""Trains Reformer, of alternating local and hashed attention, as a masked language model with Adam."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any

from pydantic import Field, PositiveFloat, PositiveInt
from transformers import ReformerConfig, ReformerForMaskedLM

from appliance.workload import Context, Params, Precision, Step, Trainer, adam, ram_batches
from benchmarks.language.masking import masked_text


class Config(Params):
    chunks: Annotated[int, Field(ge=2)] = 64  # a sequence is this many chunks
    chunk_tokens: PositiveInt = 64
    buckets: Annotated[int, Field(gt=0, multiple_of=2)] = 128
    vocabulary: PositiveInt = 320
    width: Annotated[int, Field(ge=4)] = 256
    layers: PositiveInt = 6
    heads: PositiveInt = 12
    head_width: PositiveInt = 64
    lr: PositiveFloat = 1e-4

    @property
    def tokens(self) -> int:
        return self.chunks * self.chunk_tokens


def build(config: Config, precision: Precision) -> ReformerForMaskedLM:
    shape = ReformerConfig(
        vocab_size=config.vocabulary,
        hidden_size=config.width,
        feed_forward_size=2 * config.width,
        attn_layers=[("local", "lsh")[layer % 2] for layer in range(config.layers)],
        num_attention_heads=config.heads,
        attention_head_size=config.head_width,
        num_buckets=config.buckets,
        local_attn_chunk_length=config.chunk_tokens,
        lsh_attn_chunk_length=config.chunk_tokens,
        max_position_embeddings=config.tokens,
        axial_pos_shape=(config.chunks, config.chunk_tokens),
        axial_pos_embds_dim=(config.width // 4, config.width - config.width // 4),
        pad_token_id=None,  # or every call makes the host wait while the inputs are searched for it
    )
    model = ReformerForMaskedLM(shape)
    model.lm_head.bias.requires_grad_(False)  # never used: the head's linear layer has its own
    # The backward pass recovers each layer's input by running the layer again, and transformers does that
    # outside autocast. It has to repeat the forward pass exactly, so it needs the same types.
    for layer in model.reformer.encoder.layers:
        for half in (layer.attention, layer.feed_forward):
            half.forward = _autocast(half.forward, precision)
    return model


def _autocast(forward: Callable[..., Any], precision: Precision) -> Callable[..., Any]:
    def cast_forward(*args: Any, **kwargs: Any) -> Any:
        with precision.autocast():
            return forward(*args, **kwargs)

    return cast_forward


def run(config: Config, ctx: Context) -> Iterator[Step]:
    trainer = Trainer(ctx, lambda: build(config, ctx.precision), adam(config.lr))
    for batch in ram_batches(ctx, lambda: masked_text(ctx.batch_size, config.tokens, config.vocabulary)):
        loss = trainer.update(lambda model, inputs: model(**inputs).loss, batch)
        yield Step(items=len(batch["input_ids"]), loss=loss)
