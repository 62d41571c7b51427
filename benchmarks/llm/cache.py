"""The keys and values of every request in flight, and attention over them."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from appliance.workload import Context, choose_kernel
from benchmarks.llm.decoder import Attend, causal_attention
from benchmarks.llm.shapes import Shape

# Attention for one token of every slot. It takes the queries, as slots × 1 × heads × width, and one layer's
# keys and values, as 2 × slots × length × KV heads × width.
Kernel = Callable[[Tensor, Tensor], Tensor]


class Cache:
    """Allocated once, with a slot for each request. It starts with noise, in place of earlier requests."""

    def __init__(self, shape: Shape, slots: int, length: int, like: Tensor) -> None:
        self.length = length
        self.kernel = "masked"
        size = (2, slots, length, shape.kv_heads, shape.head_width)
        self.layers = [like.new_empty(size).normal_() for _ in range(shape.layers)]
        self._query_size = (slots, 1, shape.heads, shape.head_width)
        self._queries = torch.arange(slots + 1, device=like.device, dtype=torch.int32)
        self._starts = self._queries * length
        # Each makes a kernel from the requests' lengths, once for all layers.
        self._kernels: dict[str, Callable[[Tensor], Kernel]] = {
            "triton": self._triton,
            "varlen": self._varlen,
            "masked": self._masked,
        }

    def choose_attention(self, ctx: Context, shortest: int) -> None:
        """Try each kernel on requests whose lengths are spread evenly from `shortest` to the longest."""
        query, slots = self.layers[0].new_empty(self._query_size).normal_(), self._query_size[0]
        lengths = shortest + (2 * self._queries[:-1] + 1) * (self.length - shortest) // (2 * slots)

        def trial(name: str) -> Tensor:
            """Every layer takes part, so that the keys come from memory and not from the GPU's cache."""
            kernel = self._kernels[name](lengths)
            for stored in self.layers:
                attended = kernel(query, stored)
            return attended

        trials = {name: partial(trial, name) for name in self._kernels}
        self.kernel = choose_kernel(ctx, "attention", trials, reference="masked")

    def prefilling(self, slot: int) -> Attend:
        def attend(layer: int, query: Tensor, keys_values: Tensor) -> Tensor:
            self.layers[layer][:, slot, : query.shape[1]].copy_(keys_values[:, 0])
            return causal_attention(layer, query, keys_values).contiguous()

        return attend

    def decoding(self, positions: Tensor) -> Attend:
        """For one token of every slot, each at its own position."""
        places, kernel = self._starts[:-1] + positions, self._kernels[self.kernel]((positions + 1).int())

        def attend(layer: int, query: Tensor, keys_values: Tensor) -> Tensor:
            stored = self.layers[layer]
            stored.flatten(1, 2).index_copy_(1, places, keys_values[:, :, 0])
            return kernel(query, stored)

        return attend

    def _triton(self, lengths: Tensor) -> Kernel:
        from benchmarks.llm.split_attention import split_attention  # torch for the CPU comes without Triton

        return lambda query, stored: split_attention(query, stored, lengths)

    def _varlen(self, lengths: Tensor) -> Kernel:
        """FlashAttention. It needs a recent torch, and a card that it supports."""
        from torch.nn.attention.varlen import varlen_attn

        def kernel(query: Tensor, stored: Tensor) -> Tensor:
            key, value = stored.flatten(1, 2)
            layout = self._queries, self._starts, 1, self.length
            attended = varlen_attn(query[:, 0], key, value, *layout, enable_gqa=True, seqused_k=lengths)
            assert isinstance(attended, Tensor)
            return attended.contiguous()[:, None]

        return kernel

    def _masked(self, lengths: Tensor) -> Kernel:
        """It runs anywhere, but reads the whole cache, whatever the requests' lengths."""
        seen = (torch.arange(self.length, device=lengths.device) < lengths[:, None])[:, None, None]

        def kernel(query: Tensor, stored: Tensor) -> Tensor:
            key, value = stored.transpose(2, 3)
            # The heads that share a key stand in for a row of queries, so the keys are not copied for each.
            grouped = query[:, 0].unflatten(1, (key.shape[1], -1))
            return F.scaled_dot_product_attention(grouped, key, value, seen).reshape(query.shape)

        return kernel
