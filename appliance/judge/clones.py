"""Tells a card that was moved to another host from a UUID or a serial that was cloned."""

from collections import Counter
from collections.abc import Hashable, Sequence
from datetime import date
from itertools import pairwise
from typing import NamedTuple

from appliance.groups import gathered

AT_ONCE_S = 600  # nobody changes a machine's cards between two runs that start this close
Marks = tuple[Hashable, ...]  # a card's UUID and serial, as far as it has them


class HostRun(NamedTuple):
    hostname: str
    started_s: float
    night: date
    cards: frozenset[Marks]


CardInRun = tuple[HostRun, Marks]


def cloned_marks(runs: Sequence[HostRun]) -> set[Hashable]:
    """The marks that are in two hosts on their only night, or on two nights, with no sign of a move.

    The runs are in order of time.
    """
    inventories = {(one.hostname, one.cards) for one in runs}
    in_host = {(mark, host) for host, cards in inventories for card in cards for mark in card}
    host_counts = Counter(mark for mark, _ in in_host)
    travelled = {
        cards: [(mark, card) for card in cards for mark in card if host_counts[mark] > 1]
        for _, cards in inventories
    }
    sightings = gathered((mark, (one, card)) for one in runs for mark, card in travelled[one.cards])
    taken_out, put_in = _changes_of_cards(runs) if sightings else (set(), set())
    cloned = set()
    for mark, seen in sightings.items():
        doubled = {
            later.night
            for (earlier, card), (later, _) in pairwise(seen)
            if earlier.night == later.night and earlier.hostname != later.hostname
            if not _was_moved(card, earlier, later, (earlier, card) in taken_out or (later, card) in put_in)
        }
        if len(doubled) >= min(2, len({one.night for one, _ in seen})):
            cloned.add(mark)
    return cloned


def _changes_of_cards(runs: Sequence[HostRun]) -> tuple[set[CardInRun], set[CardInRun]]:
    """The cards that were taken out after a run, and those that were put in before one."""
    taken_out, put_in = set(), set()
    for of_host in gathered((one.hostname, one) for one in runs).values():
        for before, after in pairwise(of_host):
            if len(before.cards) == len(after.cards):
                taken_out |= {(before, card) for card in before.cards - after.cards}
                put_in |= {(after, card) for card in after.cards - before.cards}
    return taken_out, put_in


def _was_moved(card: Marks, earlier: HostRun, later: HostRun, was_exchanged: bool) -> bool:
    """Clones have the same cards, and keep them."""
    if later.started_s - earlier.started_s < AT_ONCE_S or card not in later.cards:
        return False
    have_most_in_common = 2 * len(earlier.cards & later.cards) > min(len(earlier.cards), len(later.cards))
    return was_exchanged or not have_most_in_common
