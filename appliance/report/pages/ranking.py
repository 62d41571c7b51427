"""The page of offers, ranked by what a million tokens cost for each piece of work."""

from collections.abc import Iterator

from appliance.judge.rank import Cost, Costs, NoCost, Offer, RankedWork, Ranking, gpus_present, known_costs
from appliance.judge.ratio import ASSUMED_LAUNCH_PCT, DEFAULT_MARGIN_PCT
from appliance.judge.serving import LOOSE, TIGHT, has_queue
from appliance.judge.shared_rows import Unshared
from appliance.report import summary
from appliance.report.document import Block, Bullets, Charts, Document, Notice, Prose, Section
from appliance.report.findings import fault_lines
from appliance.report.sections.serving import CAVEAT, limits_text, served_text
from appliance.report.table import Cell, Table, TableLine, figure
from appliance.report.text import NONE, number
from appliance.words import listed

TRIAL = "These runs are trials. Their tiny rows say nothing about what full-size work costs."
LEGEND = (
    "Costs are for a million tokens, in {currency}, with their 95% intervals. Serving counts output tokens. "
    "tokens/s is the whole offer's, saving is against the dearest offer, and J/token is the GPUs' energy "
    f"alone. Two offers tie unless the whole interval of their ratio is beyond {DEFAULT_MARGIN_PCT:g}%."
)
SLICE = "only some of its model's layers"
VERBS = {"serving": "serve", "fine-tuning": "fine-tune", "pretraining": "pretrain"}
REASONS: dict[NoCost, str] = {
    "no-rows": "it has no such row that passed on all its GPUs",
    "other-nodes-unknown": "only node 0's folder has the other nodes' rows",
    "no-shared-row": "no row did the same work on every offer",
    "limits-not-met": "no shared row meets the limits",
}
CAUSES = {
    "missing": "missing from",
    "skipped": "skipped by",
    "failed": "failed on",
    "not-on-every-node": "not passed on every node of",
    "unlike": "not alike on",
}


def ranking_page(ranking: Ranking) -> Document:
    answers = [Notice("", line) for work in ranking.works for line in headlines(ranking, work)]
    nothing = Notice("warn", "No offer has a cost", "They share no work that is counted in tokens.")
    return Document(
        "Offers by the cost of a million tokens",
        [
            *([Notice("warn", "TRIAL", TRIAL)] if ranking.trial else []),
            Section("", answers or [nothing], is_answer=True),
            _offers_table(ranking),
            Charts([_bars(ranking, work) for work in ranking.works if known_costs(work.costs)]),
            *(_work_section(ranking, work) for work in ranking.works),
            Prose(LEGEND.format(currency=ranking.currency or "the prices' currency"), "dim"),
            Section("Left out", [Bullets([_unshared_text(one) for one in ranking.left_out])]),
            Section("Notes", [Bullets(ranking_notes(ranking))]),
        ],
        faults=[line for one in ranking.offers for line in fault_lines(one.faults, one.result.name)],
    )


def _money(ranking: Ranking, amount: str) -> str:
    currency = ranking.currency or ""
    return f"{amount} {currency}" if currency[-1:].isalpha() else currency + amount


def _cost_text(ranking: Ranking, cost: Cost) -> str:
    return _money(ranking, number(cost.per_million_tokens))


def _subject(work: RankedWork) -> str:
    """The name of the work, and what it would mislead without."""
    what = work.shared.work
    name = served_text(work.rows[0]) if what.on_endpoint else what.name
    return f"{name} ({SLICE})" if what.is_slice else name


def _purpose(work: RankedWork) -> str:
    """The words that follow "cheapest to"."""
    what = work.shared.work
    return f"{VERBS[what.kind]}{'' if what.on_endpoint else ' with'} {_subject(work)}"


def _shows_tight(ranking: Ranking, work: RankedWork) -> bool:
    return bool(work.tight_costs) and ranking.limits == LOOSE


def headlines(ranking: Ranking, work: RankedWork) -> Iterator[str]:
    """Who is the cheapest. The tight limits get a line only if they change that."""

    def winners(costs: Costs) -> list[str]:
        return sorted(run for run, cost in known_costs(costs).items() if cost.place == 1)

    start = f"Cheapest to {_purpose(work)}"
    yield f"{start}: {_cheapest(ranking, work.costs)}"
    if _shows_tight(ranking, work) and winners(work.tight_costs) not in ([], winners(work.costs)):
        yield f"{start}, within the tight limits: {_cheapest(ranking, work.tight_costs)}"


def _cheapest(ranking: Ranking, costs: Costs) -> str:
    known, faulty = known_costs(costs), {one.result.name for one in ranking.offers if one.faults}
    first = [
        f"{run} at {_cost_text(ranking, cost)}{' (has a FAULT)' * (run in faulty)}"
        for run, cost in known.items()
        if cost.place == 1
    ]
    if not first:
        return "no offer meets the limits"
    if len(known) == 1:
        return f"{first[0]}, the only offer with a cost"
    text = f"a tie between {listed(first)}"
    if len(first) == 1:
        (_, best), (rival, second) = list(known.items())[:2]
        text = f"{first[0]}, {best.saving_against(second):.0f}% less than {rival}"
    without = [run for run in costs if run not in known]
    return text + f"; no cost for {' or '.join(without)}" * bool(without)


