"""A measured network as arrays, and what is found in it."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.intp]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
# What can make links slow. Where two explain as many links, the earlier is named.
PartKind = Literal[
    "port",
    "node",  # all its ports
    "uplinks",  # the cables from a group of switches to the level above
    "switch",
    "group",  # nodes that are fast with each other and slow with the rest, where no layout says why
    "neighbours",  # ports of nodes in a row that are all as slow
    "rail",  # the port of one GPU's number on every node
]


class Tier(NamedTuple):
    """One level of a layout. The first is that of the leaves."""

    group: Ints  # for each end, the group of switches that it is under
    switches: list[list[str]]  # for each group, its switches at this level


@dataclass(frozen=True)
class Ends:
    """Where links end: one entry for each GPU."""

    node: Ints
    rail: Ints  # the GPU's place in its node
    port: Ints  # equal for GPUs that share an adapter
    kind: Ints  # a link is only compared with those whose lower kind is the same
    tiers: list[Tier] = field(default_factory=list)  # empty if the layout is unknown


@dataclass(frozen=True)
class Links:
    """Each pair of ends once. `of` makes it."""

    first: Ints
    second: Ints
    speed: Floats  # the best of its measurements; 0 if they all failed
    times: Ints  # how often it was measured

    @classmethod
    def of(cls, measured: list[tuple[int, int, float]]) -> "Links":
        """A hash collision slows a link in one round and not in the next, so its best speed counts."""
        table = np.array(measured, float).reshape(-1, 3)
        low, high = np.sort(table[:, :2].astype(np.intp), axis=1).T
        _, first, place, times = np.unique(
            low << 32 | high, return_index=True, return_inverse=True, return_counts=True
        )
        speed = np.zeros(len(first))
        np.maximum.at(speed, place, table[:, 2])
        return cls(low[first], high[first], speed, times)

    def highest_at_ends(self, values: Floats, count: int) -> Floats:
        """For each of `count` ends, the highest of its links' values. -1 if it has no link."""
        found = np.full(count, -1.0)
        for side in (self.first, self.second):
            np.maximum.at(found, side, values)
        return found

    def within(self, chosen: Flags) -> Flags:
        """For each link, whether both its ends are among the chosen."""
        return chosen[self.first] & chosen[self.second]


@dataclass(frozen=True)
class SlowPart:
    kind: PartKind
    ends: Ints  # those that are behind it
    speed: float  # the median of its links
    usual: float  # of their like
    measurements: int
    level: int = 0  # of its switches, in the tiers
    one_rail: bool = False  # of a group's uplinks, only those of one rail are slow
    of_latency: bool = False  # it is slow to answer, and its speeds are 1 over the µs


@dataclass(frozen=True)
class Diagnosis:
    parts: list[SlowPart]
    strays: Ints  # the slow links that go through none of those parts
    hops: Ints  # for each link, the lowest level at which its ends are under the same switches
    usual: Floats  # for each link, the speed of its like
    cleared: Flags  # for each end, whether it had a link as fast as its like
    crowded: list[SlowPart]  # uplinks that are slow only as they serve more nodes than others do
    tiers: list[Tier]  # the layout's, or those that the speeds suggest
    explained: Flags  # for each link, whether it goes through a slow part
