"""The inference workload, noting the batch that reaches the model in each rank."""

import os
from pathlib import Path

from timm.models import VisionTransformer

from benchmarks.inference.classify import Config  # noqa: F401
from benchmarks.inference.classify import run as classify

forward = VisionTransformer.forward


def run(config, ctx):
    def noting(model, images):
        Path(os.environ["SEEN"], f"{ctx.world_size}-{ctx.rank}-{len(images)}").touch()
        return forward(model, images)

    VisionTransformer.forward = noting
    yield from classify(config, ctx)
