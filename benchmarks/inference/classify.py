"""Runs an image classifier on one batch after another, with the copies to and from the device."""

from collections.abc import Iterator
from typing import Any, Literal

import torch
from pydantic import PositiveInt
from torch import nn

from appliance.workload import Context, Params, Step, as_images, copied_out, frozen, ram_batches
from benchmarks.vision import classifier

CALIBRATION_IMAGES = 8


class Config(Params):
    library: Literal["torchvision", "timm"] = "torchvision"
    model: str
    model_options: dict[str, Any] = {}
    image_size: PositiveInt = 224
    item: Literal["batch", "image"] = "batch"


def images(count: int, size: int) -> torch.Tensor:
    return as_images(torch.randn(count, size, size, 3))


@torch.no_grad()
def build(config: Config) -> nn.Module:
    """Without real statistics, batch norm lets a deep network's activations vanish, and zeros run faster."""
    model = classifier.build(classifier.Config(**config.model_dump(exclude={"item"})))
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    if norms:
        model.eval()
        for norm in norms:
            norm.train().momentum = 1.0
        model(images(CALIBRATION_IMAGES, config.image_size))
    return model


def run(config: Config, ctx: Context) -> Iterator[Step]:
    model = frozen(ctx, lambda: build(config))
    for batch in ram_batches(ctx, lambda: {"images": images(ctx.batch_size, config.image_size)}, count=2):
        count = len(batch["images"])
        with torch.inference_mode(), ctx.precision.autocast():
            if count:  # a small batch over many replicas leaves some idle
                count = len(copied_out(model(batch["images"])))
        if config.item == "batch":
            ctx.note_rate("items_per_s", "images/s", count)
        yield Step(items=1 if config.item == "batch" else count)
