"""A workload whose ranks each take their share of one model, and check their tokens against the whole's."""

import torch

from appliance.workload import Step, WrongResultError
from benchmarks.llm.decoder import Decoder
from benchmarks.llm.server import Server
from benchmarks.llm.shapes import SHAPES

SHAPE = SHAPES["dense-tiny"]


def share_of(name, weight, ctx):
    def own(part, axis=0):
        return part.chunk(ctx.world_size, axis)[ctx.rank]

    if "qkv" in name:
        heads = (SHAPE.heads, SHAPE.kv_heads, SHAPE.kv_heads)
        return torch.cat([own(part) for part in weight.split([n * SHAPE.head_width for n in heads])])
    if "gate_up" in name:
        return torch.cat([own(part) for part in weight.chunk(2)])
    if ".out." in name or ".down." in name:
        return own(weight, 1)
    return own(weight) if name == "head.weight" else weight


def logits_of(ctx, model, prompts):
    server = Server(ctx, model.requires_grad_(False), len(prompts), prompts.shape[1], 16)
    for slot, prompt in enumerate(prompts):
        server.prefill(slot, prompt)
    return torch.stack([server.decode() for _ in range(6)])


def run(config, ctx):
    torch.manual_seed(0)
    whole, split = Decoder(SHAPE), Decoder(SHAPE.share(ctx.world_size))
    split.load_state_dict({name: share_of(name, weight, ctx) for name, weight in whole.state_dict().items()})
    prompts = torch.randint(SHAPE.vocabulary, (3, 8))
    found, expected = (logits_of(ctx, model, prompts) for model in (split, whole))
    if not (
        torch.allclose(found, expected, atol=1e-4) and torch.equal(found.argmax(-1), expected.argmax(-1))
    ):
        raise WrongResultError("the split model differs")
    while True:
        yield Step(items=split.blocks[0].qkv.weight.numel() / whole.blocks[0].qkv.weight.numel())
