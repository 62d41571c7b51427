"""Offers ranked by what a million tokens cost, for each piece of work that they share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Literal

from appliance.errors import UsageError, nearest
from appliance.groups import unique
from appliance.hardware.model import Machine
from appliance.judge.comparability import device_count
from appliance.judge.faults import faults
from appliance.judge.identity import HOUR_S
from appliance.judge.model import Finding
from appliance.judge.ratio import DEFAULT_MARGIN_PCT, Noise, interval, verdict
from appliance.judge.serving import LOOSE, TIGHT, LatencyLimits, meets, total_rate
from appliance.judge.shared_rows import (
    SharedRows,
    Unshared,
    WorkKind,
    measured_rows,
    on_every_node,
    shared_rows,
    work_of,
)
from appliance.results.model import Result, Row
from appliance.results.nodes import node_runs

EXACT = Noise(variance=0, launches=1)  # a price does not scatter

NoCost = Literal["no-rows", "other-nodes-unknown", "no-shared-row", "limits-not-met"]


@dataclass(frozen=True)
class Cost:
    row: str
    per_million_tokens: float
    tokens_per_s: float  # of all the GPUs that ran the row, on all nodes
    gpus: int | None
    joules_per_token: float | None
    noise: Noise
    findings: list[str]  # the row's codes
    place: int = 1  # one more than the number of offers that are clearly cheaper
    tied_with: list[str] = field(default_factory=list)
    saving_pct: float | None = None  # against the dearest offer

    @property
    def ci95(self) -> tuple[float, float]:
        return interval(self.per_million_tokens, self.noise, EXACT)

    def saving_against(self, other: "Cost") -> float:
        return 100 * (1 - self.per_million_tokens / other.per_million_tokens)


Costs = dict[str, Cost | NoCost]  # by offer, the cheapest first


def known_costs(costs: Costs) -> dict[str, Cost]:
    return {run: cost for run, cost in costs.items() if isinstance(cost, Cost)}


@dataclass(frozen=True)
class RankedWork:
    shared: SharedRows
    rows: list[Row]  # of all the offers
    costs: Costs
    tight_costs: Costs  # of serving within the tight limits; empty for other work
    unshared_costs: dict[str, Cost]  # of an offer's cheaper row, which not every offer ran alike


@dataclass(frozen=True)
class Offer:
    result: Result
    price: float  # for an hour of all the run's nodes
    faults: list[Finding]


@dataclass(frozen=True)
class Ranking:
    offers: list[Offer]  # in the order of the main pretraining costs, and then of the main serving costs
    works: list[RankedWork]
    left_out: list[Unshared]
    limits: LatencyLimits
    currency: str | None
    trial: bool

    def main(self, kind: WorkKind) -> RankedWork | None:
        """The first work of a kind that is shared by all the offers with any work of that kind."""
        having = {one.result.name for one in self.offers if _has_work(one.result, kind)}
        own = (one for one in self.works if one.shared.work.kind == kind)
        return next((one for one in own if set(one.shared.runs) == having), None)

    def main_cost(self, offer: Offer, kind: WorkKind, *, tight: bool = False) -> Cost | NoCost:
        if work := self.main(kind):
            return (work.tight_costs if tight else work.costs)[offer.result.name]
        return "no-shared-row" if _has_work(offer.result, kind) else _why_no_rows(offer.result)


def rank(
    results: Sequence[Result],
    prices: Sequence[float],
    select: Sequence[str] = (),
    limits: LatencyLimits = LOOSE,
    currency: str | None = None,
) -> Ranking:
    """Each run has a name of its own, and a price above 0. Work that only one of several has is left out."""
    tiny = [result.name for result in results if result.settings.size == "tiny"]
    if full := tiny and [result.name for result in results if result.name not in tiny]:
        raise UsageError(f"{tiny[0]} is tiny and {full[0]} is full size. Rank runs of one size.")
    offers = [Offer(result, price, faults(result)) for result, price in zip(results, prices, strict=True)]
    works, left_out, is_chosen = [], [], _chooser(results, select)
    for shared in shared_rows(results, is_chosen):
        left_out += shared.unshared
        rivals = sum(_has_work(result, shared.work.kind) for result in results)
        if len(shared.runs) < min(2, rivals):
            left_out += shared.absent
        elif shared.names:
            works.append(_ranked(offers, shared, limits, is_chosen))
    ranking = Ranking(offers, works, left_out, limits, currency, trial=bool(tiny))
    kinds: tuple[WorkKind, ...] = ("pretraining", "serving")
    in_order = sorted(offers, key=lambda one: [_amount(ranking.main_cost(one, kind)) for kind in kinds])
    return replace(ranking, offers=in_order)


def _chooser(results: Sequence[Result], select: Sequence[str]) -> Callable[[Row], bool]:
    """Tells the rows that the words of `--select` stand for. With no words, that is all."""

    def names(row: Row) -> list[str]:
        return [row.name, work.name, work.kind, *row.tags] if (work := work_of(row)) else []

    def matches(word: str, among: Sequence[str]) -> bool:
        return any(name == word or fnmatchcase(name, word) for name in among)

    known = sorted({name for result in results for row in result.rows for name in names(row)})
    for word in select:
        if not matches(word, known):
            raise UsageError(f"No work with a cost in these runs matches {word!r}.{nearest(word, known)}")
    return lambda row: not select or any(matches(word, names(row)) for word in select)


def _has_work(result: Result, kind: WorkKind) -> bool:
    return any(
        (work := work_of(row)) and work.kind == kind and on_every_node(result, row.name)
        for row in result.rows
    )


def _why_no_rows(result: Result) -> NoCost:
    return "other-nodes-unknown" if (result.settings.nodes or 1) > len(node_runs(result)) else "no-rows"


def _ranked(
    offers: Sequence[Offer], shared: SharedRows, limits: LatencyLimits, is_chosen: Callable[[Row], bool]
) -> RankedWork:
    measured = {one.result.name: measured_rows(one.result, shared.work) for one in offers}
    rows = [row for own in measured.values() for row in own]

    def costs(
        within: LatencyLimits | None, counts: Callable[[Row], bool] = lambda row: row.name in shared.names
    ) -> Costs:
        names = {run: [row.name for row in own if counts(row)] for run, own in measured.items()}
        return _placed({one.result.name: _cheapest(one, names[one.result.name], within) for one in offers})

    if shared.work.kind != "serving":
        return RankedWork(shared, rows, costs(None), {}, {})
    usual, own_best = costs(limits), known_costs(costs(limits, is_chosen))
    unshared = {run: cost for run, cost in own_best.items() if _amount(cost) < _amount(usual[run])}
    return RankedWork(shared, rows, usual, costs(TIGHT), unshared)


def gpus_present(result: Result) -> int:
    """The number of GPUs on all nodes, whether or not they ran."""
    return sum(_gpus_in(node.machine) for node in node_runs(result))


def _gpus_in(machine: Machine) -> int:
    """`machine.gpus` has only those that the run was given. The bus also has the rest of their kind."""
    kinds = {gpu.pci_id for gpu in machine.gpus}
    on_bus = sum(gpu.pci_id in kinds for gpu in machine.bus_gpus or ())
    return max(on_bus, len(machine.gpus) + len(machine.left_out_gpus))


def _amount(cost: Cost | NoCost) -> float:
    return cost.per_million_tokens if isinstance(cost, Cost) else math.inf


def _cheapest(offer: Offer, names: Sequence[str], limits: LatencyLimits | None) -> Cost | NoCost:
    if not names:
        return _why_no_rows(offer.result)
    costs = [
        _cost(offer.result, offer.price, name)
        for name in names
        if not limits or all(meets(row, limits) for row in on_every_node(offer.result, name))
    ]
    return min(costs, key=_amount) if costs else "limits-not-met"


def _cost(result: Result, price: float, name: str) -> Cost:
    rows = on_every_node(result, name)
    rates = [total_rate(row, result) or 0 for row in rows]
    watts = [
        row.energy_per_item_j * rate for row, rate in zip(rows, rates, strict=True) if row.energy_per_item_j
    ]
    return Cost(
        row=name,
        per_million_tokens=1e6 * price / (HOUR_S * sum(rates)),
        tokens_per_s=sum(rates),
        gpus=sum(device_count(row, result) or 0 for row in rows) or None,
        joules_per_token=sum(watts) / sum(rates) if len(watts) == len(rows) else None,
        # The nodes' errors are not taken to cancel, so the widest counts.
        noise=max(map(Noise.of, rows), key=lambda noise: interval(1, noise, EXACT)[1]),
        findings=unique(finding.code for row in rows for finding in row.findings),
    )


def _placed(costs: Costs) -> Costs:
    known = known_costs(costs)

    def placed(run: str) -> Cost:
        cost, rivals = known[run], {name: other for name, other in known.items() if name != run}
        tied = [name for name, other in rivals.items() if _tie(cost, other)]
        cheaper = [
            name for name, other in rivals.items() if name not in tied and _amount(other) < _amount(cost)
        ]
        saving_pct = cost.saving_against(max(known.values(), key=_amount)) if rivals else None
        return replace(cost, place=1 + len(cheaper), tied_with=tied, saving_pct=saving_pct)

    in_order = sorted(costs, key=lambda run: _amount(costs[run]))
    return {run: placed(run) if run in known else costs[run] for run in in_order}


def _tie(one: Cost, other: Cost) -> bool:
    """By the rule of `compare`. The dearer is always set against the cheaper, so both get one answer."""
    low, high = sorted(map(_amount, (one, other)))
    return verdict(interval(high / low, one.noise, other.noise), DEFAULT_MARGIN_PCT) != "faster"