def _offers_table(ranking: Ranking) -> Table:
    lines: list[TableLine] = [
        {
            "offer": Cell(offer.result.name, tone="bad" if offer.faults else ""),
            "faults": Cell("FAULT", tone="bad") if offer.faults else "",
            "GPUs": summary.hardware(offer.result),
            "price/h": Cell(_money(ranking, _price_text(offer.price)), offer.price, is_figure=True),
            "Score": Cell(summary.score_text(offer.result), offer.result.score, is_figure=True),
        }
        for offer in ranking.offers
    ]
    return Table.of(lines)


def _price_text(price: float) -> str:
    return f"{price:.2f}" if round(price, 2) == price else f"{price:.10g}"


def _bars(ranking: Ranking, work: RankedWork) -> Table:
    known = known_costs(work.costs).items()
    bars = [(run, _cost_text(ranking, cost), cost.per_million_tokens) for run, cost in known]
    return Table.of_bars(("offer", work.shared.work.name), bars)


def _work_section(ranking: Ranking, work: RankedWork) -> Section:
    what, shows_tight = work.shared.work, _shows_tight(ranking, work)
    is_serving = what.kind == "serving"
    lines: list[TableLine] = []
    for run, cost in work.costs.items():
        known = cost if isinstance(cost, Cost) else None
        lines.append(
            {
                f"offers for {what.name}": run,
                "cost": _cost_cell(ranking, cost),
                "saving": figure(known.saving_pct or None if known else None, "{:.0f}%"),
                "tokens/s": figure(known.tokens_per_s if known else None),
                "J/token": figure(known.joules_per_token if known else None),
                "row": known.row if known and is_serving else None,
                "cost, tight": _cost_cell(ranking, work.tight_costs[run]) if shows_tight else None,
            }
        )
    blocks: list[Block] = [Table.of(lines, keep=["cost"])]
    if what.is_slice:
        blocks.append(Prose(f"It has {SLICE}, so the whole model costs more.", "dim"))
    if is_serving:
        usual, tight = (limits_text(limits, work.rows) for limits in (ranking.limits, TIGHT))
        remark = f"Each offer's best load within {usual}." + f" The tight limits are {tight}." * shows_tight
        blocks.append(Prose(remark, "dim"))
    return Section(f"{what.kind.capitalize()}: {_subject(work)}", blocks)


def _cost_cell(ranking: Ranking, cost: Cost | NoCost) -> Cell:
    if not isinstance(cost, Cost):
        return Cell(NONE)
    low, high = map(number, cost.ci95)
    text = f"{_cost_text(ranking, cost)} ({low} to {high}){' tie' if cost.tied_with else ''}"
    return Cell(text, cost.per_million_tokens, "good" if cost.place == 1 else "")


def _unshared_text(one: Unshared) -> str:
    difference = f": {one.difference}" if one.difference else ""
    return f"{one.row} is left out, {CAUSES[one.cause]} {' and '.join(one.runs)}{difference}."


def ranking_notes(ranking: Ranking) -> list[str]:
    lines = [line for offer in ranking.offers for line in offer_notes(ranking, offer)]
    lines += [line for work in ranking.works for line in _ties(work)]
    if any(cost.noise.launches == 1 for work in ranking.works for cost in known_costs(work.costs).values()):
        lines.append(
            f"One launch cannot show the variation between launches: {ASSUMED_LAUNCH_PCT:g}% is assumed. "
            "Run with --repeat 3 to measure it."
        )
    if len({summary.score_basis(offer.result) for offer in ranking.offers}) > 1:
        lines.append("The Scores rest on different rows, weights or tools, so they do not compare.")
    served = [row for work in ranking.works if work.tight_costs for row in work.rows]
    return lines if all(map(has_queue, served)) else [*lines, CAVEAT]


def _ties(work: RankedWork) -> Iterator[str]:
    """The ties that the headlines do not already state, each pair once."""
    costs = known_costs(work.costs)
    for run, cost in list(costs.items()):
        del costs[run]
        if later := [
            name for name in cost.tied_with if name in costs and max(cost.place, costs[name].place) > 1
        ]:
            yield f"To {_purpose(work)}, {run} ties with {' and '.join(later)}."


def offer_notes(ranking: Ranking, offer: Offer) -> Iterator[str]:
    result, name, costs = offer.result, offer.result.name, []
    for work in ranking.works:
        if isinstance(cost := work.costs[name], Cost):
            costs.append(cost)
        else:
            yield f"{name} has no cost to {_purpose(work)}: {REASONS[cost]}."
        if better := work.unshared_costs.get(name):
            amount = _cost_text(ranking, better)
            yield f"{name} serves for {amount} with {better.row}, which not every offer ran alike."
    present = gpus_present(result)
    for used in sorted({cost.gpus for cost in costs if cost.gpus and cost.gpus < present}):
        yield f"{name} ran on {used} of its {present} GPUs, and its whole price is charged to the {used}."
    if costs and (nodes := result.settings.nodes or 1) > 1:
        yield f"{name} has {nodes} nodes. Its price counts for all of them, and its Score is node 0's."
    for cost in costs:
        if cost.findings:
            yield f"{name} has warnings on {cost.row}: {', '.join(cost.findings)}."
    if result.status != "complete":
        yield f"{name} did not finish."
