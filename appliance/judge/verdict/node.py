"""Judges one node, and keeps only what a fleet's verdict needs of it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from appliance.judge import standard
from appliance.judge.claim_evidence import claim_evidence_of
from appliance.judge.comparability import work
from appliance.judge.evidence import NodeEvidence
from appliance.judge.model import DECIDING, Check
from appliance.judge.rules.causes import cause_of
from appliance.judge.rules.digests import answers_of, digest_checks
from appliance.judge.rules.engine import RULES, node_checks
from appliance.judge.rules.judged import JudgedNode, Point
from appliance.judge.rules.limits import rates
from appliance.judge.rules.pace import exemption_for
from appliance.judge.rules.run import fatal_burns
from appliance.judge.rules.soaks import power_reached
from appliance.judge.spec.model import Spec
from appliance.judge.verdict.network import has_only_own_links, network_of
from appliance.results.model import start_s, when


def judge_node(node: NodeEvidence, spec: Spec, *, only_failures: bool = False) -> JudgedNode:
    result, checks = node.result, node_checks(node, spec, only_failures=only_failures)
    return JudgedNode(
        started_s=start_s(result),
        hostname=node.machine.hostname,
        gpus=tuple(node.machine.gpus),
        board=node.machine.board,
        run=node.run,
        run_name=result.name,
        rank=node.rank,
        run_nodes=result.settings.nodes or 1,
        complete=node.status == "complete",
        devices=node.devices,
        started=when(result) if result.started else None,
        hardware=node.hardware,
        on_bus={gpu.address: gpu.pci_id for gpu in node.machine.bus_gpus or ()},
        trial=bool(standard.trial_rows(node)),
        row_names=[planned.name for planned in result.settings.benchmarks],
        stated_rates=[row.perf for row in node.stored_rows if row.perf and row.plan != "nodes"],
        checks=condensed(checks, node),
        passed=frozenset(one.name for one in checks if one.status in ("PASS", "NOTE")),
        unchecked=_unchecked(checks, node),
        fatal_burns=fatal_burns(node),
        points=list(points_of(node)),
        joined_others=bool(node.jobs_between_nodes),
        claim_evidence=claim_evidence_of(node),
        power=power_reached(node),
        answers=answers_of(node),
        network=network_of(node, spec),
        has_only_own_links=has_only_own_links(node),
    )


def _unchecked(checks: Sequence[Check], node: NodeEvidence) -> frozenset[tuple[str, int]]:
    said = [(one.name, one.gpu.index, one.status) for one in checks if one.gpu]
    silent = [rule.name for rule in RULES.values() if rule.is_silent_if_unread and rule.scope == "gpu"]
    unread = {(name, gpu.index) for name in silent for gpu in node.devices} - {one[:2] for one in said}
    return frozenset(unread | {one[:2] for one in said if one[2] in ("NOT_CHECKED", "NOT_APPLICABLE")})


def with_digests_compared(nodes: Sequence[JudgedNode]) -> list[JudgedNode]:
    """The nodes, with the whole fleet's vote on the digests in place of each one's own."""
    votes = digest_checks([node.answers for node in nodes])
    return [
        replace(node, checks=[*without_vote(node), *vote]) for node, vote in zip(nodes, votes, strict=True)
    ]


def without_vote(node: JudgedNode) -> list[Check]:
    """A node's checks, but for its own GPUs' vote on their digests."""
    [vote] = digest_checks([node.answers])
    return [one for one in node.checks if one not in vote]


def points_of(node: NodeEvidence) -> Iterator[Point]:
    for name, row in node.rows.items():
        if standard.lacked_the_host(node, row):
            continue
        found = [] if row.plan == "nodes" or standard.is_toy(row) or row.is_pulsed else rates(node, row)
        highs = [rate.interval[1] if rate.interval else float("inf") for rate in found]
        whole = node.cpus if row.host_only else node.hardware, work(row)
        part, waited = standard.part_without_gpu(row), bool(standard.loader_bound(row))
        if found and standard.is_host_bound(row):  # slots differ within every node, so its mean stands for it
            yield Point(name, row.unit, whole, None, fmean(r.perf for r in found), fmean(highs), True, part)
            continue
        for (gpu, perf, _), high in zip(found, highs, strict=True):
            group = (gpu.model or gpu.kind, whole[1]) if gpu else whole
            cause, exemption = cause_of(node, row, gpu), exemption_for(row, gpu, perf)
            yield Point(name, row.unit, group, gpu, perf, high, waited, part, cause, exemption)


def condensed(checks: list[Check], node: NodeEvidence) -> list[Check]:
    """The checks, with one line for all the GPUs where it says the same of each and decides nothing."""
    groups: dict[object, list[Check]] = defaultdict(list)
    for place, one in enumerate(checks):
        shared = one.gpu and not one.row and one.status not in DECIDING
        groups[(one.name, one.status, one.detail) if shared else place].append(one)
    found, noun = [], "CPU" if node.on_cpu else "GPU"
    for first, *others in groups.values():
        if others:
            indices = ", ".join(str(one.gpu.index) for one in (first, *others) if one.gpu)
            who = f"every {noun}" if len(others) + 1 == len(node.devices) else f"{noun}s {indices}"
            measured = first.measured if all(one.measured == first.measured for one in others) else None
            message = f"{who}: {first.detail}"
            first = first.model_copy(
                update={"gpu": None, "detail": None, "message": message, "measured": measured}
            )
        found.append(first)
    return found
