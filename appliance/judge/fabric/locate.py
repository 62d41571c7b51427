"""Finds the fewest parts that explain a network's slow links.

Each link is expected to be as fast as its like. The part whose links are all slow, and that has the most
such links, is named first. Its links are then expected to be as slow as it is, so that the next part has to
explain something new.
"""

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from appliance.judge.fabric.groups import slow_groups, suggested_leaves, suspects_as_one
from appliance.judge.fabric.model import Diagnosis, Ends, Flags, Floats, Ints, Links, PartKind, SlowPart, Tier
from appliance.judge.fabric.tiers import hops_between
from appliance.results.links import ALIKE, sound_speeds
from appliance.results.statistics import MAD_TO_DEVIATION

SLOW_SHARE = 0.9  # of the like links' speed. NVIDIA's ClusterKit uses 93%.
MUCH_SLOWER = 0.75  # of that speed. A link below it is slow however noisy the network is.
DEVIATIONS, MIN_FOR_SCATTER = 3.5, 6  # a slow link is this far out, once there are so many sound ones to tell
NEARLY_ALL = 0.9  # of a part's links
UNEVEN, MIN_UNEVEN = 0.25, 2  # the share and the number of links, slow between sound ends, that are many
SCATTERED = 0.02  # of the other links. If more of them are slow, a group explains too little.
MIN_NEIGHBOURS = 4
JOINED = ("port", "node", "neighbours")  # the kinds of part that make neighbours
# Where many links are slow for no reason, a part is named only if chance is this unlikely to have done it.
CHANCE = 0.01
MIN_FOR_CHANCE = 20  # links, to tell how many are slow for no reason


@dataclass
class Family:
    """All the parts of one kind, such as every leaf's uplinks."""

    kind: PartKind
    part: Ints  # for each end; -1 if it is behind none
    links: Links
    through: Flags  # the links that go through the parts of their ends
    level: int = 0
    one_rail: bool = False

    @cached_property
    def _index(self) -> tuple[Ints, Ints]:
        """A part and one of its links in each place, sorted by part."""
        first, second = self.part[self.links.first], self.part[self.links.second]
        sides = np.flatnonzero(self.through), np.flatnonzero(self.through & (first != second))
        parts = np.concatenate([first[sides[0]], second[sides[1]]])
        order = np.argsort(parts, kind="stable")
        order = order[parts[order] >= 0]
        return parts[order], np.concatenate(sides)[order]

    def links_of(self, part: int) -> Ints:
        parts, links = self._index
        return links[np.searchsorted(parts, part) : np.searchsorted(parts, part, "right")]

    def counts(self, chosen: Flags) -> Iterator[tuple[int, int]]:
        """Each part that has any of the chosen links, and how many."""
        parts, links = self._index
        return zip(
            *(one.tolist() for one in np.unique(parts[chosen[links]], return_counts=True)), strict=True
        )


def diagnose(ends: Ends, links: Links, slow_share: float = SLOW_SHARE) -> Diagnosis:
    """Links are held to the faster of their like. If that leaves many slow for no reason, to the median."""
    found = _diagnose(ends, links, slow_share, usual_speed)
    if (wider := 1 - DEVIATIONS * _scatter(found, links)) < slow_share:
        slow_share = max(wider, min(slow_share, MUCH_SLOWER))
        found = _diagnose(ends, links, slow_share, usual_speed)
    between_sound_ends = links.within(found.cleared)
    if between_sound_ends[found.strays].sum() < max(MIN_UNEVEN, UNEVEN * between_sound_ends.sum()):
        return found
    return against_the_median(ends, links, slow_share)


def _scatter(found: Diagnosis, links: Links) -> float:
    """The deviation of the links that no fault seems to touch, as a share of their usual speed."""
    sound = links.within(found.cleared) & (links.speed >= MUCH_SLOWER * found.usual) & ~found.explained
    shares = links.speed[sound] / found.usual[sound]
    if len(shares) < MIN_FOR_SCATTER:
        return 0.0
    return MAD_TO_DEVIATION * float(np.median(np.abs(shares - np.median(shares))))


def against_the_median(ends: Ends, links: Links, slow_share: float) -> Diagnosis:
    return _diagnose(ends, links, slow_share, lambda speeds: float(np.median(speeds)))


