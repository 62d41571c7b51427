"""DINOv2's network: a vision transformer of timm's blocks, with one head for images and one for patches."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from pydantic import Field, PositiveInt
from timm.layers import SwiGLUPacked
from timm.models import vision_transformer
from torch import Tensor, nn
from torch.nn import functional

from appliance.workload import Params

LayerNorm = partial(nn.LayerNorm, eps=1e-6)
INITIAL_DEVIATION = 0.02


class Shape(Params):
    """ViT-g/14, as in the authors' `vitg14.yaml`."""

    image_size: PositiveInt = 224
    patch_size: PositiveInt = 14
    width: PositiveInt = 1536
    layers: PositiveInt = 40
    heads: PositiveInt = 24
    drop_path: float = Field(0.4, ge=0, lt=1)
    head_width: PositiveInt = 2048
    image_bottleneck: PositiveInt = 384
    patch_bottleneck: PositiveInt = 256
    prototypes: PositiveInt = 131072


class Outputs(NamedTuple):
    features: Tensor  # the class token of every crop
    image_scores: Tensor  # of every crop, against each prototype
    patch_scores: Tensor  # of the chosen patches


def add_branch(tokens: Tensor, branch: Callable[[Tensor], Tensor], drop: float) -> Tensor:
    """The paper's stochastic depth: a fixed share of the crops skips the branch, and saves its work."""
    if not drop:
        return tokens + branch(tokens)
    count = max(1, round(len(tokens) * (1 - drop)))
    kept = torch.randperm(len(tokens), device=tokens.device)[:count]
    chosen = tokens.index_select(0, kept)
    # Unlike `index_add`, this keeps no copy of the branch for the backward pass: 8 GB at full size.
    return tokens.index_put((kept,), chosen.add(branch(chosen), alpha=len(tokens) / count))


class Block(vision_transformer.Block):
    """Takes crops of every size in one call, so that sharded weights are gathered once."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(
            shape.width,
            shape.heads,
            mlp_ratio=16 / 3,  # both halves of the gate
            qkv_bias=True,
            init_values=1e-5,
            act_layer=nn.SiLU,
            norm_layer=LayerNorm,
            mlp_layer=SwiGLUPacked,
        )
        self.drop = shape.drop_path

    def forward(self, groups: list[Tensor]) -> list[Tensor]:
        drop = self.drop if self.training else 0.0
        groups = [add_branch(group, lambda x: self.ls1(self.attn(self.norm1(x))), drop) for group in groups]
        return [add_branch(group, lambda x: self.ls2(self.mlp(self.norm2(x))), drop) for group in groups]


class Backbone(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        side = shape.image_size // shape.patch_size
        self.embed = nn.Conv2d(3, shape.width, shape.patch_size, shape.patch_size)
        self.positions = nn.Parameter(INITIAL_DEVIATION * torch.randn(1, shape.width, side, side))
        self.class_token = nn.Parameter(INITIAL_DEVIATION * torch.randn(1, 1, shape.width))
        self.mask_token = nn.Parameter(torch.zeros(shape.width))
        self.blocks = nn.ModuleList(Block(shape) for _ in range(shape.layers))
        self.norm = LayerNorm(shape.width)

    def forward(self, crops: list[Tensor], mask: Tensor | None = None) -> list[Tensor]:
        """The tokens of each group of crops, class token first. `mask` hides patches of the first group."""
        groups = [self.tokens(crops[0], mask), *(self.tokens(images, None) for images in crops[1:])]
        for block in self.blocks:
            groups = block(groups)
        return [self.norm(group) for group in groups]

    def tokens(self, images: Tensor, mask: Tensor | None) -> Tensor:
        grid, positions = self.embed(images), self.positions.float()
        if grid.shape[2:] != positions.shape[2:]:
            positions = functional.interpolate(positions, grid.shape[2:], mode="bicubic")
        patches = grid.flatten(2).mT
        if mask is not None:
            patches = torch.where(mask[..., None], self.mask_token, patches)
        patches = (patches + positions.flatten(2).mT).to(self.class_token.dtype)
        return torch.cat([self.class_token.expand(len(images), -1, -1), patches], dim=1)


class Head(nn.Module):
    """Three layers down to a bottleneck, and then its cosine with each prototype."""

    def __init__(self, shape: Shape, bottleneck: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(shape.width, shape.head_width),
            nn.GELU(),
            nn.Linear(shape.head_width, shape.head_width),
            nn.GELU(),
            nn.Linear(shape.head_width, bottleneck),
        )
        self.prototypes = nn.Parameter(INITIAL_DEVIATION * torch.randn(shape.prototypes, bottleneck))

    def forward(self, tokens: Tensor) -> Tensor:
        return functional.linear(
            functional.normalize(self.layers(tokens)), functional.normalize(self.prototypes)
        )


class Network(nn.Module):
    """Both the student and the teacher."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.backbone = Backbone(shape)
        self.image_head = Head(shape, shape.image_bottleneck)
        self.patch_head = Head(shape, shape.patch_bottleneck)
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.normal_(module.weight, std=INITIAL_DEVIATION)
                nn.init.zeros_(module.bias)

    def forward(self, crops: list[Tensor], chosen: Tensor, mask: Tensor | None = None) -> Outputs:
        """`chosen` numbers patches of the first group, counting on from one crop to the next."""
        groups = self.backbone(crops, mask)
        features = torch.cat([group[:, 0] for group in groups])
        patches = groups[0][:, 1:].flatten(0, 1).index_select(0, chosen)
        return Outputs(features, self.image_head(features), self.patch_head(patches))
