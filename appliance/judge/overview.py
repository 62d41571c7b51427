"""What the top of a run's page rests on: its faults, and how its rates stand to those of other machines."""

from collections.abc import Sequence
from dataclasses import dataclass

from appliance.groups import unique
from appliance.judge import standard
from appliance.judge.evidence import NodeEvidence, stated_nodes
from appliance.judge.faults import faults
from appliance.judge.model import Check, Finding
from appliance.judge.published import CardRatio, PublishedRow, card_ratios, published_rows
from appliance.judge.rules.engine import RULES, node_checks
from appliance.judge.rules.floors import known_rate
from appliance.judge.rules.rates import above_peak
from appliance.judge.rules.run import rows_ran, trial
from appliance.judge.shares import Share, shares_of, worst_shares
from appliance.judge.spec.model import Spec
from appliance.judge.topics import topic_of
from appliance.results.model import Result


@dataclass(frozen=True)
class Overview:
    result: Result
    faults: list[Finding]
    open_checks: list[Check]  # those that are INCONCLUSIVE, and the NOTEs that call for work
    shares: list[Share]
    unjudged: list[str]  # the hardware rows that were shortened or changed, and so were held to no floor
    skipped: list[str]  # the hardware rows that did not run, though the hardware could have run them
    unmatched_gpus: int  # those for which no healthy rate is known, beside others that have one
    published: list[PublishedRow]  # of the node that wrote the result
    card_ratios: list[CardRatio]
    measured_the_cards: bool  # a built-in row of compute or memory ran, whether or not it has a floor

    @property
    def own_card(self) -> CardRatio | None:
        """The run against the published rates of its own kind of card."""
        return next((one for one in self.card_ratios if one.is_same_card), None)


def overview_of(result: Result) -> Overview:
    nodes = stated_nodes(result)
    published = list(published_rows(nodes[0]))
    measured = any(
        topic_of(row) in ("compute", "memory") and not standard.obstacle(nodes[0], row, accept_trial=False)
        for row in result.rows
        if standard.measures_hardware(row)
    )
    found = faults(result)
    shares = [one for node in nodes for one in shares_of(node)]
    gpus = {(one.rank, one.gpu.index) for one in shares if one.gpu and one.is_of_a_healthy_rate}
    return Overview(
        result,
        faults=found,
        open_checks=[] if found else _open_checks(nodes),
        shares=worst_shares(shares),
        unjudged=_unjudged(nodes),
        skipped=_skipped(nodes[0]),
        unmatched_gpus=sum(len(node.devices) for node in nodes) - len(gpus) if gpus else 0,
        published=published,
        card_ratios=card_ratios(published, nodes[0].devices),
        measured_the_cards=measured,
    )


def _skipped(node: NodeEvidence) -> list[str]:
    skipped = (row for row in node.stored_rows if row.status == "skipped" and standard.measures_hardware(row))
    return [row.name for row in skipped if not standard.is_beyond(node, row.name)]


def _open_checks(nodes: Sequence[NodeEvidence]) -> list[Check]:
    """What `qualify` leaves open, beyond the shares. Not to run its whole suite raises no doubt."""
    spec, rules = Spec(), RULES.keys() - {rows_ran.name, trial.name, known_rate.name, above_peak.name}
    monitored = [node for node in nodes if node.health and not node.on_cpu and _used_its_gpus(node)]
    checks = (one for node in monitored for one in node_checks(node, spec, only=rules))
    return [one for one in checks if one.status == "INCONCLUSIVE" or one.action not in (None, "rerun")]


def _used_its_gpus(node: NodeEvidence) -> bool:
    return any(row.perf and not (row.on_storage or row.on_endpoint) for row in node.attempts())


def _unjudged(nodes: Sequence[NodeEvidence]) -> list[str]:
    return unique(
        row.name
        for node in nodes
        for row in node.stored_rows
        if row.status == "ok" and standard.measures_hardware(row) and standard.trial(node, row)
    )
