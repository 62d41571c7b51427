"""Runs, comparisons and rankings as JSON documents."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from appliance.judge.comparison import Comparison, exit_code
from appliance.judge.faults import faults
from appliance.judge.rank import Cost, NoCost, Offer, RankedWork, Ranking
from appliance.judge.ratio import ASSUMED_LAUNCH_PCT, DEFAULT_MARGIN_PCT
from appliance.judge.serving import TIGHT
from appliance.report.findings import fault_lines
from appliance.report.pages.ranking import headlines, offer_notes, ranking_notes
from appliance.report.summary import hardware, price_per_point
from appliance.results.model import Result


def run_json(result: Result, price: float | None = None) -> dict[str, Any]:
    priced = {"price": price, "price_per_point": price_per_point(result, price)} if price else {}
    return with_faults(result, result.model_dump(mode="json") | priced)


def with_faults(result: Result, document: dict[str, Any]) -> dict[str, Any]:
    """A JSON document of the run, with `faults` as its first key if it has any."""
    found = [finding.model_dump(mode="json") for finding in faults(result)]
    return {"faults": found} | document if found else document


def comparisons_json(comparisons: Sequence[Comparison]) -> dict[str, Any]:
    """One shape for any number of runs: each row names its run."""
    dumps = [comparison.model_dump(mode="json", exclude={"base", "margin_pct"}) for comparison in comparisons]
    rows = [{"run": dump["run"], **row} for dump in dumps for row in dump.pop("rows")]
    return {
        "base": comparisons[0].base,
        "margin_pct": comparisons[0].margin_pct,
        "assumed_launch_pct": ASSUMED_LAUNCH_PCT,
        "exit_code": exit_code(comparisons),
        "runs": dumps,
        "rows": rows,
    }


def ranking_json(ranking: Ranking) -> dict[str, Any]:
    found = [
        {"run": offer.result.name, **fault.model_dump(mode="json")}
        for offer in ranking.offers
        for fault in offer.faults
    ]
    training, serving = ranking.main("pretraining"), ranking.main("serving")
    return {
        "faults": found,
        "trial": ranking.trial,
        "training_row": training and training.shared.work.name,
        "serving_family": serving and serving.shared.work.name,
        "serving_rows": serving.shared.names if serving else [],
        "left_out": [asdict(one) for one in ranking.left_out],
        "limits": {"serving": asdict(ranking.limits), "tight_serving": asdict(TIGHT)},
        "margin_pct": DEFAULT_MARGIN_PCT,
        "assumed_launch_pct": ASSUMED_LAUNCH_PCT,
        "currency": ranking.currency,
        "works": [_work_json(ranking, work) for work in ranking.works],
        "offers": [offer_json(ranking, offer) for offer in ranking.offers],
        "notes": ranking_notes(ranking),
    }


def _work_json(ranking: Ranking, work: RankedWork) -> dict[str, Any]:
    return {
        **work.shared.work._asdict(),
        "rows": work.shared.names,
        "headlines": list(headlines(ranking, work)),
        "costs": [{"run": run, **saving_fields(cost)} for run, cost in work.costs.items()],
        "tight_costs": [{"run": run, **saving_fields(cost)} for run, cost in work.tight_costs.items()],
    }


def saving_fields(cost: Cost | NoCost) -> dict[str, Any]:
    return _cost_fields(cost) | {"saving_pct": cost.saving_pct if isinstance(cost, Cost) else None}


def offer_json(ranking: Ranking, offer: Offer) -> dict[str, Any]:
    result = offer.result
    main = {
        "training": ranking.main_cost(offer, "pretraining"),
        "serving": ranking.main_cost(offer, "serving"),
        "tight_serving": ranking.main_cost(offer, "serving", tight=True),
    }
    costs = {
        f"{what}_{key}": value for what, cost in main.items() for key, value in _cost_fields(cost).items()
    }
    return {
        "run": result.name,
        "faults": fault_lines(offer.faults),
        "price": offer.price,
        "hardware": hardware(result),
        "nodes": result.settings.nodes,
        **costs,
        "score": result.score,
        "score_partial": result.coverage.partial,
        "suite": result.settings.suite,
        "suite_changed": bool(result.settings.suite_changes),
        "notes": list(offer_notes(ranking, offer)),
    }


def _cost_fields(cost: Cost | NoCost) -> dict[str, Any]:
    known = cost if isinstance(cost, Cost) else None
    return {
        "cost_per_million_tokens": known and known.per_million_tokens,
        "cost_ci95": known and known.ci95,
        "place": known and known.place,
        "tied_with": known.tied_with if known else [],
        "row": known and known.row,
        "tokens_per_s": known and known.tokens_per_s,
        "gpus": known and known.gpus,
        "joules_per_token": known and known.joules_per_token,
        "reason": None if known else cost,
    }
