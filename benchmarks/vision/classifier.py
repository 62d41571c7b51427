"""Trains an ImageNet classifier of torchvision's or timm's, with SGD."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal

import timm
import torch
import torchvision
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torchvision.models import convnext, regnet, resnet

from appliance.workload import (
    Context,
    Crop,
    Params,
    Step,
    Tensors,
    Trainer,
    as_images,
    device_batches,
    image_layout,
    jpeg_batches,
    sgd,
)

CLASSES = 1000
# The libraries' named models fix their depths and widths. These take them from `model_options`.
FAMILIES: dict[str, Callable[..., nn.Module]] = {
    "resnet": lambda **shape: resnet.ResNet(resnet.Bottleneck, **shape),
    "regnet": lambda **shape: regnet.RegNet(regnet.BlockParams.from_init_params(**shape)),
    "convnext": lambda stages, **rest: convnext.ConvNeXt(
        [convnext.CNBlockConfig(*s) for s in stages], **rest
    ),
    "focalnet": timm.models.FocalNet,
}


class Config(Params):
    library: Literal["torchvision", "timm"] = "torchvision"
    model: str  # one of the library's names, or of FAMILIES
    model_options: dict[str, Any] = {}
    data: Literal["jpeg", "device"] = "jpeg"
    image_size: PositiveInt = 224
    files: PositiveInt = 512
    file_size: PositiveInt = 384
    lr: PositiveFloat = 0.01


def build(config: Config) -> nn.Module:
    named = timm.create_model if config.library == "timm" else torchvision.models.get_model
    create = FAMILIES.get(config.model, partial(named, config.model))
    return create(**config.model_options).to(memory_format=image_layout())


def batches(config: Config, ctx: Context) -> Iterator[Tensors]:
    def labelled(images: Tensor) -> Tensors:
        return {"images": images, "labels": torch.randint(CLASSES, (len(images),), device=images.device)}

    if config.data == "device":
        shape = (ctx.batch_size, config.image_size, config.image_size, 3)
        return device_batches(ctx, lambda: labelled(as_images(torch.randn(shape))), count=4)
    photos = jpeg_batches(ctx, [Crop(config.image_size)], files=config.files, file_size=config.file_size)
    return (labelled(images) for (images,) in photos)


def loss_of(model: nn.Module, batch: Tensors) -> Tensor:
    return nn.functional.cross_entropy(model(batch["images"]), batch["labels"])


def run(config: Config, ctx: Context) -> Iterator[Step]:
    data = batches(config, ctx)
    trainer = Trainer(ctx, lambda: build(config), sgd(config.lr))
    for batch in data:
        yield Step(items=len(batch["images"]), loss=trainer.update(loss_of, batch))
