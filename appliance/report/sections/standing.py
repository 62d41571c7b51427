"""The charts that set a run beside a healthy card, and beside published rates."""

from collections.abc import Sequence

from appliance.judge.overview import Overview
from appliance.judge.published import CardRatio, PublishedCard, published_cards
from appliance.judge.shares import Share, Yardstick
from appliance.report.document import Block, Depth, Detail, Fold, Prose, Section
from appliance.report.findings import STATUS_TONES
from appliance.report.table import Cell, Table, TableLine, bar, figure
from appliance.report.text import joined, number, relative
from appliance.results.nodes import node_runs
from appliance.words import counted, listed

LONGEST_SHARE = 1.2  # the length of a full bar
OF_WHAT: dict[Yardstick, str] = {
    "healthy": "",
    "sibling": "estimated from a similar card",
    "vendor-minimum": "of its maker's minimum",
    "peak": "of the top speed",
    "link-share": "of its share of the links' top speed",
}
STATES = {"FAIL": "too slow", "NOTE": "low", "INCONCLUSIVE": "unclear"}
NO_HEALTHY_RATE = "A grey bar has no healthy card's figure to go by."


def standing_sections(overview: Overview) -> list[Section]:
    return [_shares_section(overview), _published_section(overview)]


def _shares_section(overview: Overview) -> Section:
    found, lines = overview.shares, []
    for place, one in enumerate(found):
        is_first = not place or found[place - 1].topic != one.topic
        lines.append(
            {
                "part": Cell(one.topic.capitalize() * is_first, tone="bold"),
                "test": Cell(one.row.name),
                "share of a healthy card's speed": _share_bar(one, overview),
                "measured": Cell(number(one.perf), aside=one.row.unit, is_figure=True),
                "100%": figure(one.known),
            }
        )
    remarks = [
        "Each bar is the slowest GPU's." * (len(overview.result.settings.devices) > 1),
        NO_HEALTHY_RATE * any(not one.is_of_a_healthy_rate for one in found),
    ]
    blocks: list[Block] = [Table.of(lines, sortable=False), Prose(" ".join(filter(None, remarks)), "dim")]
    return Section("Against a healthy card", blocks if found else [], "shares")


def _share_bar(one: Share, overview: Overview) -> Cell:
    state, several = STATES.get(one.status), len(overview.result.settings.devices) > 1
    where = joined(
        node_runs(overview.result)[1:] and f"node {one.rank}", several and one.gpu and one.gpu.label
    )
    tone = STATUS_TONES[one.status] or "warn" if state else "" if one.is_of_a_healthy_rate else "dim"
    remark = joined(OF_WHAT[one.yardstick], state, state and where)
    return bar(f"{one.share:.0%}", one.share, LONGEST_SHARE, tone, remark and f"({remark})", mark=1)


def _published_section(overview: Overview) -> Section:
    if not (ratios := overview.card_ratios):
        return Section("", [])
    remark = f"The speed of one GPU in training {counted(ratios[0].rows, 'model')}, as a geometric mean."
    blocks: list[Block] = [
        _cards_chart(ratios),
        Detail(
            Depth.FULL,
            lambda: [Prose(f"{remark} {published_caveat([one.card for one in ratios])}", "dim")],
            [Prose(f"{remark} The others are milabench's figures for similar work.", "dim")],
        ),
        Detail(Depth.EXHAUSTIVE, lambda: [Fold("Model by model", [_published_rows(overview)])]),
    ]
    return Section("Among published results", blocks, "published")


def published_caveat(cards: Sequence[PublishedCard]) -> str:
    """Whose the figures are, and how they differ from ours."""
    dates = listed([f"{card.measured} for the {card.name}" for card in cards])
    return (
        f"The published figures are milabench's (mila-iqia/milabench, MIT), from {dates}. They are for the "
        "same models, at the same batch size or between the two nearest. They come from other hosts, an "
        "older PyTorch and other training code: bench's own has faster optimizers and lighter image files. "
        "So they are context, and never count against a machine."
    )


def _cards_chart(ratios: Sequence[CardRatio]) -> Table:
    longest = max(1, *(1 / one.ratio for one in ratios))
    bars = [(1.0, Cell("This GPU", tone="bold"), bar("", 1, longest, tone="bold"))]
    for one in ratios:
        speed, name = 1 / one.ratio, Cell(one.card.name, aside="(the same kind)" * one.is_same_card)
        bars.append((speed, name, bar(relative(speed), speed, longest, tone="dim")))
    bars.sort(key=lambda line: -line[0])
    return Table(["card", "speed against this GPU"], [cells for _, *cells in bars], sortable=False)


def _published_rows(overview: Overview) -> Table:
    lines: list[TableLine] = [
        {
            "test": one.row.name,
            "batch": figure(one.row.batch_size, "{}"),
            "this GPU": figure(one.perf),
            **{card.name: figure(one.rates.get(key)) for key, card in published_cards().items()},
            "unit": one.row.unit,
        }
        for one in overview.published
    ]
    return Table.of(lines)
