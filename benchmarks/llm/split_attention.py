"""Decode attention as two Triton kernels, for NVIDIA and AMD GPUs alike.

The query heads that share a key head form one tile, so each key and value is read once. A request's keys are
split among several programs, so that even one request keeps the whole GPU reading. The second kernel joins
their results.
"""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from appliance.workload import compute_units

KEYS_AT_ONCE = 64
SMALLEST_TILE = 16  # of a matrix product, on each side
PROGRAMS_PER_UNIT = 8  # with so many, requests of unequal length leave few compute units idle at the end
MIN_KEYS_PER_SPLIT = 128
MAX_SPLITS = 32


@triton.jit
def attend_to_split(
    queries: tl.tensor,  # slots × heads × width
    keys: tl.tensor,  # slots × capacity × KV heads × width
    values: tl.tensor,
    lengths: tl.tensor,
    outputs: tl.tensor,  # slots × heads × splits × width
    log_weights: tl.tensor,  # slots × heads × splits: the log2 of each split's sum of exponentials
    CAPACITY: tl.constexpr,
    KV_HEADS: tl.constexpr,
    GROUP: tl.constexpr,  # query heads for each KV head
    WIDTH: tl.constexpr,
    SPLITS: tl.constexpr,
    SCALE: tl.constexpr,  # of the scores, for exponentials in base 2
    TILE_HEADS: tl.constexpr,
    TILE_WIDTH: tl.constexpr,
    TILE_KEYS: tl.constexpr,
) -> None:
    kv_head, split, slot = tl.program_id(0), tl.program_id(1), tl.program_id(2).to(tl.int64)
    length = tl.load(lengths + slot)
    keys_per_split = tl.cdiv(length, SPLITS * TILE_KEYS) * TILE_KEYS
    first = split * keys_per_split
    end = tl.minimum(first + keys_per_split, length)

    columns = tl.arange(0, TILE_WIDTH)[None, :]
    in_group = tl.arange(0, TILE_HEADS) < GROUP
    in_tile = in_group[:, None] & (columns < WIDTH)
    heads = (slot * KV_HEADS + kv_head) * GROUP + tl.arange(0, TILE_HEADS)
    query = tl.load(queries + heads[:, None] * WIDTH + columns, in_tile, other=0.0)
    own_cache = (slot * CAPACITY * KV_HEADS + kv_head) * WIDTH
    keys += own_cache
    values += own_cache

    # A running softmax: what has been summed is scaled down whenever a higher score turns up.
    highest = tl.full([TILE_HEADS], float("-inf"), tl.float32)
    total = tl.zeros([TILE_HEADS], tl.float32)
    output = tl.zeros([TILE_HEADS, TILE_WIDTH], tl.float32)
    for start in range(first, end, TILE_KEYS):
        positions = start + tl.arange(0, TILE_KEYS)
        offsets = positions[:, None] * (KV_HEADS * WIDTH) + columns
        stored = (positions[:, None] < end) & (columns < WIDTH)
        key = tl.load(keys + offsets, stored, other=0.0)
        value = tl.load(values + offsets, stored, other=0.0)
        scores = tl.where(positions[None, :] < end, SCALE * tl.dot(query, tl.trans(key)), float("-inf"))
        new_highest = tl.maximum(highest, tl.max(scores, 1))
        weights, fading = tl.exp2(scores - new_highest[:, None]), tl.exp2(highest - new_highest)
        total = fading * total + tl.sum(weights, 1)
        output = tl.dot(weights.to(value.dtype), value, fading[:, None] * output)
        highest = new_highest

    # A split past the request's end has no keys. Its output is zero, and its `highest` gives it no weight.
    total = tl.where(first < end, total, 1.0)
    rows = heads * SPLITS + split
    tl.store(outputs + rows[:, None] * WIDTH + columns, output / total[:, None], in_tile)
    tl.store(log_weights + rows, highest + tl.log2(total), in_group)


@triton.jit
def join_splits(
    outputs: tl.tensor,
    log_weights: tl.tensor,
    joined: tl.tensor,  # slots × heads × width
    WIDTH: tl.constexpr,
    SPLITS: tl.constexpr,
    TILE_WIDTH: tl.constexpr,
) -> None:
    head, columns = tl.program_id(0), tl.arange(0, TILE_WIDTH)
    rows = head * SPLITS + tl.arange(0, SPLITS)
    logs = tl.load(log_weights + rows)
    weights = tl.exp2(logs - tl.max(logs, 0))
    parts = tl.load(outputs + rows[:, None] * WIDTH + columns[None, :], columns[None, :] < WIDTH, other=0.0)
    output = tl.sum(weights[:, None] * parts, 0) / tl.sum(weights, 0)
    tl.store(joined + head * WIDTH + columns, output.to(joined.dtype.element_ty), columns < WIDTH)


def split_count(programs: int, capacity: int, units: int) -> int:
    """Into how many parts each request's keys go: a power of two. `programs` is for no split."""
    wanted = math.ceil(PROGRAMS_PER_UNIT * units / programs)
    return triton.next_power_of_2(min(wanted, math.ceil(capacity / MIN_KEYS_PER_SPLIT), MAX_SPLITS))


def constants(heads: int, kv_heads: int, width: int, capacity: int, splits: int) -> dict[str, float]:
    """The arguments of `attend_to_split` that are compiled into it."""
    return {
        "CAPACITY": capacity,
        "KV_HEADS": kv_heads,
        "GROUP": heads // kv_heads,
        "WIDTH": width,
        "SPLITS": splits,
        "SCALE": math.log2(math.e) / math.sqrt(width),
        "TILE_HEADS": max(SMALLEST_TILE, triton.next_power_of_2(heads // kv_heads)),
        "TILE_WIDTH": max(SMALLEST_TILE, triton.next_power_of_2(width)),
        "TILE_KEYS": KEYS_AT_ONCE,
    }


def split_attention(query: Tensor, stored: Tensor, lengths: Tensor, splits: int | None = None) -> Tensor:
    """Each slot's one query, attended to the first `lengths` of its keys. `cache.py` gives the shapes."""
    (slots, _, heads, width), (capacity, kv_heads) = query.shape, stored.shape[2:4]
    splits = splits or split_count(slots * kv_heads, capacity, compute_units(query.device))
    outputs = query.new_empty(slots, heads, splits, width, dtype=torch.float32)
    log_weights = query.new_empty(slots, heads, splits, dtype=torch.float32)
    joined = query.new_empty(query.shape)
    sizes = constants(heads, kv_heads, width, capacity, splits)
    attend_to_split[kv_heads, splits, slots](
        query.contiguous(), *stored, lengths, outputs, log_weights, **sizes
    )
    join_splits[(slots * heads,)](outputs, log_weights, joined, width, splits, sizes["TILE_WIDTH"])
    return joined
