"""What the speeds alone say of a layout that is not known."""

import numpy as np

from appliance.judge.fabric.model import Ends, Flags, Ints, Links, Tier
from appliance.judge.fabric.tiers import components

OFTEN = 0.25


def suspects(ends: Ends, links: Links, slow: Flags) -> Flags:
    """The ends that are often slow with sound partners. A shared uplink is fast when few use it at once."""
    count = len(ends.node)
    near, far = np.concatenate([links.first, links.second]), np.concatenate([links.second, links.first])
    is_slow = np.concatenate([slow, slow])
    slow_share = np.bincount(near, is_slow, count) / np.maximum(np.bincount(near, minlength=count), 1)
    never_fast = slow_share == 1

    def often_slow(sound: Flags) -> Flags:
        slow_count, every = (np.bincount(near, chosen & sound[far], count) for chosen in (is_slow, True))
        return np.asarray(never_fast | ((slow_count >= 2) & (slow_count >= OFTEN * every)))

    return often_slow(~often_slow(~never_fast & (slow_share <= np.median(slow_share))))


def slow_groups(ends: Ends, links: Links, slow: Flags) -> Ints:
    """For each end, the number of its group of suspects that are fast with each other, or -1."""
    inner = links.within(suspects(ends, links, slow)) & ~slow
    label = _joined_nodes(ends, links, inner)
    # A group has the rails on which it showed, and all its nodes' ends on those.
    key = label * (ends.rail.max() + 1) + ends.rail
    return _without_bystanders(np.where(np.isin(key, key[links.first[inner]]), label, -1), ends, links, slow)


def suspects_as_one(ends: Ends, links: Links, slow: Flags) -> Ints:
    """0 for each suspect, and otherwise -1, for where too few suspects have met to tell their groups."""
    return _without_bystanders(np.where(suspects(ends, links, slow), 0, -1), ends, links, slow)


def _without_bystanders(group: Ints, ends: Ends, links: Links, slow: Flags) -> Ints:
    """The groups, without the nodes that are only slow with other suspects."""
    near, far = np.concatenate([links.first, links.second]), np.concatenate([links.second, links.first])
    outward = (group[near] >= 0) & (group[far] < 0)
    nodes, count = ends.node[near[outward]], ends.node.max() + 1
    slow_counts = np.bincount(nodes, np.concatenate([slow, slow])[outward], count)
    return np.where((slow_counts >= OFTEN * np.bincount(nodes, minlength=count))[ends.node], group, -1)


def suggested_leaves(ends: Ends, links: Links, slow: Flags) -> Tier | None:
    """Leaves, if the fast links make several islands and none has most nodes. Oversubscription does that."""
    label = _joined_nodes(ends, links, ~slow)
    sizes = np.sort(np.bincount(label[np.unique(ends.node, return_index=True)[1]]))[::-1]
    if len(sizes) < 2 or sizes[1] < 2 or (sizes[0] >= 2 * sizes[1] and 2 * sizes[0] >= sizes.sum()):
        return None
    if not slow[label[links.first] != label[links.second]].any():  # such as racks that were never paired
        return None
    return Tier(label, [[] for _ in sizes])


def _joined_nodes(ends: Ends, links: Links, chosen: Flags) -> Ints:
    """For each end, a number that its node shares with the nodes that the chosen links join it to."""
    first, second = ends.node[links.first[chosen]], ends.node[links.second[chosen]]
    return np.unique(components(ends.node.max() + 1, first, second)[ends.node], return_inverse=True)[1]
