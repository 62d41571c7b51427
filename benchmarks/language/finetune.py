"""Fine-tunes a Llama or OPT model on next-token prediction with AdamW: all its weights, or LoRA adapters."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

import torch
from peft import LoraConfig, inject_adapter_in_model
from pydantic import Field, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from appliance.workload import Context, Params, Step, Tensors, Trainer, adamw, ram_batches
from benchmarks.language.shapes import SHAPES, ShapeName, check_length

LORA_ALPHA_PER_RANK = 2


class Config(Params):
    model: ShapeName
    tokens: Annotated[int, Field(ge=2)] = 512
    lora_rank: PositiveInt | None = None  # without one, every weight is trained
    lora_targets: Annotated[tuple[str, ...], Field(min_length=1)] = ("q_proj", "v_proj")
    checkpointing: bool = False
    accumulations: PositiveInt = 1
    item: Literal["token", "sequence"] = "token"
    lr: PositiveFloat = 2e-5

    @model_validator(mode="after")
    def _fits(self) -> Self:
        check_length(self.model, self.tokens)
        return self


def build(config: Config) -> nn.Module:
    model = SHAPES[config.model].build()
    if config.checkpointing:
        # transformers has renamed this method, and warns of the old name.
        enable = getattr(model, "activation_checkpointing_enable", model.gradient_checkpointing_enable)
        enable({"use_reentrant": False})
    if config.lora_rank:
        lora = LoraConfig(
            r=config.lora_rank,
            lora_alpha=LORA_ALPHA_PER_RANK * config.lora_rank,
            target_modules=list(config.lora_targets),
        )
        # Unlike `get_peft_model`, this leaves the adapters in the weights' type, as sharding needs them.
        inject_adapter_in_model(lora, model)
    return model


def loss_of(model: nn.Module, batch: Tensors) -> Tensor:
    return model(input_ids=batch["input_ids"], labels=batch["input_ids"]).loss


def run(config: Config, ctx: Context) -> Iterator[Step]:
    vocabulary, shape = SHAPES[config.model].vocabulary, (ctx.batch_size, config.tokens)
    data = ram_batches(ctx, lambda: {"input_ids": torch.randint(vocabulary, shape)})
    trainer = Trainer(ctx, lambda: build(config), adamw(config.lr))
    count = torch.numel if config.item == "token" else len
    while True:
        batches = [next(data) for _ in range(config.accumulations)]
        loss = trainer.update(loss_of, *batches)
        yield Step(items=sum(count(batch["input_ids"]) for batch in batches), loss=loss)
