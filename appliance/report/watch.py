"""`bench watch` in words, for the terminal and the page."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console

from appliance.judge.model import GpuIdentity
from appliance.judge.watch.model import ClimbingCounter, FleetWatch, Regression, WatchedNode
from appliance.report.faults import Paragraph, paragraphs
from appliance.report.sheet import STYLES, Cell, Sheet, show_sheet, visible
from appliance.report.text import NONE, joined, number, say
from appliance.words import counted, some

TONES = {
    "FAIL": "bad",
    "SLOWER": "bad",
    "SILENT": "warn",
    "CLIMBING": "warn",
    "INCONCLUSIVE": "warn",
    "PASS": "good",
}
MAX_QUIET_NODES = 16  # in the terminal's table
MAX_UNREAD = 50


def needs_attention(node: WatchedNode) -> bool:
    return node.is_failing or node.silent or bool(node.counters)


def gravest_first(nodes: Iterable[WatchedNode]) -> list[WatchedNode]:
    return sorted(nodes, key=lambda node: (not node.is_failing, not needs_attention(node)))


def headline(state: FleetWatch) -> str:
    count, nodes = sum(map(needs_attention, state.nodes)), counted(len(state.nodes), "node")
    gaps = []
    if lost := len(state.lost_runs):
        gaps.append(f"{lost} {'file or folder was' if lost == 1 else 'files or folders were'} left out")
    if state.missing_nodes:
        gaps.append(f"the spec orders {counted(state.missing_nodes, 'more node')}")
    if count:
        return "; ".join([f"{count} of {nodes} {'needs' if count == 1 else 'need'} attention", *gaps])
    if gaps:
        return f"INCONCLUSIVE: {'; '.join(gaps)}"
    if not any(node.compared for node in state.nodes):
        return f"No fault on {nodes}, and no history to compare with yet"
    return f"No regression and no fault on {nodes}"


def extent(state: FleetWatch) -> str:
    nights = " to ".join(map(str, sorted({state.first_night, state.last_night})))
    return f"{counted(state.runs, 'run')} of {counted(len(state.nodes), 'node')}, {nights}."


def rates_cell(node: WatchedNode) -> Cell:
    if node.regressions:
        worst = min(node.regressions, key=lambda one: one.change_pct)
        return Cell(f"{-worst.change_pct:.0f}% slower", tone="bad")
    if not node.compared:
        return Cell("no history", tone="dim")
    return Cell(joined("steady", node.without_history and f"{node.without_history} new"))


def regression_paragraphs(host: str, regressions: Sequence[Regression]) -> Iterator[Paragraph]:
    """One for each night on which some began."""
    by_night = defaultdict(list)
    for one in regressions:
        by_night[one.since].append(one)
    for night, group in sorted(by_night.items()):
        group.sort(key=lambda one: one.change_pct)
        worst = group[0]
        losses = " to ".join(dict.fromkeys(f"{-one.change_pct:.0f}" for one in (group[-1], worst)))
        rows = some(list(dict.fromkeys(one.row for one in group)))
        who = joined(host, _named(one.gpu for one in group))
        rates = f"{number(worst.before)} → {number(worst.latest)} {worst.unit}".rstrip()
        lines = [f"Worst: {joined(worst.row, _named([worst.gpu]))}, {rates} ({worst.change_pct:+.1f}%)."]
        changes = [f"{c.what} {c.base} → {c.other}" for one in group for c in one.changes]
        changed = some(list(dict.fromkeys(changes)), "; ")
        lines.append(
            f"Changed that night: {changed}." if changed else "No software or card changed that night."
        )
        if any(one.against_replaced_card for one in group):
            lines.append("A new card is held to the rate of the card that it replaced.")
        if worst.gpu and (worst.gpu.uuid or worst.gpu.serial):
            lines.append(
                f"Card: {joined(worst.gpu.uuid, worst.gpu.serial and f'serial {worst.gpu.serial}')}."
            )
        lines.append(f"First slow run: {worst.since_run}")
        yield Paragraph("SLOWER", f"SLOWER {who}: by {losses}% since {night}, in {rows}", lines)


def _named(gpus: Iterable[GpuIdentity | None]) -> str:
    kinds = {gpu.index: gpu.kind for gpu in gpus if gpu}
    if not kinds:
        return ""
    first, last = min(kinds), max(kinds)
    if len(kinds) == last - first + 1 > 2:
        return f"{kinds[first]}s {first} to {last}"
    return f"{kinds[first]}{'s' if len(kinds) > 1 else ''} {', '.join(map(str, sorted(kinds)))}"


def _climb(one: ClimbingCounter) -> str:
    where = one.port or _named([one.gpu])
    return f"{where}: {one.counter} rose from {one.first:,} to {one.latest:,}, starting on {one.since}."


def node_paragraphs(node: WatchedNode) -> Iterator[Paragraph]:
    """What needs attention. An INCONCLUSIVE verdict does not."""
    yield from regression_paragraphs(node.host, node.regressions)
    yield from paragraphs([one for one in node.findings if one.status == "FAIL"], name_nodes=True)
    if node.silent:
        title = f"SILENT {node.host}: no run since {node.night}, while the other nodes go on"
        yield Paragraph("SILENT", title, ["If it was retired, move its runs out of the folder."])
    if node.counters:
        yield Paragraph("CLIMBING", f"CLIMBING {node.host}: error counters", list(map(_climb, node.counters)))


def footnotes(state: FleetWatch) -> Iterator[str]:
    if unsure := [node for node in state.nodes if node.verdict == "INCONCLUSIVE"]:
        yield (
            f"INCONCLUSIVE on {some([node.host for node in unsure])}. "
            f"On {unsure[0].host}: {unsure[0].findings[0].checks[0].message}. "
            f"`bench qualify {unsure[0].run}` says more."
        )
    for one in state.unread[:MAX_UNREAD]:
        yield f"Left out: {one.reason}"
    if len(state.unread) > MAX_UNREAD:
        yield f"{len(state.unread) - MAX_UNREAD} more runs were left out. --json lists them."


def show_paragraphs(out: Console, each: Iterable[Paragraph]) -> None:
    for paragraph in each:
        say(out)
        say(out, visible(paragraph.title), STYLES[TONES[paragraph.status]])
        for line in paragraph.lines:
            say(out, f"  {visible(line)}")


def show_watch(out: Console, state: FleetWatch) -> None:
    nodes = gravest_first(state.nodes)
    say(out, extent(state))
    lines = [
        {
            "node": node.host,
            "last night": Cell(
                joined(node.night, node.silent and "silent"), tone="warn" if node.silent else ""
            ),
            "verdict": Cell(node.verdict, tone=TONES[node.verdict]),
            "rates": rates_cell(node),
            "counters": Cell("climbing", tone="warn") if node.counters else NONE,
        }
        for node in nodes
    ]
    show_sheet(
        out, Sheet.of(lines).without_empty("counters"), MAX_QUIET_NODES + sum(map(needs_attention, nodes))
    )
    show_paragraphs(out, (paragraph for node in nodes for paragraph in node_paragraphs(node)))
    say(out)
    for note in footnotes(state):
        say(out, visible(note), "dim")
    say(out, f"{headline(state)}.", "bold")
