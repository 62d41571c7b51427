"""From run folders and a spec to one verdict."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import get_args

from appliance.errors import UsageError
from appliance.judge import standard
from appliance.judge.evidence import Baseline, NodeEvidence, read_nodes
from appliance.judge.model import DECIDING, Check, NodeVerdict, Outcome, Status, Verdict, identity_of, outcome
from appliance.judge.processes import map_runs
from appliance.judge.rules.baseline import baseline_of
from appliance.judge.rules.engine import RULES, checks_in_scope
from appliance.judge.rules.judged import JudgedFleet, JudgedNode
from appliance.judge.spec.model import SPREAD_PCT, Spec, as_written
from appliance.judge.verdict.claims import claim_of
from appliance.judge.verdict.findings import findings_of, gravest_findings_first
from appliance.judge.verdict.node import judge_node, with_digests_compared
from appliance.judge.verdict.repeats import newest_runs, without_copies
from appliance.results.search import UnreadRun, find_runs, read_or_unread
from appliance.words import encodable

RUNS_PER_PROCESS = 20  # fewer take less time than starting one


def qualify(
    runs: Sequence[Path],
    spec: Spec,
    baseline: Baseline | None = None,
    *,
    known_rows: Sequence[str] = (),
    new_run: bool = False,
) -> Verdict:
    """The verdict on the runs, and on those in any folder among them.

    The spec may name rows of the built-in catalog, of the runs, and of `known_rows`. A `new_run` has just
    been made, and need not have all the nodes that were ordered.
    """
    found = find_runs(runs)
    outcomes = map_runs(partial(_judge_or_unread, spec=spec, baseline=baseline), found.runs, RUNS_PER_PROCESS)
    read, unread = found.keep_readable(list(outcomes), runs)
    judged = without_copies([node for _, nodes in read for node in nodes])
    spec.check_rows(
        {*standard.catalog().entries, *known_rows, *(name for node in judged for name in node.row_names)}
    )
    # Node 0's folder speaks for all the nodes of its run.
    alone = new_run and len(judged) == 1 and (judged[0].run_nodes == 1 or judged[0].rank > 0)
    return verdict_on(fleet_of(judged, spec)._replace(alone=alone, new_run=new_run, unread=unread))


def fleet_of(nodes: Sequence[JudgedNode], spec: Spec) -> JudgedFleet:
    """The newest runs of each machine, with their names."""
    nodes = newest_runs(nodes)
    nodes = with_digests_compared(nodes) if len(nodes) > 1 else nodes
    return JudgedFleet(dict(zip(_names(nodes), nodes, strict=True)), spec)


def verdict_on(fleet: JudgedFleet) -> Verdict:
    nodes, spec, of_fleet = fleet.nodes, fleet.spec, checks_in_scope("fleet", fleet)
    own: dict[str | None, list[Check]] = defaultdict(list)
    for one in of_fleet:
        own[one.node if len(nodes) > 1 else next(iter(nodes))].append(one)
    verdicts = {name: _node_verdict(name, node, own[name]) for name, node in nodes.items()}
    of_nodes = (one for name, verdict in verdicts.items() for one in findings_of(verdict.checks, name))
    findings = gravest_findings_first([*findings_of(own[None], None), *of_nodes])
    faults = [(one, one.node) for one in findings if one.node and one.is_fault]
    if len(nodes) > 1:
        of_fleet += [
            one.model_copy(update={"node": name})
            for name, node in nodes.items()
            for one in node.checks
            if one.status in DECIDING or RULES[one.name].scope == "rerun"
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
        claims=[claim_of(one, verdicts[name], nodes[name].claim_evidence, spec) for one, name in faults],
        unread=list(fleet.unread),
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
    for one in judge_node(node, waivers).checks:
        idle = one.row in node.rows and standard.host_paced(node.rows[one.row].row, None)
        unsound = RULES[one.name].spoils_baseline or idle
        if one.status == "FAIL" or (one.status == "INCONCLUSIVE" and unsound):
            raise UsageError(f"{run} cannot be {role}, as it is not a good run: {one.message}.")
    return node


def load_baseline(run: Path | None, spec: Spec) -> Baseline | None:
    if run is None and spec.baseline_tolerance_pct is not None:
        raise UsageError("The spec sets baseline_tolerance_pct, so it needs --baseline.")
    return baseline_of(known_good(run, spec, "the baseline")) if run else None


def _judge_or_unread(run: Path, spec: Spec, baseline: Baseline | None) -> list[JudgedNode] | UnreadRun:
    nodes = read_or_unread(read_nodes, run)
    return (
        nodes
        if isinstance(nodes, UnreadRun)
        else [judge_node(replace(node, baseline=baseline), spec) for node in nodes]
    )


def _names(nodes: Sequence[JudgedNode]) -> list[str]:
    """The nodes' names in the verdict: their hosts', where that tells them apart."""
    hosts = Counter(node.hostname for node in nodes)
    names = [
        node.hostname
        if node.hostname and hosts[node.hostname] == 1
        else encodable(node.run) + f" node {node.rank}" * (node.run_nodes > 1)
        for node in nodes
    ]
    counts = Counter(names)
    return [name + f" ({place})" * (counts[name] > 1) for place, name in enumerate(names, 1)]


def _gravest_first(checks: Sequence[Check]) -> list[Check]:
    order = get_args(Status)
    return sorted(checks, key=lambda one: order.index(one.status))


def _summary(verdict: Outcome, checks: Sequence[Check], nodes: Sequence[NodeVerdict]) -> str:
    if len(nodes) > 1:
        counts = Counter[str](node.verdict for node in nodes)
        listed = ", ".join(f"{counts[key]} {key}" for key in get_args(Outcome) if counts[key])
        whole = [one.message for one in checks if one.node is None and one.status == verdict != "PASS"]
        return f"Of {len(nodes)} nodes, {listed}" + "".join(f"; {message}" for message in whole) + "."
    counts = Counter[str](one.status for one in checks)
    words = {"FAIL": "failed", "INCONCLUSIVE": "inconclusive", "PASS": "passed", "NOT_CHECKED": "not checked"}
    return f"Checks: {', '.join(f'{counts[key]} {word}' for key, word in words.items() if counts[key])}."
