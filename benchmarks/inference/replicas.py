"""Trains a classifier for the scaling study, with every rank on the same seed.

All ranks then have the same weights and batches, so the loss takes the same path on any number of devices,
and only the speed differs.
"""

from collections.abc import Iterator

import torch

from appliance.workload import Context, Step
from benchmarks.vision import classifier
from benchmarks.vision.classifier import Config

SEED = 0


def run(config: Config, ctx: Context) -> Iterator[Step]:
    torch.manual_seed(SEED)
    for step in classifier.run(config, ctx):
        ctx.note_rate("steps_per_s", "steps/s", 1 / (step.items * ctx.world_size))
        yield step