def _diagnose(ends: Ends, links: Links, slow_share: float, typical: Callable[[Floats], float]) -> Diagnosis:
    tiers, hops = ends.tiers, hops_between(ends.tiers, links.first, links.second)
    usual = _usual(ends, links, hops, typical)
    if not tiers and (leaves := suggested_leaves(ends, links, links.speed < slow_share * usual)):
        tiers, hops = [leaves], hops_between([leaves], links.first, links.second)
        usual = _usual(ends, links, hops, typical)
        # Random pairs load the uplinks unevenly, so the fastest links between leaves are only the lucky ones.
        if len(working := links.speed[(hops > 0) & (links.speed > 0)]):
            usual[hops > 0] = np.minimum(usual[hops > 0], np.median(working))
    for grouping in (slow_groups, suspects_as_one, None):
        search = _Search(ends, links, hops, usual, slow_share)
        families = _families(ends, links, tiers, hops, search.slow)
        search.name_parts([one for one in families if grouping is slow_groups or one.kind != "group"])
        if grouping:  # also with a layout, which may lack a level, such as the racks under a rail's leaf
            search.name_parts([_groups(links, grouping(ends, links, search.slow & ~search.explained))])
        found = search.beyond_chance()
        # Where uplinks are oversubscribed and loaded unevenly, nodes fall into groups by chance.
        grouped = {int(node) for one in found if one.kind == "group" for node in ends.node[one.ends]}
        rest = search.slow[~search.explained]
        explains = rest.sum() <= SCATTERED * len(rest) and 2 * len(grouped) <= len(set(ends.node))
        if explains and (grouped or not rest.any()):
            break
    crowded = [one for one in found if _is_crowded(one, tiers)]
    parts = _with_neighbours_joined([one for one in found if not _is_crowded(one, tiers)], ends)
    strays = np.flatnonzero(search.slow & ~search.explained)
    return Diagnosis(parts, strays, hops, usual, search.cleared, crowded, tiers, search.explained)


def usual_speed(speeds: Floats) -> float:
    sound = sound_speeds(speeds)
    return float(np.median(sound)) if len(sound) else 0.0


def _usual(ends: Ends, links: Links, hops: Ints, typical: Callable[[Floats], float]) -> Floats:
    kind = np.minimum(ends.kind[links.first], ends.kind[links.second])
    like = kind * (len(ends.tiers) + 2) + hops
    usual = np.zeros(len(like))
    for one in np.unique(like):
        usual[like == one] = typical(links.speed[like == one])
    return np.where(usual > 0, usual, usual_speed(links.speed))  # where all of a kind failed


def _families(ends: Ends, links: Links, tiers: Sequence[Tier], hops: Ints, slow: Flags) -> Iterator[Family]:
    """Smaller parts come first."""
    every, rails = np.ones(len(hops), bool), ends.rail.max() + 1
    yield Family("port", ends.port, links, every)
    yield Family("node", ends.node, links, every)
    for level, tier in enumerate(tiers):
        if len(tier.switches) > 1:
            yield Family("uplinks", tier.group, links, hops > level, level)
            yield Family("uplinks", tier.group * rails + ends.rail, links, hops > level, level, one_rail=True)
            yield Family("switch", tier.group, links, hops >= level, level)
    if tiers:  # Slurm's layout has one leaf where each rail may have its own
        yield Family("neighbours", tiers[0].group * rails + ends.rail, links, every)
    else:
        yield _groups(links, slow_groups(ends, links, slow))
    yield Family("rail", ends.rail, links, every)


def _groups(links: Links, group: Ints) -> Family:
    return Family("group", group, links, group[links.first] != group[links.second])


