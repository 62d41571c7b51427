"""Offers ranked by what a million tokens cost to train and to serve."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from appliance.errors import UsageError
from appliance.hardware.model import Machine
from appliance.judge.comparability import device_count
from appliance.judge.compare import DEFAULT_MARGIN_PCT
from appliance.judge.faults import faults
from appliance.judge.model import Finding
from appliance.judge.ratio import Noise, interval, verdict
from appliance.judge.serving import LOOSE, SERVING, TIGHT, LatencyLimits, family_of, meets, total_rate
from appliance.judge.shared_rows import SharedRows, measured_rows, on_every_node, shared_rows
from appliance.results.model import Result
from appliance.results.nodes import node_runs

PRETRAINING = "pretraining"  # the tag
# In order of preference. Where every offer is a cluster, the job over its nodes also prices its network.
WHOLE_MODELS = ("pretrain-8b-multinode", "pretrain-8b")
SLICES = ("pretrain-8b-slice", "pretrain-8b-slice-fp8", "pretrain-moe-slice")
SERVING_FAMILIES = ("serve-8b", "serve-8b-fp8", "serve-8b-long", "serve-moe", "serve-70b")
HOUR_S = 3600
EXACT = Noise(variance=0, launches=1)  # a price does not scatter

NoCost = Literal["no-rows", "other-nodes-unknown", "no-shared-row", "limits-not-met"]


@dataclass(frozen=True)
class Cost:
    row: str
    per_million_tokens: float
    tokens_per_s: float  # of all the GPUs that ran the row, on all nodes
    gpus: int
    joules_per_token: float | None
    noise: Noise
    findings: list[str]  # the row's codes
    place: int = 1  # one more than the number of offers that are clearly cheaper
    tied_with: list[str] = field(default_factory=list)

    @property
    def ci95(self) -> tuple[float, float]:
        return interval(self.per_million_tokens, self.noise, EXACT)


@dataclass(frozen=True)
class Offer:
    result: Result
    price: float  # for an hour of all the run's nodes
    training: Cost | NoCost
    serving: Cost | NoCost
    tight_serving: Cost | NoCost
    unshared_serving: Cost | None  # a cheaper row of the family, which not every offer ran alike
    faults: list[Finding]


@dataclass(frozen=True)
class Ranking:
    offers: list[Offer]  # the cheapest to train first
    training: SharedRows
    serving: SharedRows
    trial: bool


def rank(results: Sequence[Result], prices: Sequence[float]) -> Ranking:
    """Each run has a name of its own, and a price above 0."""
    tiny = [result.name for result in results if result.settings.size == "tiny"]
    if full := tiny and [result.name for result in results if result.name not in tiny]:
        raise UsageError(f"{tiny[0]} is tiny and {full[0]} is full size. Rank runs of one size.")
    training = shared_rows(results, PRETRAINING, lambda row: row.name, WHOLE_MODELS + SLICES)
    serving = shared_rows(results, SERVING, family_of, SERVING_FAMILIES)
    priced = list(zip(results, prices, strict=True))

    def column(tag: str, shared: SharedRows, limits: LatencyLimits | None) -> list[Cost | NoCost]:
        return _placed(results, [_cheapest(*offer, tag, shared.names, limits) for offer in priced])

    columns = (
        column(PRETRAINING, training, None),
        column(SERVING, serving, LOOSE),
        column(SERVING, serving, TIGHT),
    )
    offers = [
        Offer(result, price, trained, loose, tight, _unshared(result, price, serving, loose), faults(result))
        for result, price, trained, loose, tight in zip(results, prices, *columns, strict=True)
    ]
    offers.sort(key=lambda offer: (_amount(offer.training), _amount(offer.serving)))
    return Ranking(offers, training, serving, trial=bool(tiny))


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


def _cheapest(
    result: Result, price: float, tag: str, names: Sequence[str], limits: LatencyLimits | None
) -> Cost | NoCost:
    own = {row.name for row in measured_rows(result, tag)}
    if not own:
        lacks_nodes = (result.settings.nodes or 1) > len(node_runs(result))
        return "other-nodes-unknown" if lacks_nodes else "no-rows"
    if not (shared := [name for name in names if name in own]):
        return "no-shared-row"
    costs = [
        _cost(result, price, name)
        for name in shared
        if not limits or all(meets(row, limits) for row in on_every_node(result, name))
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
        gpus=sum(device_count(row, result) or 0 for row in rows),
        joules_per_token=sum(watts) / sum(rates) if len(watts) == len(rows) else None,
        # The nodes' errors are not taken to cancel, so the widest counts.
        noise=max(map(Noise.of, rows), key=lambda noise: interval(1, noise, EXACT)[1]),
        findings=list(dict.fromkeys(finding.code for row in rows for finding in row.findings)),
    )


def _unshared(result: Result, price: float, serving: SharedRows, shared: Cost | NoCost) -> Cost | None:
    names = [row.name for row in measured_rows(result, SERVING) if family_of(row) == serving.group]
    own = _cheapest(result, price, SERVING, names, LOOSE)
    return own if isinstance(own, Cost) and _amount(own) < _amount(shared) else None


def _placed(results: Sequence[Result], costs: Sequence[Cost | NoCost]) -> list[Cost | NoCost]:
    known = {result.name: cost for result, cost in zip(results, costs, strict=True) if isinstance(cost, Cost)}

    def placed(run: str) -> Cost:
        cost, rivals = known[run], {name: other for name, other in known.items() if name != run}
        tied = [name for name, other in rivals.items() if _tie(cost, other)]
        cheaper = [
            name for name, other in rivals.items() if name not in tied and _amount(other) < _amount(cost)
        ]
        return replace(cost, place=1 + len(cheaper), tied_with=tied)

    return [
        placed(result.name) if result.name in known else cost
        for result, cost in zip(results, costs, strict=True)
    ]


def _tie(one: Cost, other: Cost) -> bool:
    """By the rule of `compare`. The dearer is always set against the cheaper, so both get one answer."""
    low, high = sorted(map(_amount, (one, other)))
    return verdict(interval(high / low, one.noise, other.noise), DEFAULT_MARGIN_PCT) != "faster"
