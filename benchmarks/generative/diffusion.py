"""Trains Stable Diffusion 1.5's UNet to predict noise, with AdamW. The frozen encoders run at every step."""

from collections.abc import Iterator

import torch
from diffusers import AutoencoderKL, DDPMScheduler, UNet2DConditionModel
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from transformers import CLIPTextConfig, CLIPTextModel

from appliance.workload import (
    Context,
    Params,
    Step,
    Tensors,
    Trainer,
    adamw,
    as_images,
    frozen,
    image_layout,
    ram_batches,
)

TIMESTEPS = 1000


class Config(Params):
    image_size: PositiveInt = 512
    unet_widths: list[PositiveInt] = Field([320, 640, 1280, 1280], min_length=2)
    unet_heads: PositiveInt = 8
    vae_widths: list[PositiveInt] = Field([128, 256, 512, 512], min_length=1)
    layers_per_block: PositiveInt = 2
    norm_groups: PositiveInt = 32
    tokens: PositiveInt = 77
    vocabulary: PositiveInt = 49408
    text_width: PositiveInt = 768
    text_layers: PositiveInt = 12
    text_heads: PositiveInt = 12
    lr: PositiveFloat = 1e-4


def build_unet(config: Config) -> nn.Module:
    attending = len(config.unet_widths) - 1
    return UNet2DConditionModel(
        down_block_types=["CrossAttnDownBlock2D"] * attending + ["DownBlock2D"],
        up_block_types=["UpBlock2D"] + ["CrossAttnUpBlock2D"] * attending,
        block_out_channels=config.unet_widths,
        layers_per_block=config.layers_per_block,
        norm_num_groups=config.norm_groups,
        cross_attention_dim=config.text_width,
        attention_head_dim=config.unet_heads,  # despite its name, the number of heads
    ).to(memory_format=image_layout())


class Encoders(nn.Module):
    """The VAE and CLIP's text model. The VAE's decoder is held, as in any fine-tuning, but never run."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.vae = AutoencoderKL(
            down_block_types=["DownEncoderBlock2D"] * len(config.vae_widths),
            up_block_types=["UpDecoderBlock2D"] * len(config.vae_widths),
            block_out_channels=config.vae_widths,
            layers_per_block=config.layers_per_block,
            norm_num_groups=config.norm_groups,
        ).to(memory_format=image_layout())
        shape = CLIPTextConfig(
            vocab_size=config.vocabulary,
            hidden_size=config.text_width,
            intermediate_size=4 * config.text_width,
            num_hidden_layers=config.text_layers,
            num_attention_heads=config.text_heads,
            max_position_embeddings=config.tokens,
            bos_token_id=config.vocabulary - 2,
            eos_token_id=config.vocabulary - 1,
            attn_implementation="sdpa",
        )
        self.text = CLIPTextModel(shape)

    def forward(self, images: Tensor, captions: Tensor) -> tuple[Tensor, Tensor]:
        latents = self.vae.encode(images.to(self.vae.dtype)).latent_dist.sample()
        return latents.float() * self.vae.config.scaling_factor, self.text(captions).last_hidden_state


def run(config: Config, ctx: Context) -> Iterator[Step]:
    def make_batch() -> Tensors:
        pixels = torch.empty(ctx.batch_size, config.image_size, config.image_size, 3).uniform_(-1, 1)
        captions = torch.randint(config.vocabulary, (ctx.batch_size, config.tokens))
        return {"images": as_images(pixels), "captions": captions}

    # Frozen weights need no fp32 copy. Held in the row's type they need no autocast, nor its fp32 norms.
    encoders = frozen(ctx, lambda: Encoders(config).to(ctx.precision.dtype))
    trainer = Trainer(ctx, lambda: build_unet(config), adamw(config.lr))
    schedule = DDPMScheduler(TIMESTEPS, beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear")

    def loss_of(unet: nn.Module, encoded: tuple[Tensor, Tensor]) -> Tensor:
        latents, text = encoded
        noise = torch.randn_like(latents)
        times = torch.randint(TIMESTEPS, (len(latents),), device=latents.device)
        noisy = schedule.add_noise(latents, noise, times).to(ctx.precision.weights)
        (predicted,) = unet(noisy, times, text.to(noisy.dtype), return_dict=False)
        return nn.functional.mse_loss(predicted.float(), noise)

    for batch in ram_batches(ctx, make_batch, count=4):
        yield Step(items=len(batch["images"]), loss=trainer.update(loss_of, encoders(**batch)))
