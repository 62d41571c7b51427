"""Trains StarGAN (Choi et al., 2018, arXiv:1711.09020), with Adam.

A step is a whole cycle: several updates of the critic, each on a new batch, and one of the generator on
the last of them. Its items are the images of all those batches.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Self

import torch
from pydantic import PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from appliance.workload import (
    Context,
    Params,
    Step,
    Tensors,
    Trainer,
    adam,
    as_images,
    image_layout,
    ram_batches,
)

# The paper's. The weight of the domain classification loss is 1.
PENALTY_WEIGHT = 10.0
RECONSTRUCTION_WEIGHT = 10.0
BETAS = (0.5, 0.999)


class Config(Params):
    image_size: PositiveInt = 512
    domains: PositiveInt = 5
    width: PositiveInt = 64
    residual_blocks: PositiveInt = 6
    critic_layers: PositiveInt = 6
    critic_steps: PositiveInt = 5
    lr: PositiveFloat = 1e-4

    @model_validator(mode="after")
    def _halves_evenly(self) -> Self:
        if self.image_size % (factor := 2 ** max(2, self.critic_layers)):
            raise ValueError(f"image_size must be a multiple of {factor}")
        return self


def normed(layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    return nn.Sequential(layer, nn.InstanceNorm2d(layer.out_channels, affine=True), nn.ReLU(inplace=True))


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            normed(nn.Conv2d(width, width, 3, padding=1, bias=False)),
            nn.Conv2d(width, width, 3, padding=1, bias=False),
            nn.InstanceNorm2d(width, affine=True),
        )

    def forward(self, features: Tensor) -> Tensor:
        return features + self.branch(features)


class Generator(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width = config.width
        self.layers = nn.Sequential(
            normed(nn.Conv2d(3 + config.domains, width, 7, padding=3, bias=False)),
            *(normed(nn.Conv2d(w, 2 * w, 4, 2, 1, bias=False)) for w in (width, 2 * width)),
            *(Residual(4 * width) for _ in range(config.residual_blocks)),
            *(normed(nn.ConvTranspose2d(2 * w, w, 4, 2, 1, bias=False)) for w in (2 * width, width)),
            nn.Conv2d(width, 3, 7, padding=3, bias=False),
            nn.Tanh(),
        )
        self.to(memory_format=image_layout())

    def forward(self, images: Tensor, domains: Tensor) -> Tensor:
        planes = domains[..., None, None].expand(-1, -1, *images.shape[2:])
        return self.layers(torch.cat([images, planes], dim=1))


class Critic(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        widths = [3, *(config.width * 2**layer for layer in range(config.critic_layers))]
        self.layers = nn.Sequential()
        for inputs, outputs in itertools.pairwise(widths):
            self.layers.append(nn.Conv2d(inputs, outputs, 4, 2, 1)).append(nn.LeakyReLU(0.01, inplace=True))
        self.realness = nn.Conv2d(widths[-1], 1, 3, padding=1, bias=False)
        side = config.image_size // 2**config.critic_layers
        self.domains = nn.Conv2d(widths[-1], config.domains, side, bias=False)
        self.to(memory_format=image_layout())

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """How real each patch looks, and each domain's logit."""
        features = self.layers(images)
        return self.realness(features), self.domains(features).flatten(1)


def gradient_penalty(score: Callable[[Tensor], Tensor], real: Tensor, fake: Tensor) -> Tensor:
    """The mean of (‖∇score‖ − 1)², at a random point between each real image and its fake."""
    share = torch.rand(len(real), 1, 1, 1, device=real.device, dtype=real.dtype)
    mixed = real.lerp(fake.to(real.dtype), share).requires_grad_()
    (slope,) = torch.autograd.grad(score(mixed).sum(), mixed, create_graph=True)
    return (torch.linalg.vector_norm(slope, dim=(1, 2, 3)) - 1).square().mean()


def domain_loss(logits: Tensor, domains: Tensor) -> Tensor:
    return nn.functional.binary_cross_entropy_with_logits(logits, domains, reduction="sum") / len(logits)


def run(config: Config, ctx: Context) -> Iterator[Step]:
    def make_batch() -> Tensors:
        pixels = torch.empty(ctx.batch_size, config.image_size, config.image_size, 3).uniform_(-1, 1)
        own, wanted = torch.randint(2, (2, ctx.batch_size, config.domains))
        batch = {"images": as_images(pixels), "own": own, "wanted": wanted}
        return {name: tensor.to(ctx.precision.weights) for name, tensor in batch.items()}

    generator = Trainer(ctx, lambda: Generator(config), adam(config.lr, betas=BETAS))
    critic = Trainer(ctx, lambda: Critic(config), adam(config.lr, betas=BETAS))

    def critic_loss(model: nn.Module, batch: Tensors) -> Tensor:
        real = batch["images"]
        with torch.no_grad():
            fake = generator.model(real, batch["wanted"])
        (real_score, logits), (fake_score, _) = model(real), model(fake)
        # `forward` stays eager when the model is compiled, and compiled code has no second derivative.
        penalty = gradient_penalty(lambda images: model.forward(images)[0], real, fake)
        distance = real_score.mean() - fake_score.mean()
        return domain_loss(logits, batch["own"]) - distance + PENALTY_WEIGHT * penalty

    def generator_loss(model: nn.Module, batch: Tensors) -> Tensor:
        fake = model(batch["images"], batch["wanted"])
        score, logits = critic.model(fake)
        reconstruction = nn.functional.l1_loss(model(fake, batch["own"]), batch["images"])
        return domain_loss(logits, batch["wanted"]) - score.mean() + RECONSTRUCTION_WEIGHT * reconstruction

    batches = ram_batches(ctx, make_batch)
    while True:
        cycle = list(itertools.islice(batches, config.critic_steps))
        losses = [critic.update(critic_loss, batch) for batch in cycle]
        losses.append(generator.update(generator_loss, cycle[-1]))
        yield Step(items=sum(len(batch["images"]) for batch in cycle), loss=torch.stack(losses).mean())
