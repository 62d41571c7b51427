"""A workload that trains under the row's strategy, beside a plain copy on the joined batch."""

import json
from pathlib import Path

import torch
from torch import nn
from torch.distributed.tensor import DTensor

from appliance.worker.training import Trainer, adamw
from appliance.workload import Params, Step
from benchmarks.language.shapes import SHAPES

UPDATES, ACCUMULATIONS, TOKENS = 3, 2, 8
OPTIONS = {"lr": 0.01, "eps": 0.1}  # with a large eps, a gradient of the wrong scale gives other weights


class Config(Params):
    model: str
    report: str
    max_grad_norm: float | None = None


class Plain(nn.Module):
    """Like a model that only its constructor can initialise."""

    def __init__(self):
        super().__init__()
        self.embed, self.gain = nn.Embedding(256, 16), nn.Parameter(torch.full((16,), 0.5))
        self.blocks = nn.ModuleList(nn.Linear(16, 16) for _ in range(2))

    def forward(self, tokens):
        x = self.embed(tokens) * self.gain
        for block in self.blocks:
            x = block(x).tanh()
        return x.float().square().mean()


def build(name):
    return Plain() if name == "plain" else SHAPES[name].build()


def loss_of(model, tokens, name):
    return model(tokens) if name == "plain" else model(input_ids=tokens, labels=tokens).loss


def whole(model):
    """Every weight and buffer, gathered."""
    if any(hasattr(p, "ds_id") for p in model.parameters()):
        import deepspeed

        with deepspeed.zero.GatheredParameters(list(model.parameters())):
            return {name: p.detach().clone() for name, p in model.named_parameters()}
    return {
        n: (p.full_tensor() if isinstance(p, DTensor) else p).detach().clone()
        for n, p in model.named_parameters()
    }


def local_size(tensor):
    tensor = getattr(tensor, "ds_tensor", tensor)
    return (tensor.to_local() if isinstance(tensor, DTensor) else tensor).numel()


def run(config, ctx):
    name = config.model
    if ctx.strategy == "zero2" and ctx.precision.name == "fp16":  # DeepSpeed refuses it on most CPUs
        from deepspeed.accelerator import get_accelerator

        get_accelerator().is_fp16_supported = lambda: True
    trainer = Trainer(ctx, lambda: build(name), adamw(**OPTIONS), max_grad_norm=config.max_grad_norm)
    trainer.model.eval()  # no dropout
    start, reference = whole(trainer.model), build(name).eval()
    with torch.no_grad():
        for key, parameter in reference.named_parameters():
            parameter.copy_(start[key])
    optimizer = torch.optim.AdamW(reference.parameters(), **OPTIONS)
    same = torch.Generator().manual_seed(1)
    for tokens in torch.randint(
        256, (UPDATES, ACCUMULATIONS, ctx.world_size, ctx.batch_size, TOKENS), generator=same
    ):
        trainer.update(lambda model, batch: loss_of(model, batch, name), *tokens[:, ctx.rank])
        loss_of(reference, tokens.flatten(0, 2), name).backward()
        if config.max_grad_norm:
            nn.utils.clip_grad_norm_(reference.parameters(), config.max_grad_norm)
        optimizer.step()
        optimizer.zero_grad()

    end, total = whole(trainer.model), sum(p.numel() for p in reference.parameters())
    moments = [state["exp_avg"] for state in trainer.optimizer.state.values()]
    facts = {
        "error": max(float((end[key] - p.detach()).abs().max()) for key, p in reference.named_parameters()),
        "moved": max(float((end[key] - start[key]).abs().max()) for key in end),
        "weights_held": sum(map(local_size, trainer.model.parameters())) / total,
        "state_held": sum(map(local_size, moments)) / total,
        "spread": min(float(p.std()) for p in start.values() if p.dim() > 1),
    }
    Path(f"{config.report}.{ctx.rank}").write_text(json.dumps(facts))
    while True:
        yield Step(
            items=ctx.batch_size, loss=trainer.update(lambda m, b: loss_of(m, b, name), tokens[0, ctx.rank])
        )
