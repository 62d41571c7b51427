"""Continuous batching: requests in slots, decoded together, and replaced one at a time."""

import torch
from torch import Tensor

from appliance.workload import Context, WrongResultError, captured
from benchmarks.llm.cache import Cache
from benchmarks.llm.decoder import Decoder

# Of the logits' norm. Both passes run the same kernels, so they should agree to the last bit.
TOLERANCE = 0.02


class Server:
    """All its state is on the device, and is written in place. Tokens are chosen greedily."""

    def __init__(self, ctx: Context, model: Decoder, slots: int, prompt_tokens: int, length: int) -> None:
        """`length` is that of a request at its last iteration."""
        self.model = model
        self.cache = Cache(model.shape, slots, length, like=model.embedding.weight)
        self.cache.choose_attention(ctx, shortest=prompt_tokens + 1)
        self.tokens = torch.zeros(slots, dtype=torch.long, device=ctx.device)  # each slot's newest
        self.positions = torch.zeros_like(self.tokens)  # of those tokens
        self.decode = captured(ctx, self._decode)

    def prefill(self, slot: int, prompt: Tensor) -> None:
        """Start a request in `slot`, and give it its first token."""
        own, length = slice(slot, slot + 1), len(prompt)
        positions = torch.arange(length, device=prompt.device)[None]
        states = self.model.states(prompt[None], positions, self.cache.prefilling(slot))
        self.tokens[own].copy_(self.model.logits(states[:, -1]).argmax(-1))
        self.positions[own].fill_(length)

    def _decode(self) -> Tensor:
        """One more token for every slot. Returns the logits."""
        attend = self.cache.decoding(self.positions)
        states = self.model.states(self.tokens[:, None], self.positions[:, None], attend)
        logits = self.model.logits(states[:, 0])
        self.tokens.copy_(logits.argmax(-1))
        self.positions.add_(1).clamp_(max=self.cache.length - 1)
        return logits

    def check(self) -> None:
        """Decode one iteration twice from the same state: captured, and not."""
        state = self.tokens, self.positions
        saved = [tensor.clone() for tensor in state]
        found = self.decode().float().clone()
        for tensor, before in zip(state, saved, strict=True):
            tensor.copy_(before)
        expected = self._decode().float()
        if wrong := int((~((found - expected).norm(dim=-1) <= TOLERANCE * expected.norm(dim=-1))).sum()):
            raise WrongResultError(
                f"the logits of {wrong} of {len(found)} requests differ when decoded again"
            )
