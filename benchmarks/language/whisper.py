"""Trains Whisper-tiny's encoder as a classifier of log-mel spectrograms, with Adam."""

from collections.abc import Iterator
from typing import Annotated

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from transformers import WhisperConfig, WhisperForAudioClassification

from appliance.workload import Context, Params, Step, Tensors, Trainer, adam, ram_batches

MEL_BINS = 80
CLASSES = 2
FRAMES_PER_POSITION = 2  # the stride of the encoder's convolutions


class Config(Params):
    frames: Annotated[int, Field(gt=0, multiple_of=FRAMES_PER_POSITION)] = 3000  # 30 seconds
    width: PositiveInt = 384
    layers: PositiveInt = 4
    heads: PositiveInt = 6
    lr: PositiveFloat = 1e-4


def build(config: Config) -> WhisperForAudioClassification:
    shape = WhisperConfig(
        num_mel_bins=MEL_BINS,
        max_source_positions=config.frames // FRAMES_PER_POSITION,
        d_model=config.width,
        encoder_ffn_dim=4 * config.width,
        encoder_layers=config.layers,
        encoder_attention_heads=config.heads,
        num_labels=CLASSES,
        attn_implementation="sdpa",
    )
    return WhisperForAudioClassification(shape)


def run(config: Config, ctx: Context) -> Iterator[Step]:
    def make_batch() -> Tensors:
        return {
            # Whisper scales its log-mel values to about -1 to 1.
            "input_features": torch.empty(ctx.batch_size, MEL_BINS, config.frames).uniform_(-1, 1),
            "labels": torch.randint(CLASSES, (ctx.batch_size,)),
        }

    trainer = Trainer(ctx, lambda: build(config), adam(config.lr))
    for batch in ram_batches(ctx, make_batch):
        loss = trainer.update(lambda model, inputs: model(**inputs).loss, batch)
        yield Step(items=len(batch["input_features"]), loss=loss)
