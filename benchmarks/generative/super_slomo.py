"""Trains Super SloMo (Jiang et al., 2018, arXiv:1712.00080) to make a frame between two others, with Adam."""

from collections.abc import Iterator

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import vgg

from appliance.workload import (
    Context,
    Params,
    Step,
    Tensors,
    Trainer,
    adam,
    as_images,
    frozen,
    image_layout,
    ram_batches,
)

# The paper's weights, of which the first two are for pixels from 0 to 255. That of smoothness is 1.
RECONSTRUCTION_WEIGHT, WARPING_WEIGHT, PERCEPTUAL_WEIGHT = 0.8 * 255, 0.4 * 255, 0.005
INTERVALS = 8  # seven frames lie between the two that are given
LEVELS = ((1, 7), (2, 5), (4, 3), (8, 3), (16, 3), (16, 3))  # (multiple of the first width, kernel size)
VGG_LAYERS = 22  # up to conv4_3


class Config(Params):
    image_size: int = Field(352, gt=0, multiple_of=2 ** (len(LEVELS) - 1))
    width: PositiveInt = 32
    vgg_width: PositiveInt = 64
    lr: PositiveFloat = 1e-4


def convolution(inputs: int, outputs: int, kernel: int = 3) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2), nn.LeakyReLU(0.1, True))


class UNet(nn.Module):
    def __init__(self, inputs: int, outputs: int, first_width: int) -> None:
        super().__init__()
        self.down, self.up, self.merge = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for multiple, kernel in LEVELS:
            width = multiple * first_width
            self.down.append(
                nn.Sequential(convolution(inputs, width, kernel), convolution(width, width, kernel))
            )
            inputs = width
        for multiple, _ in reversed(LEVELS[:-1]):
            width = multiple * first_width
            self.up.append(convolution(inputs, width))
            self.merge.append(convolution(2 * width, width))
            inputs = width
        self.last = nn.Conv2d(inputs, outputs, 3, padding=1)

    def forward(self, *planes: Tensor) -> Tensor:
        features, skips = torch.cat(planes, dim=1), []
        for level, down in enumerate(self.down):
            features = down(functional.avg_pool2d(features, 2) if level else features)
            skips.append(features)
        for up, merge, skip in zip(self.up, self.merge, reversed(skips[:-1]), strict=True):
            features = up(functional.interpolate(features, scale_factor=2, mode="bilinear"))
            features = merge(torch.cat([features, skip], dim=1))
        return self.last(features)


def warp(images: Tensor, flow: Tensor) -> Tensor:
    """The images sampled at (x + flow[:, 0], y + flow[:, 1]), in pixels, with zeros outside."""
    height, width = images.shape[2:]
    x = torch.arange(width, device=flow.device) + flow[:, 0].float()
    y = torch.arange(height, device=flow.device)[:, None] + flow[:, 1].float()
    grid = torch.stack([(2 * x + 1) / width - 1, (2 * y + 1) / height - 1], dim=-1)
    return functional.grid_sample(images.float(), grid, align_corners=False).to(images.dtype)


def flows_from(time: Tensor, onward: Tensor, back: Tensor) -> tuple[Tensor, Tensor]:
    """The flows from `time` to the first and to the last frame, if motion is steady: equation 4."""
    rest = 1 - time
    return time * (time * back - rest * onward), rest * (rest * onward - time * back)


class Interpolator(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.flow, self.refine = UNet(6, 4, width), UNet(20, 5, width)
        self.to(memory_format=image_layout())

    def forward(self, first: Tensor, last: Tensor, time: Tensor) -> tuple[Tensor, ...]:
        """The frame at `time`, two rough guesses at it, and the flows between the given frames."""
        onward, back = self.flow(first, last).chunk(2, dim=1)
        to_first, to_last = flows_from(time, onward, back)
        guesses = warp(first, to_first), warp(last, to_last)
        changes = self.refine(first, last, onward, back, to_first, to_last, *guesses)
        first_change, last_change, visibility = changes.split(2, dim=1)
        visible = visibility.sigmoid()
        first_weight, last_weight = (1 - time) * visible, time * (1 - visible)
        frame = first_weight * warp(first, to_first + first_change)
        frame = frame + last_weight * warp(last, to_last + last_change)
        return frame / (first_weight + last_weight), *guesses, onward, back


def build_vgg(width: int) -> nn.Module:
    """VGG16's first layers, initialised so that the signal reaches the last of them."""
    layers = vgg.make_layers([size if size == "M" else size * width // 64 for size in vgg.cfgs["D"]])
    for layer in layers:
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return layers[:VGG_LAYERS].to(memory_format=image_layout())


def run(config: Config, ctx: Context) -> Iterator[Step]:
    def make_batch() -> Tensors:
        pixels = torch.rand(3, ctx.batch_size, config.image_size, config.image_size, 3) - 0.5
        first, middle, last = map(as_images, pixels.to(ctx.precision.weights))
        time = torch.randint(1, INTERVALS, (ctx.batch_size, 1, 1, 1)).to(first.dtype) / INTERVALS
        return {"first": first, "middle": middle, "last": last, "time": time}

    trainer = Trainer(ctx, lambda: Interpolator(config.width), adam(config.lr))
    perceive = frozen(ctx, lambda: build_vgg(config.vgg_width))

    def loss_of(model: nn.Module, batch: Tensors) -> Tensor:
        first, middle, last = batch["first"], batch["middle"], batch["last"]
        frame, *guesses, onward, back = model(first, last, batch["time"])
        pairs = [(warp(last, onward), first), (warp(first, back), last), *((g, middle) for g in guesses)]
        return (
            RECONSTRUCTION_WEIGHT * functional.l1_loss(frame, middle)
            + PERCEPTUAL_WEIGHT * functional.mse_loss(perceive(frame), perceive(middle))
            + WARPING_WEIGHT * sum(functional.l1_loss(*pair) for pair in pairs)
            + sum(flow.diff(dim=axis).abs().mean() for flow in (onward, back) for axis in (2, 3))
        )

    for batch in ram_batches(ctx, make_batch, count=2):  # each is 285 MB of pinned memory
        yield Step(items=len(batch["middle"]), loss=trainer.update(loss_of, batch))
