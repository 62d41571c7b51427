"""The tables of what happened over time, and of what was agreed: repairs, waivers and the order's figures."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from appliance.groups import unique
from appliance.judge.model import Fault, ListedWaiver, OrderedFigure, Value, amount
from appliance.report.document import Block, Depth, Detail, Prose, Section
from appliance.report.findings import component, status_cell, waiver_subject, waiver_terms
from appliance.report.table import Cell, Table, TableLine, Tone
from appliance.report.text import joined, span
from appliance.words import counted

MAX_BRIEF, MAX_FULL = 20, 1000  # lines of the history; the open faults come first
STATE_TONES: dict[str, Tone] = {"open": "bad", "waived": "warn", "closed": "good"}
CLOSERS = {
    "run": "a later run passed",
    "retest": "its retest passed",
    "replaced": "replaced",
    "removed": "removed",
}
STAYS_OPEN = {
    "permanent": "no run can close it",
    "event": "no clean run since",
    "state": "no run has passed it since",
}


def repairs_section(faults: Sequence[Fault], title: str = "Repairs", *, name_nodes: bool) -> Section:
    ordered = [one for state in STATE_TONES for one in reversed(faults) if one.state == state]
    counts = Counter(one.state for one in ordered)
    states = ", ".join(f"{count} {state}" for state, count in counts.items())

    def table(limit: int, *left_out: str) -> list[Block]:
        lines = [_repair_line(one, name_nodes=name_nodes) for one in ordered[:limit]]
        rest = Prose(f"--format json has {len(ordered) - limit} more." if ordered[limit:] else "", "dim")
        return [Table.of(lines).without(*left_out), rest]

    head = Prose(f"{counted(len(faults), 'earlier finding')}: {states}.")
    blocks: list[Block] = [head, Detail(Depth.FULL, lambda: table(MAX_FULL), table(MAX_BRIEF, "finding"))]
    return Section(title, blocks if faults else [], "repairs")


def _repair_line(one: Fault, *, name_nodes: bool) -> TableLine:
    lead, *others = unique(check.name for check in one.checks)
    fate = STAYS_OPEN[one.kind] if one.state == "open" else f"waiver {one.checks[0].waiver}"
    return {
        "state": Cell(one.state, tone=STATE_TONES[one.state]),
        "node": one.node if name_nodes else None,
        "component": component(one),
        "check": lead + f" and {len(others)} more" * bool(others),
        "seen": span(_day(one.first_seen), _day(one.last_seen)),
        "serial": one.serial,
        "new serial": one.new_serial,
        "outcome": f"{CLOSERS[one.closed_by]}, {_day(one.closed)}" if one.closed_by else fate,
        "finding": one.cause,
    }


def _day(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d}" if time else "no date"


def waivers_section(waivers: Sequence[ListedWaiver]) -> Section:
    words = {"applied": "applied", "expired": "EXPIRED", "unused": "matches nothing"}
    lines: list[TableLine] = [
        {
            "waiver": str(number),
            "state": Cell(words[one.state], tone="" if one.state == "applied" else "warn"),
            "check": ", ".join(one.check),
            "for": waiver_subject(one),
            "terms": waiver_terms(one) or None,
            "reason": one.reason,
        }
        for number, one in enumerate(waivers, 1)
    ]
    return Section("Waivers", [Table.of(lines)], "waivers")


def figures_section(figures: Sequence[OrderedFigure]) -> Section:
    lines: list[TableLine] = [
        {
            "term": one.term + f" ({one.unit})" * bool(one.unit),
            "ordered": _value(one.ordered),
            "lowest": _value(one.lowest),
            "median": _value(one.median),
            "highest": _value(one.highest),
            "result": status_cell(one.status),
            "found": joined(*one.found) or None,
        }
        for one in figures
    ]
    has_memory = any(one.term.endswith("memory_gib") for one in figures)
    remark = Prose(
        "Memory meets the size that it is sold as, though a little less is usable." * has_memory, "dim"
    )
    return Section("Ordered and measured", [Table.of(lines, sortable=False), remark], "figures")


def _value(value: Value) -> Cell | None:
    return None if value is None else Cell(value if isinstance(value, str) else amount(value), is_figure=True)
