"""Sorts a layout's switches into levels, and the ends of links into the groups under them."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from appliance.groups import gathered
from appliance.judge.fabric.model import Ints, Tier
from appliance.words import natural_order


def components(count: int, first: Iterable[int] | Ints, second: Iterable[int] | Ints) -> Ints:
    """For each of `count` items, a number that it shares with the items that these edges join it to."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    rows, columns = np.fromiter(first, np.intp), np.fromiter(second, np.intp)
    graph = coo_array((np.ones(len(rows), bool), (rows, columns)), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1], np.intp)


def tiers_of(leaves: Sequence[Collection[str]], cables: Sequence[tuple[str, str]]) -> list[Tier]:
    """The levels at which groups merge, given each end's leaf. An end's several leaves count as one."""
    depth = _depths({name for own in leaves for name in own}, cables)
    number = {name: place for place, name in enumerate(sorted(depth, key=natural_order))}
    own_leaf = np.array([number[min(own)] for own in leaves], np.intp)
    shared = {(min(own), name) for own in leaves for name in own}
    tiers: list[Tier] = []
    for level in range(max(depth.values()) + 2):
        joined = [
            pair for pair in cables if level and max(depth.get(name, level + 1) for name in pair) <= level
        ]
        edges = [(number[one], number[other]) for one, other in (*shared, *joined)]
        label = components(len(number), *zip(*edges, strict=True))
        labels, group = np.unique(label[own_leaf], return_inverse=True)
        if tiers and len(labels) == len(tiers[-1].switches):
            continue
        names = gathered((label[place], name) for name, place in number.items() if depth[name] == level)
        tiers.append(Tier(group, [names[one] for one in labels]))
    return tiers


def _depths(leaves: set[str], cables: Sequence[tuple[str, str]]) -> dict[str, int]:
    """Each switch's distance from the nearest leaf. One that no leaf reaches is left out."""
    neighbours = gathered([*cables, *((other, one) for one, other in cables)])
    depth: dict[str, int] = {}
    front, level = leaves, 0
    while front:
        depth |= dict.fromkeys(front, level)
        front = {other for name in front for other in neighbours[name] if other not in depth}
        level += 1
    return depth


def hops_between(tiers: Sequence[Tier], first: Ints, second: Ints) -> Ints:
    """For each pair of ends, the number of levels at which they are in different groups."""
    return sum((tier.group[first] != tier.group[second] for tier in tiers), np.zeros(len(first), np.intp))
