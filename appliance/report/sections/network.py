"""The heat maps of the links between a fleet's nodes."""

from collections import defaultdict
from collections.abc import Sequence

from appliance.judge.fabric.locate import SLOW_SHARE
from appliance.judge.model import LinkMap
from appliance.report.document import Charts, Prose, Section
from appliance.report.plot import CHARACTER, WIDTH, Chart, svg_chart, svg_text

LINES = 32  # of nodes in one map
MAX_MAPS = 8  # of one row's nodes
LINE_HEIGHT, TOP, MAX_NAME = 26, 36, 20
# The classes of the style sheet, each with the share at which it starts.
HEAT = {
    "h0": (SLOW_SHARE, "90% or more"),
    "h1": (0.75, "75 to 90%"),
    "h2": (0.5, "50 to 75%"),
    "h3": (0, "less"),
}
UNMEASURED = "h4"
LEGEND = (
    "A cell of a node is one GPU's best link, as a share of like links. A cell between two switches is "
    "their median link, as a share of those under one leaf. A slow port shows as a cell, and a slow switch "
    "as a line or a block."
)


def network_section(maps: Sequence[LinkMap]) -> Section:
    charts, left_out = [], 0
    for one in maps:
        starts = list(range(0, len(one.lines), LINES))
        if len(starts) > MAX_MAPS:
            worst = {start: _lowest(one.shares[start : start + LINES]) for start in starts}
            slow = sorted((start for start in starts if worst[start] < SLOW_SHARE), key=worst.__getitem__)
            starts = sorted(slow[:MAX_MAPS]) or starts[:1]
            left_out += len(one.lines) - sum(len(one.lines[start : start + LINES]) for start in starts)
        charts += [_chart(one, slice(start, start + LINES)) for start in starts]
    remark = f"The slowest nodes are shown. --format json has {left_out:,} more." * bool(left_out)
    blocks = (Prose(LEGEND, "dim"), Charts(charts, one_legend=True), Prose(remark, "dim"))
    return Section("Links between nodes", blocks if charts else (), "network")


def _lowest(shares: Sequence[Sequence[float | None]]) -> float:
    return min(share or 0 for line in shares for share in line)


def _chart(grid: LinkMap, chosen: slice) -> Chart:
    of_nodes = grid.of == "nodes"
    names = [name if of_nodes else f"{name} ({place})" for place, name in enumerate(grid.lines, 1)][chosen]
    short = [name if len(name) <= MAX_NAME else f"…{name[1 - MAX_NAME :]}" for name in names]
    left = CHARACTER * max(map(len, short)) + 12
    width = (WIDTH - left) // len(grid.columns)
    heads = [f"GPU {name}" if width > 80 else name for name in grid.columns]
    heads = heads if of_nodes else [str(place) for place in range(1, len(heads) + 1)]
    step = -(-CHARACTER * len(heads[-1]) // width)
    parts = [
        svg_text(left + width * place + width // 2, TOP - 10, heads[place])
        for place in range(0, len(heads), step)
    ]
    cells, figures = defaultdict(list), []
    for line, shares in enumerate(grid.shares[chosen]):
        y = TOP + LINE_HEIGHT * line
        parts.append(svg_text(left - 10, y + 20, short[line], "end"))
        for column, share in enumerate(shares):
            heat = (
                UNMEASURED
                if share is None
                else next(key for key, (least, _) in HEAT.items() if share >= least)
            )
            x = left + width * column
            cells[heat].append(f"M{x} {y}h{width - 2}v{LINE_HEIGHT - 2}h{2 - width}z")
            if share is not None and share < SLOW_SHARE and width > 3 * CHARACTER:
                figures.append(svg_text(x + width // 2, y + 20, f"{share:.0%}", "figure"))
    paths = [f'<path class="cells {heat}" d="{"".join(own)}"/>' for heat, own in cells.items()]
    title = f"{grid.row}: {'nodes against rails' if of_nodes else 'switches against switches'}"
    legend = [*((words, key) for key, (_, words) in HEAT.items()), ("not measured", UNMEASURED)]
    return Chart(title, svg_chart(title, [*paths, *parts, *figures], TOP + LINE_HEIGHT * len(names)), legend)
