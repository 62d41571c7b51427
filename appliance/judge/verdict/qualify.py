"""From run folders and a spec to one verdict."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from appliance.errors import UsageError
from appliance.groups import group_by
from appliance.judge import standard
from appliance.judge.evidence import Baseline, NodeEvidence
from appliance.judge.history.fleet import history_of
from appliance.judge.history.reading import read_runs
from appliance.judge.identity import identify
from appliance.judge.model import (
    DECIDING,
    STATUSES,
    Check,
    NodeVerdict,
    Outcome,
    Verdict,
    identity_of,
    outcome,
)
from appliance.judge.recomputed import read_nodes
from appliance.judge.rules.baseline import baseline_of
from appliance.judge.rules.delivery import missing_hosts
from appliance.judge.rules.engine import RULES, checks_in_scope
from appliance.judge.rules.judged import JudgedFleet, JudgedNode, machine_key, named
from appliance.judge.spec.model import SPREAD_PCT, Spec, as_written
from appliance.judge.verdict.claims import claim_of
from appliance.judge.verdict.figures import ordered_figures
from appliance.judge.verdict.findings import findings_of, gravest_findings_first
from appliance.judge.verdict.node import judge_node, with_digests_compared
from appliance.judge.verdict.waivers import as_waived, check_waivers, listed_waivers, waiver_for
from appliance.results.layout import Layout
from appliance.words import encodable


def qualify(
    runs: Sequence[Path],
    spec: Spec,
    baseline: Baseline | None = None,
    *,
    known_rows: Sequence[str] = (),
    new_run: bool = False,
    layout: Layout | None = None,
) -> Verdict:
    """The verdict on the runs, and on those in any folder among them.

    The spec may name rows of the built-in catalog, of the runs, and of `known_rows`. A `new_run` has just
    been made, and need not have all the nodes that were ordered. `layout` replaces the runs' own.
    """
    check_waivers(spec)
    judged = read_runs(runs, spec, baseline, known_rows=known_rows, named=runs, layout=layout)
    return verdict_on(history_of(judged, spec, new_run=new_run).fleet)


def fleet_of(nodes: Sequence[JudgedNode], spec: Spec) -> JudgedFleet:
    """The nodes of one run, which have no history."""
    hosts = identify(nodes).machines
    nodes = [replace(node, machine=machine_key(node, host)) for node, host in zip(nodes, hosts, strict=True)]
    return JudgedFleet(named(with_digests_compared(nodes) if len(nodes) > 1 else nodes), spec)


def verdict_on(fleet: JudgedFleet) -> Verdict:
    spec = fleet.spec

    def waived(one: Check, name: str | None) -> Check:
        is_settled = (name, one) in fleet.origins
        return one if is_settled else as_waived(one, waiver_for(one, fleet.nodes.get(name or ""), spec), spec)

    of_fleet = checks_in_scope("fleet", fleet) if fleet.checks is None else fleet.checks
    of_fleet = [waived(one, one.node) for one in of_fleet]
    nodes = {
        name: replace(node, checks=[waived(one, name) for one in node.checks])
        for name, node in fleet.nodes.items()
    }
    own = group_by(of_fleet, lambda one: one.node if len(nodes) > 1 else next(iter(nodes)))
    verdicts = {name: _node_verdict(name, node, own[name]) for name, node in nodes.items()}
    of_nodes = (
        one for name, node in verdicts.items() for one in findings_of(node.checks, name, len(node.gpus))
    )
    findings = gravest_findings_first([*findings_of(own[None], None), *of_nodes])
    faults = [(one, one.node) for one in findings if one.node and one.is_fault]
    if len(nodes) > 1:
        of_fleet += [
            one.model_copy(update={"node": name})
            for name, node in nodes.items()
            for one in node.checks
            if one.status in DECIDING or one.waiver or RULES[one.name].scope == "rerun"
        ]
    listed = list(verdicts.values())
    checks = _gravest_first(of_fleet) if len(nodes) > 1 else listed[0].checks
    trial = any(node.trial for node in nodes.values())
    summary = _summary(outcome(checks), checks, listed) + " This is a trial: it qualifies no GPU." * trial
    if fleet.alone and (spec.nodes or 1) > 1:
        summary += f" This is one node of the {spec.nodes} that were ordered."
    return Verdict(
        verdict=outcome(checks),
        summary=summary,
        trial=trial,
        checks=checks,
        nodes=listed,
        findings=findings,
        spec=as_written(spec),
        claims=[claim_of(one, name, fleet) for one, name in faults],
        unread=list(fleet.unread),
        history=list(fleet.faults),
        waivers=listed_waivers(spec, [*checks, *(one for fault in fleet.faults for one in fault.checks)]),
        figures=ordered_figures(fleet, [*of_fleet, *(one for node in nodes.values() for one in node.checks)]),
        link_maps=[grid for network in fleet.networks for grid in network.maps],
        missing_hosts=[] if fleet.alone else missing_hosts(fleet),
    )


def _node_verdict(name: str, node: JudgedNode, of_fleet: Sequence[Check]) -> NodeVerdict:
    checks = _gravest_first([*node.checks, *of_fleet])
    return NodeVerdict(
        name=name,
        run=encodable(node.run),
        hardware=node.hardware,
        verdict=outcome(checks),
        checks=checks,
        started=node.started,
        chassis=node.board,
        gpus=[identity_of(gpu) for gpu in node.gpus],
        power=node.power,
    )


def known_good(run: Path, spec: Spec, role: str) -> NodeEvidence:
    """A run that is to be the measure of others. What the spec waives is no fault in it either."""
    node = read_nodes(run)[0]
    waivers = Spec(
        gpus=spec.gpus,
        minimum=spec.minimum,
        max_gpu_spread_pct=spec.max_gpu_spread_pct or SPREAD_PCT,
        rows=[],
        accept_trial=True,
    )
    judged = judge_node(node, waivers)
    for one in (one for one in judged.checks if not waiver_for(one, judged, spec)):
        idle = one.row in node.rows and standard.host_paced(node.rows[one.row], None)
        unsound = RULES[one.name].spoils_baseline or idle
        if one.status == "FAIL" or (one.status == "INCONCLUSIVE" and unsound):
            raise UsageError(f"{run} cannot be {role}, as it is not a good run: {one.message}.")
    return node


def load_baseline(run: Path | None, spec: Spec) -> Baseline | None:
    if run is None and spec.baseline_tolerance_pct is not None:
        raise UsageError("The spec sets baseline_tolerance_pct, so it needs --baseline.")
    return baseline_of(known_good(run, spec, "the baseline")) if run else None


def _gravest_first(checks: Sequence[Check]) -> list[Check]:
    return sorted(checks, key=lambda one: STATUSES.index(one.status))


def _summary(verdict: Outcome, checks: Sequence[Check], nodes: Sequence[NodeVerdict]) -> str:
    if len(nodes) > 1:
        counts = Counter[str](node.verdict for node in nodes)
        listed = ", ".join(f"{counts[key]} {key}" for key in get_args(Outcome) if counts[key])
        whole = [one.message for one in checks if one.node is None and one.status == verdict != "PASS"]
        return f"Of {len(nodes)} nodes, {listed}" + "".join(f"; {message}" for message in whole) + "."
    counts = Counter[str](one.status for one in checks)
    words = {"FAIL": "failed", "INCONCLUSIVE": "inconclusive", "PASS": "passed", "NOT_CHECKED": "not checked"}
    return f"Checks: {', '.join(f'{counts[key]} {word}' for key, word in words.items() if counts[key])}."
