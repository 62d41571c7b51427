"""Every node against every other, in rounds of disjoint pairs, so that one bad link can be named.

Each device swaps a buffer with the device of the same number on the other node, which on a rail-aligned
cluster uses one adapter and one cable at each end. The figure is GB/s each way, for one pair of devices.
With `between: ranks`, each device stands for a node, which tries every link within one.
"""

import itertools
from collections.abc import Iterator
from typing import Literal

import torch
import torch.distributed as dist
from pydantic import PositiveInt

from appliance.workload import Case, Context, Params, Step, WrongResultError
from benchmarks.communication.collective import ITEM_BYTES, pattern


class Config(Params):
    size_bytes: PositiveInt = 64 << 20
    between: Literal["nodes", "ranks"] = "nodes"


def partners(node: int, nodes: int) -> list[int | None]:
    """The node's partner in each round of a round robin. With an odd count, each node sits out once."""
    rounds = nodes - 1 + nodes % 2
    found: list[int | None] = []
    for number in range(rounds):
        other = number if node == rounds else (2 * number - node) % rounds
        other = rounds if other == node else other
        found.append(other if other < nodes else None)
    return found


def run(config: Config, ctx: Context) -> Iterator[Step]:
    nodes = ctx.nodes if config.between == "nodes" else ctx.world_size
    per_node = ctx.world_size // nodes
    node, seat = divmod(ctx.rank, per_node)
    positions = torch.arange(max(1, config.size_bytes // ITEM_BYTES), device=ctx.device)
    sent = pattern(ctx.rank, positions)
    received = torch.zeros_like(sent)
    ctx.note_inputs(buffer=sent)
    dist.all_reduce(received[:1])  # NCCL's first operation must include every rank

    def end(number: int) -> str:
        return f"node {number} device {seat}" if config.between == "nodes" else f"rank {number}"

    def swap(other: int | None) -> float:
        """Returns this end's half of the gigabytes that went each way."""
        if other is None:
            return 0
        peer = other * per_node + seat
        for request in dist.batch_isend_irecv(
            [dist.P2POp(dist.isend, sent, peer), dist.P2POp(dist.irecv, received, peer)]
        ):
            request.wait()
        return sent.nbytes / 2 / 1e9

    def swaps(other: int | None) -> Iterator[Step]:
        return (Step(items=swap(other)) for _ in itertools.count())

    def check() -> None:
        for other in others:
            received.zero_()
            swap(other)
            if other is not None and (
                wrong := int((received != pattern(other * per_node + seat, positions)).sum())
            ):
                raise WrongResultError(f"{wrong:,} of {len(received):,} values from {end(other)} were wrong")

    others = partners(node, nodes)
    for other in others:
        ends = () if other is None else tuple(map(end, sorted((node, other))))
        ctx.cases.append(Case(" with ".join(ends) or None, swaps(other), members=ends))
    ctx.check_at_end(check)
    links_at_once = nodes // 2 * per_node
    while True:
        yield Step(items=sum(map(swap, others)) / links_at_once)
