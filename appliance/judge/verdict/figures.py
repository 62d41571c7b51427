"""Each term of the order beside what was measured, for the buyer's certificate."""

from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any

from appliance.groups import group_by
from appliance.judge.model import STATUSES, Check, OrderedFigure, Status, Value
from appliance.judge.rules.engine import RULES
from appliance.judge.rules.judged import JudgedFleet
from appliance.judge.spec.model import BY_ROW, as_written

RULE_OF_KEY = {key: rule.name for rule in RULES.values() for key in rule.spec_keys}


def ordered_figures(fleet: JudgedFleet, checks: Sequence[Check]) -> list[OrderedFigure]:
    """A figure for each key of the spec that some rule has checked. `checks` are those of all the nodes."""
    by_rule = group_by(checks, lambda one: one.name)
    found = []
    for path, ordered in _leaves(as_written(fleet.spec)):
        term = ".".join(path)
        name = path[0] if path[0] in BY_ROW else RULE_OF_KEY.get(term, term)
        own = [one for one in by_rule[name] if path[0] not in BY_ROW or one.row == path[1]]
        if own := [one for one in own if path[0] != "series" or one.limit in (ordered, None)]:
            found.append(_figure(term, len(ordered) if isinstance(ordered, list) else ordered, own, fleet))
    return found


def _leaves(terms: dict[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in terms.items():
        yield from _leaves(value, (*path, key)) if isinstance(value, dict) else [((*path, key), value)]


def _figure(term: str, ordered: Any, checks: Sequence[Check], fleet: JudgedFleet) -> OrderedFigure:
    """A waived check counts as failed here."""
    is_rate = RULES[checks[0].name].limits_rate
    statuses: list[Status] = [
        "FAIL" if one.waiver else "PASS" if one.status == "NOTE" else one.status for one in checks
    ]
    values: list[Value] = [
        one.measured for one in checks if one.status != "NOTE" or one.waiver or not is_rate
    ]
    unit = None
    if term.startswith("minimum."):  # a check names only a node's slowest GPU
        points = [one for node in fleet.nodes.values() for one in node.points if one.row == checks[0].row]
        unit = next((one.unit for one in points), None)
        values = [one.perf for one in points] if points and not any(one.on_host for one in points) else values
    elif is_rate:  # its limit is a share, and its checks have rates
        values = []
    numbers = sorted(value for value in values if isinstance(value, float))
    return OrderedFigure(
        term=term,
        ordered=("on" if ordered else "off") if isinstance(ordered, bool) else ordered,
        status=min(statuses, key=STATUSES.index),
        unit=unit,
        lowest=numbers[0] if numbers else None,
        median=median(numbers) if numbers else None,
        highest=numbers[-1] if numbers else None,
        found=sorted({value for value in values if isinstance(value, str)}),
    )
