"""Trains DimeNet to predict one property of a molecule, with an L1 loss and Adam."""

from collections.abc import Iterator
from typing import Annotated

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch_geometric.nn import DimeNet

from appliance.workload import Context, Params, Step, Tensors, Trainer, adam, ram_batches
from benchmarks.graphs.molecules import random_molecules

# Within 10 Å every atom neighbours every other. From the library's own start, each block then multiplies the
# messages some thirtyfold, and one update takes the loss into the millions.
BILINEAR_GAIN = 0.03


class Config(Params):
    width: PositiveInt = 64
    blocks: PositiveInt = 6
    bilinear: PositiveInt = 8
    spherical: Annotated[int, Field(ge=2)] = 7
    radial: Annotated[int, Field(gt=0, le=64)] = 6
    cutoff: PositiveFloat = 10.0  # in ångströms
    lr: PositiveFloat = 1e-4


class IndexedDimeNet(DimeNet):
    """PyTorch Geometric's network, on edges and triplets that come with the batch.

    Its own forward pass finds them with compiled extensions, and makes the host wait to learn their number.
    """

    def forward(self, batch: Tensors) -> Tensor:
        positions, (j, i), (kj, ji) = batch["positions"], batch["edges"], batch["triplets"]
        offset = positions[j] - positions[i]
        distance = offset.norm(dim=1)
        # The angle is taken at i, as in the library and the authors' first release.
        to_j = offset[ji]
        to_k = to_j + offset[kj]
        angle = torch.atan2(torch.linalg.cross(to_j, to_k).norm(dim=1), (to_j * to_k).sum(1))
        radial, spherical = self.rbf(distance), self.sbf(distance, angle, kj)

        messages = self.emb(batch["elements"], radial, i, j)
        shares = self.output_blocks[0](messages, radial, i, len(positions))
        for interaction, output in zip(self.interaction_blocks, self.output_blocks[1:], strict=True):
            messages = interaction(messages, radial, spherical, kj, ji)
            shares = shares + output(messages, radial, i, len(positions))
        return shares.new_zeros(len(batch["targets"])).index_add(0, batch["molecule"], shares[:, 0])


def build(config: Config) -> IndexedDimeNet:
    model = IndexedDimeNet(
        hidden_channels=config.width,
        out_channels=1,
        num_blocks=config.blocks,
        num_bilinear=config.bilinear,
        num_spherical=config.spherical,
        num_radial=config.radial,
        cutoff=config.cutoff,
    )
    with torch.no_grad():
        for block in model.interaction_blocks:
            block.W.mul_(BILINEAR_GAIN)
    return model


def loss_of(model: nn.Module, batch: Tensors) -> Tensor:
    return nn.functional.l1_loss(model(batch), batch["targets"])


def run(config: Config, ctx: Context) -> Iterator[Step]:
    trainer = Trainer(ctx, lambda: build(config), adam(config.lr))
    for batch in ram_batches(ctx, lambda: random_molecules(ctx.batch_size, config.cutoff)):
        yield Step(items=len(batch["targets"]), loss=trainer.update(loss_of, batch))
