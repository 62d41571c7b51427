"""Trains DINOv2: a student learns from its own moving average, on global and local crops, with AdamW."""

from collections.abc import Iterator

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from appliance.workload import Context, Crop, Step, Tensors, Trainer, adamw, frozen, jpeg_batches, ram_batches
from benchmarks.vision.dinov2.losses import dino_loss, ibot_loss, koleo_loss, targets_from
from benchmarks.vision.dinov2.model import Network, Shape

# These are the authors' settings.
GLOBAL_CROPS = 2
GLOBAL_AREA, LOCAL_AREA = (0.32, 1.0), (0.05, 0.32)
LEAST_MASKED, MOST_MASKED = 0.1, 0.5
KOLEO_WEIGHT = 0.1
WEIGHT_DECAY = 0.04
MAX_GRAD_NORM = 3.0


class Config(Shape):
    local_size: PositiveInt = 98
    local_crops: PositiveInt = 8
    teacher_momentum: float = Field(0.994, ge=0, le=1)
    files: PositiveInt = 512
    file_size: PositiveInt = 384
    lr: PositiveFloat = 3e-5


def make_masks(crops: int, patches: int) -> Tensors:
    """Masks for half of the crops. Their sizes are evenly spread, so that every step does the same work."""
    masked = crops // 2
    shares = LEAST_MASKED + (MOST_MASKED - LEAST_MASKED) * (torch.arange(masked) + 0.5) / masked
    counts = torch.cat([(shares * patches).round().clamp(min=1), torch.zeros(crops - masked)])
    counts = counts[torch.randperm(crops), None]
    mask = torch.rand(crops, patches).argsort(1) < counts
    # The loss is the mean over each crop's masked patches, averaged over all crops.
    weights = (1 / (crops * counts)).expand_as(mask)[mask]
    return {"mask": mask, "chosen": mask.flatten().nonzero()[:, 0], "weights": weights}


def run(config: Config, ctx: Context) -> Iterator[Step]:
    views = [
        Crop(config.image_size, GLOBAL_CROPS, GLOBAL_AREA),
        Crop(config.local_size, config.local_crops, LOCAL_AREA),
    ]
    photos = jpeg_batches(ctx, views, files=config.files, file_size=config.file_size)
    patches = (config.image_size // config.patch_size) ** 2
    masks = ram_batches(ctx, lambda: make_masks(GLOBAL_CROPS * ctx.batch_size, patches))

    optimizer = adamw(config.lr, weight_decay=WEIGHT_DECAY)
    trainer = Trainer(ctx, lambda: Network(config), optimizer, max_grad_norm=MAX_GRAD_NORM)
    teacher = frozen(ctx, lambda: Network(config))
    learned: list[Tensor] = list(trainer.model.parameters())
    averaged: list[Tensor] = list(teacher.parameters())
    with torch.no_grad():
        for average, weight in zip(averaged, learned, strict=True):
            average.copy_(weight)

    def loss_of(student: nn.Module, batch: tuple[list[Tensor], Tensors]) -> Tensor:
        crops, masking = batch
        images = len(crops[0]) // GLOBAL_CROPS
        with torch.no_grad():
            image_targets, patch_targets = (
                targets_from(scores, across_ranks=ctx.world_size > 1)
                for scores in teacher(crops[:1], masking["chosen"])[1:]
            )
        features, image_scores, patch_scores = student(crops, masking["chosen"], masking["mask"])
        # Two crops of one image should be close, so KoLeo takes one crop of each at a time.
        spread = sum(koleo_loss(group) for group in features.split(images)[:GLOBAL_CROPS])
        return (
            dino_loss(image_scores.unflatten(0, (-1, images)), image_targets.unflatten(0, (-1, images)))
            + ibot_loss(patch_scores, patch_targets, masking["weights"])
            + KOLEO_WEIGHT * spread
        )

    for crops, masking in zip(photos, masks, strict=True):
        loss = trainer.update(loss_of, (crops, masking))
        with torch.no_grad():
            torch._foreach_lerp_(averaged, learned, 1 - config.teacher_momentum)
        yield Step(items=len(crops[0]) // GLOBAL_CROPS, loss=loss)
