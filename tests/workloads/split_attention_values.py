"""Prints how far the Triton kernel is from float64, for cases given as JSON. It needs TRITON_INTERPRET=1."""

import json
import sys

import torch

from benchmarks.llm.split_attention import split_attention


def error(heads, kv_heads, width, lengths, splits, dtype="float32", sharpness=1):
    """The worst of any head, as a share of its norm. Past a request's end, the cache holds NaN."""
    torch.manual_seed(0)
    query = (sharpness * torch.randn(len(lengths), 1, heads, width)).to(getattr(torch, dtype))
    stored = torch.randn(2, len(lengths), max(lengths) + 3, kv_heads, width).to(query.dtype)
    exact = []
    for slot, length in enumerate(lengths):
        stored[:, slot, length:] = torch.nan
        keys, values = stored[:, slot, :length].double().repeat_interleave(heads // kv_heads, 2)
        scores = torch.einsum("hw,khw->hk", query[slot, 0].double(), keys) / width**0.5
        exact.append(torch.einsum("hk,khw->hw", scores.softmax(1), values))
    found = split_attention(query, stored, torch.tensor(lengths, dtype=torch.int32), splits)[:, 0]
    errors = (found - torch.stack(exact)).norm(dim=-1) / torch.stack(exact).norm(dim=-1)
    return errors.nan_to_num(torch.inf).max().item()


if __name__ == "__main__":
    print(json.dumps([error(**case) for case in json.loads(sys.argv[1])]))
