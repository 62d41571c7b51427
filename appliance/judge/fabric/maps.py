"""A measured network as grids, in which a slow part is a cell, a line or a block."""

from statistics import median

import numpy as np

from appliance.groups import gathered
from appliance.judge.fabric.measured import MeasuredFabric
from appliance.judge.model import LinkMap
from appliance.words import some

MAX_GROUPS = 32  # of switches, along one side


def maps_of(fabric: MeasuredFabric) -> list[LinkMap]:
    tiers = (one for one in enumerate(fabric.arrays.tiers) if 1 < len(one[1].switches) <= MAX_GROUPS)
    level = next((level for level, _ in tiers), None)
    return [_nodes_by_rails(fabric), *([] if level is None else [_switches_by_switches(fabric, level)])]


def _nodes_by_rails(fabric: MeasuredFabric) -> LinkMap:
    """Each GPU's best link against its like, at the number of hops where that is worst."""
    links, found = fabric.links, fabric.by_bandwidth
    best = np.full((len(fabric.ends), found.hops.max() + 1), np.nan)
    for side in (links.first, links.second):
        np.fmax.at(best, (side, found.hops), links.speed / found.usual)
    shares = [None if np.isnan(share) else round(share, 3) for share in np.fmin.reduce(best, axis=1).tolist()]
    widest = max(fabric.ends_of.values(), key=len)
    return LinkMap(
        row=fabric.row.name,
        of="nodes",
        lines=[fabric.hosts[rank] for rank in fabric.ends_of],
        columns=[str(fabric.ends[end].device) for end in widest],
        shares=[
            [shares[end] for end in own] + [None] * (len(widest) - len(own))
            for own in fabric.ends_of.values()
        ],
    )


def _switches_by_switches(fabric: MeasuredFabric, level: int) -> LinkMap:
    """The median link between each two groups of switches, against the fastest kind of link."""
    tier, links = fabric.arrays.tiers[level], fabric.links
    pairs = map(frozenset, zip(tier.group[links.first], tier.group[links.second], strict=True))
    speeds = gathered(zip(pairs, links.speed / fabric.sound_speed, strict=True))
    groups, names = range(len(tier.switches)), [some(own) for own in tier.switches]
    cells = [[speeds.get(frozenset((one, other))) for other in groups] for one in groups]
    shares = [[round(median(own), 3) if own else None for own in line] for line in cells]
    return LinkMap(row=fabric.row.name, of="switches", lines=names, columns=names, shares=shares)