class _Search:
    def __init__(self, ends: Ends, links: Links, hops: Ints, usual: Floats, slow_share: float) -> None:
        self._ends, self._links, self._hops, self._usual, self._share = ends, links, hops, usual, slow_share
        self._expected = usual.copy()
        self._named: list[tuple[SlowPart, Ints]] = []  # with their links
        self.slow: Flags = links.speed < slow_share * usual
        self.explained = np.zeros(len(hops), bool)
        # A link that its uplinks hold down says nothing of its ends.
        best = links.highest_at_ends(usual, len(ends.node))
        self.cleared = np.zeros(len(ends.node), bool)
        for side in (links.first, links.second):
            self.cleared[side[~self.slow & (usual >= ALIKE * best[side])]] = True

    def name_parts(self, families: Sequence[Family]) -> None:
        queue = [
            (-count, order, part)
            for order, family in enumerate(families)
            for part, count in family.counts(self.slow)
        ]
        heapq.heapify(queue)
        while queue:
            count, order, part = heapq.heappop(queue)
            own = families[order].links_of(part)
            still_slow = int((self._links.speed[own] < self._share * self._expected[own]).sum())
            if 0 < still_slow < -count:
                heapq.heappush(queue, (-still_slow, order, part))
            elif still_slow and (found := self._examine(families[order], part, own)):
                self._named.append((found, own))
                self._expect_slow(own)

    def _examine(self, family: Family, part: int, own: Ints) -> SlowPart | None:
        """The part, if it is slow in every class of link that is fast enough to show it."""
        links = self._links
        if (
            family.kind in ("port", "node")
            and links.speed[own].max() >= (1 + self._share) / 2 * self._expected[own].max()
        ):
            return None  # one fast link clears a port or a node, whatever was expected of its others
        own = own[self._expected[own] >= ALIKE * self._expected[own].max()]
        if family.kind == "uplinks":  # in rounds for which few nodes had a partner, uplinks were not full
            counts = np.bincount(self._hops[own], links.times[own])
            own = own[2 * counts[self._hops[own]] >= counts.max()]
        for hops in np.unique(self._hops[own]):
            alike = own[self._hops[own] == hops]
            shares = links.speed[alike] / self._expected[alike]
            doubtful = shares < (1 + self._share) / 2
            is_of_a_pod = family.kind == "uplinks" and family.level > 0
            if is_of_a_pod and self._by_far_leaf(family, part, alike, doubtful).mean() < NEARLY_ALL:
                return None
            # A link is fast in a round when few others share the cables.
            if family.kind in ("uplinks", "group"):
                doubtful = self._by_end(family, part, alike, doubtful)
            if doubtful.mean() < NEARLY_ALL:
                return None
        if np.median(links.speed[own] / self._expected[own]) >= self._share:
            return None
        behind = np.flatnonzero(family.part == part)
        if not self._points_at(family.kind, behind, own):
            return None
        speed, usual = (float(np.median(values[own])) for values in (links.speed, self._usual))
        return SlowPart(
            family.kind, behind, speed, usual, int(links.times[own].sum()), family.level, family.one_rail
        )

    def _by_end(self, family: Family, part: int, own: Ints, doubtful: Flags) -> Flags:
        """For each end behind the part, whether at least half its links are doubtful."""
        first, second = self._links.first[own], self._links.second[own]
        return _half_or_more(np.where(family.part[first] == part, first, second), doubtful)

    def _by_far_leaf(self, family: Family, part: int, own: Ints, doubtful: Flags) -> Flags:
        """The same for each leaf at the other end. A pod's uplinks slow its links with every leaf."""
        first, second = self._links.first[own], self._links.second[own]
        far = np.where(family.part[first] == part, second, first)
        return _half_or_more(self._ends.tiers[0].group[far], doubtful)

    def _points_at(self, kind: PartKind, behind: Ints, own: Ints) -> bool:
        """Whether the links implicate this part, and not just as well their other ends."""
        touched = np.union1d(self._links.first[own], self._links.second[own])
        near, far = np.intersect1d(touched, behind), np.setdiff1d(touched, behind)
        if kind in ("port", "node"):
            return len(set(self._ends.node[far])) > 1 or bool(self.cleared[far].all())
        return len(own) > 1 and len(set(self._ends.node[near])) > 1

    def _expect_slow(self, own: Ints) -> None:
        for hops in np.unique(self._hops[own]):
            alike = own[self._hops[own] == hops]
            self._expected[alike] = np.minimum(self._expected[alike], np.median(self._links.speed[alike]))
        self.explained[own] = True

    def beyond_chance(self) -> list[SlowPart]:
        """The parts that stand. On a congested network, some port has only slow links by bad luck."""
        rest = ~self.explained
        others, slow = np.bincount(self._hops, rest), np.bincount(self._hops, rest & self.slow)
        chance = np.where(others >= MIN_FOR_CHANCE, slow / np.maximum(others, 1), 0)
        self.explained[:] = False
        kept = []
        for part, own in self._named:
            # Any set of nodes could have made a group, so there are far more of those to choose from.
            choices = len(set(self._ends.node[part.ends])) if part.kind == "group" else 1
            odds = np.log(chance[self._hops[own[self.slow[own]]]] + 1e-300).sum()
            if odds + choices * np.log(len(self._ends.node)) < np.log(CHANCE):
                self.explained[own] = True
                kept.append(part)
        return kept


def _half_or_more(keys: Ints, flags: Flags) -> Flags:
    """For each key, whether at least half its flags are set."""
    place = np.unique(keys, return_inverse=True)[1]
    return np.asarray(2 * np.bincount(place, flags) >= np.bincount(place))


def _is_crowded(part: SlowPart, tiers: Sequence[Tier]) -> bool:
    """Whether these uplinks carried as much in all as any others did, only for more nodes."""
    if part.kind != "uplinks" or not any(tiers[part.level].switches):
        return False
    group = tiers[part.level].group
    sizes = np.bincount(group)
    own = group[part.ends[0]]
    return bool(part.speed * sizes[own] >= SLOW_SHARE * part.usual * np.delete(sizes, own).max())


def _with_neighbours_joined(parts: Sequence[SlowPart], ends: Ends) -> list[SlowPart]:
    """One part for the equally slow ports of nodes in a row, which probably share a switch."""

    def rails(part: SlowPart) -> list[int]:
        return sorted(set(ends.rail[part.ends].tolist()))

    def follows(last: SlowPart, part: SlowPart) -> bool:
        is_next = ends.node[part.ends[0]] == ends.node[last.ends[-1]] + 1
        low, high = sorted((last.speed, part.speed))
        return bool(is_next and rails(last) == rails(part) and low >= ALIKE * high)

    rows: list[list[SlowPart]] = []
    for part in sorted(
        (one for one in parts if one.kind in JOINED), key=lambda one: (rails(one), one.ends[0])
    ):
        if rows and follows(rows[-1][-1], part):
            rows[-1].append(part)
        else:
            rows.append([part])
    found = [one for one in parts if one.kind not in JOINED]
    for row in rows:
        behind = np.concatenate([one.ends for one in row])
        if len(set(ends.node[behind])) < MIN_NEIGHBOURS:
            found += row
        else:
            speed = float(np.median([one.speed for one in row]))
            found.append(replace(row[0], kind="neighbours", ends=behind, speed=speed))
    return found
