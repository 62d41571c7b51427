"""Sorts items into groups. Groups and their members keep the order in which they came."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

Key = TypeVar("Key")
Item = TypeVar("Item")


def gathered(pairs: Iterable[tuple[Key, Item]]) -> defaultdict[Key, list[Item]]:
    """The items of each key, from pairs of a key and an item. Any other key has an empty list."""
    groups = defaultdict(list)
    for key, item in pairs:
        groups[key].append(item)
    return groups


def group_by(items: Iterable[Item], key: Callable[[Item], Key]) -> defaultdict[Key, list[Item]]:
    return gathered((key(item), item) for item in items)


def unique(items: Iterable[Item]) -> list[Item]:
    """The items without their repeats."""
    return list(dict.fromkeys(items))
