"""Which rows the words of `compare --select` stand for."""

from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase

from appliance.errors import UsageError, nearest
from appliance.results.model import Result

RowTags = dict[str, set[str]]  # by row


def tags_of(*results: Result) -> RowTags:
    tags: RowTags = defaultdict(set)
    for row in (row for result in results for row in result.rows):
        tags[row.name].update(row.tags)
    return tags


def refuse_unmatched(select: Sequence[str], runs: Sequence[RowTags]) -> None:
    for word in select:
        if not any(_matching(word, tags) for tags in runs):
            known = {label for tags in runs for name, own in tags.items() for label in (name, *own)}
            raise UsageError(f"No row or tag of these runs matches {word!r}.{nearest(word, sorted(known))}")


def selected(select: Sequence[str], tags: RowTags) -> set[str]:
    """The names of the chosen rows. With no `select`, that is all."""
    return {name for word in select for name in _matching(word, tags)} if select else set(tags)


def _matching(word: str, tags: RowTags) -> set[str]:
    """The names of the rows that a name, a glob or a tag stands for. A name wins over a tag."""
    if word in tags:
        return {word}
    return {name for name, own in tags.items() if fnmatchcase(name, word) or word in own}
