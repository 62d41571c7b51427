"""The campaign's workload. It floods its log when told to, and leaves a note when it has really finished."""

import os
import time
from pathlib import Path

import torch

from appliance.worker.jpeg import Crop, jpeg_batches
from appliance.worker.training import Trainer, sgd
from appliance.workload import Params, Step

STEP_S = 0.01


class Config(Params):
    folder: str
    name: str
    loader: bool = False


def run(config, ctx):
    folder = Path(config.folder)
    photos = jpeg_batches(ctx, [Crop(16)], files=4, file_size=32) if config.loader else None
    trainer = Trainer(ctx, lambda: torch.nn.Linear(2, 2), sgd(0.01))
    ctx.check_at_end((folder / "ends" / f"{config.name}.{ctx.batch_size}.{os.getpid()}").touch)
    while True:
        time.sleep(STEP_S)
        if photos:
            next(photos)
        if (folder / "flood").exists():
            print("x" * 2_000_000)
        torch.empty(ctx.batch_size << 23, dtype=torch.uint8)  # what a memory limit refuses
        yield Step(ctx.batch_size, trainer.update(lambda model, x: model(x).square().mean(), torch.ones(2)))
