"""The checks that decided nothing: notes, what passed, and what was not checked."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from appliance.groups import unique
from appliance.judge.model import DECIDING, Check, Verdict
from appliance.report.document import Block, Depth, Detail, Fold, Notice, Prose, Section
from appliance.report.findings import status_cell
from appliance.report.table import Table, TableLine
from appliance.report.text import joined

MAX_NOTES = 12  # kinds in brief, so that a healthy node takes 25 lines at most
MAX_NAMED_NODES = 16  # in the title of a kind
MAX_MESSAGES = 500  # of one kind
NodeCheck = tuple[str | None, Check]  # in a fleet, with the name of its node


def check_sections(verdict: Verdict, *, verbose: bool) -> Iterator[Section]:
    many = len(verdict.nodes) > 1
    checks: list[NodeCheck] = [(None, one) for one in verdict.checks if one.node is None or not many]
    checks += [(node.name, one) for node in verdict.nodes for one in node.checks] if many else []
    notes = list(_remarks(checks, "NOTE", len(verdict.nodes)))
    brief: list[Block] = [*notes] if verbose else [*notes[:MAX_NOTES]]
    if len(brief) < len(notes):
        brief.append(Prose(f"--verbose shows {len(notes) - MAX_NOTES} more kinds.", "dim"))
    legend = Prose("A NOTE fails no node." if notes else "", "dim")
    yield Section("Notes", [Detail(Depth.FULL, lambda: [legend, *notes], brief)], "notes")

    blocks: list[Block] = [_names("Passed", checks, "PASS"), _names("Not checked", checks, "NOT_CHECKED")]
    blocks.append(Detail(Depth.FULL, lambda: _remarks(checks, "NOT_CHECKED", len(verdict.nodes))))
    hint = [Prose("--verbose shows every check.", "dim")]
    depth = Depth.BRIEF if verbose else Depth.EXHAUSTIVE
    blocks.append(Detail(depth, lambda: [_every_check(checks)] if verbose or not many else [], hint))
    yield Section("Checks", blocks, "checks")


def _names(title: str, checks: Sequence[NodeCheck], status: str) -> Prose:
    """The names of the checks that have this status somewhere, and are FAIL or INCONCLUSIVE nowhere."""
    troubled = {one.name for _, one in checks if one.status in DECIDING}
    names = unique(one.name for _, one in checks if one.status == status and one.name not in troubled)
    return Prose(f"{title}: {', '.join(names)}" if names else "")


def _remarks(checks: Sequence[NodeCheck], status: str, node_count: int) -> Iterator[Notice]:
    """A notice for each kind of check with this status. Those that call for an action come first."""
    kinds: dict[tuple[bool, str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for node, one in checks:
        if one.status == status:
            kinds[not one.action, one.name, one.next_step or ""][one.message] += [node] if node else []
    for (_, name, next_step), messages in sorted(kinds.items(), key=lambda pair: pair[0][0]):
        nodes = unique(node for own in messages.values() for node in own)
        where = f" on {_named(nodes, node_count, MAX_NAMED_NODES)}" if node_count > 1 else ""
        first, *others = (
            f"{_named(own, node_count)}: {message}" if own and own != nodes else message
            for message, own in messages.items()
        )
        more = others[:MAX_MESSAGES]
        more += ["The rest are in --format json."] if others[MAX_MESSAGES:] else []
        more += [f"On {', '.join(nodes)}"] if MAX_NAMED_NODES < len(nodes) < node_count else []
        yield Notice("", f"{status.replace('_', ' ')} {name}{where}:", f"{first}. {next_step}", more=more)


def _named(nodes: Sequence[str], node_count: int, limit: int | None = None) -> str:
    if len(set(nodes)) == node_count:
        return f"all {node_count} nodes"
    rest = len(nodes[limit:]) if limit else 0
    return (", ".join(nodes[:limit]) or "the fleet") + (f" and {rest} more" if rest else "")


def _every_check(checks: Sequence[NodeCheck]) -> Fold:
    lines: list[TableLine] = [
        {
            "status": status_cell(one.status),
            "node": node,
            "check": one.name,
            "finding": joined(one.message, one.cause),
        }
        for node, one in checks
    ]
    return Fold("Every check", [Table.of(lines)])
