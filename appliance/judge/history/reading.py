"""From run folders to a timeline, and the rules' checks on those of its runs that need judging."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from appliance.groups import gathered
from appliance.judge import standard
from appliance.judge.evidence import Baseline, NodeEvidence, stated_nodes
from appliance.judge.history.records import RunRecord, read_records
from appliance.judge.history.screening import FEW_RUNS, still_to_judge, stretches_of
from appliance.judge.history.timeline import Timeline, timeline_of
from appliance.judge.identity import HOUR_S
from appliance.judge.processes import map_runs
from appliance.judge.recomputed import read_nodes
from appliance.judge.rules.judged import JudgedNode
from appliance.judge.rules.pairs import slow_pairs
from appliance.judge.spec.model import Spec
from appliance.judge.verdict.network import seen_from_node_0, with_peer_links
from appliance.judge.verdict.node import judge_node
from appliance.results.layout import Layout
from appliance.results.search import UnreadRun, find_runs, read_or_unread
from appliance.results.store import load_result
from appliance.results.topology_file import NodePorts, layout_for

RUNS_PER_PROCESS = 20  # fewer take less time than starting one
Job = tuple[Path, list[int], bool]  # a folder, the ranks to judge, and whether to read its samples
Outcome = list[RunRecord] | UnreadRun


class JudgedRuns(NamedTuple):
    timeline: Timeline
    nodes: dict[int, JudgedNode]  # by their places in the timeline, in order
    stretches: list[list[int]]  # a run that was not judged is like the next one of its stretch that was
    unread: list[UnreadRun]


def read_runs(
    paths: Sequence[Path],
    spec: Spec,
    baseline: Baseline | None = None,
    *,
    known_rows: Sequence[str] = (),
    named: Sequence[Path] = (),
    admit: Callable[[list[RunRecord]], Outcome] = list,
    purpose: str = "read",
    layout: Layout | None = None,
) -> JudgedRuns:
    """The runs under `paths`. It is an error if one of `named` cannot be read. `admit` may leave one out."""
    found = find_runs(paths)
    outcomes = [one if isinstance(one, UnreadRun) else admit(one) for one in read_records(found.runs, spec)]
    judged: dict[tuple[Path, int], JudgedNode] = {}
    judge = partial(_judge_folder, spec=spec, baseline=baseline, layout=layout)
    while True:  # a run that turns out to be damaged is left out, and the rest are put in order again
        read, unread = found.keep_readable(outcomes, named, purpose)
        timeline = timeline_of([record for _, records in read for record in records])
        stretches = stretches_of(timeline, spec)
        if not (damaged := _judge(timeline, stretches, judged, judge)):
            break
        outcomes = [damaged.get(run, one) for run, one in zip(found.runs, outcomes, strict=True)]
    nodes = _with_links_from_node_0(_by_place(timeline, judged))
    rows = {name for node in nodes.values() for name in node.row_names}
    spec.check_rows({*standard.catalog().entries, *known_rows, *rows})
    return JudgedRuns(timeline, nodes, stretches, unread)


def _by_place(timeline: Timeline, judged: dict[tuple[Path, int], JudgedNode]) -> dict[int, JudgedNode]:
    keys = ((record.folder, record.rank) for record in timeline.records)
    return {run: judged[key] for run, key in enumerate(keys) if key in judged}


def _with_links_from_node_0(nodes: dict[int, JudgedNode]) -> dict[int, JudgedNode]:
    """A node's own folder has only its own links, so node 0's view of them counts. A run's name may recur."""
    views = defaultdict(list)
    for first in nodes.values():
        for key, links in first.network.peers.items() if first.network else ():
            views[key].append((first.started_s, links))

    def seen(node: JudgedNode) -> JudgedNode:
        own = views.get((node.run_name, node.hostname), [])
        near = [(abs(started_s - node.started_s), links) for started_s, links in own]
        gap_s, links = min(near, key=lambda one: one[0], default=(0, None))
        return seen_from_node_0(node, links) if links and (len(near) == 1 or gap_s < HOUR_S) else node

    return {run: seen(node) for run, node in nodes.items()}


def _judge(
    timeline: Timeline,
    stretches: Sequence[list[int]],
    judged: dict[tuple[Path, int], JudgedNode],
    judge: Callable[[Job], list[JudgedNode] | UnreadRun],
) -> dict[Path, UnreadRun]:
    """Adds to `judged`, by folder and rank. Returns the folders that could not be read, if it meets any."""
    records = timeline.records
    last_of_its_kind = {
        (host, id(r.gpus), id(r.row_names)): r for host, r in zip(timeline.hosts, records, strict=True)
    }
    may_stand = {(record.folder, record.rank) for record in last_of_its_kind.values()}
    with_samples = {folder for folder, _ in may_stand} | {
        records[run].folder for runs in timeline.by_host.values() if len(runs) <= FEW_RUNS for run in runs
    }
    while True:
        failures = {run: _failures(node) for run, node in _by_place(timeline, judged).items()}
        waiting = _with_peers(timeline, set(still_to_judge(stretches, failures))) - failures.keys()
        ranks = gathered((records[run].folder, records[run].rank) for run in waiting)
        if not ranks:
            return {}
        damaged, jobs = {}, [(folder, own, folder in with_samples) for folder, own in sorted(ranks.items())]
        for (folder, *_), nodes in zip(jobs, map_runs(judge, jobs, RUNS_PER_PROCESS), strict=True):
            if isinstance(nodes, UnreadRun):
                damaged[folder] = nodes
                continue
            for node in nodes:
                judged[folder, node.rank] = node if (folder, node.rank) in may_stand else _slimmed(node)
        if damaged:
            return damaged


def _with_peers(timeline: Timeline, runs: set[int]) -> set[int]:
    """The runs, and the other nodes' parts where one is node 0's: only node 0 has the jobs between nodes."""
    records, nights = timeline.records, timeline.nights
    joint = {(nights[run], records[run].run_nodes) for run in runs if records[run].rank == 0}
    return runs | {
        run for run, one in enumerate(records) if one.rank and (nights[run], one.run_nodes) in joint
    }


def _failures(node: JudgedNode) -> Hashable:
    checks = [*node.checks, *(node.network.checks if node.network else ())]
    checks += [one for peer in node.network.peers.values() for one in peer.checks] if node.network else []
    failed = (one for one in checks if one.status == "FAIL")
    return frozenset((one.name, one.gpu and one.gpu.index, one.port, one.switch, one.row) for one in failed)


def _slimmed(node: JudgedNode) -> JudgedNode:
    """A run that a later one replaces, without the checks that no view will show and no fault needs."""
    kept = [one for one in node.checks if one.status not in ("PASS", "NOTE") or one.name == slow_pairs.name]
    return replace(node, checks=kept, network=node.network and node.network._replace(maps=[]))


def _as_stated(folder: Path) -> list[NodeEvidence]:
    return [replace(node, run=folder) for node in stated_nodes(load_result(folder))]


def _judge_folder(
    job: Job, spec: Spec, baseline: Baseline | None, layout: Layout | None
) -> list[JudgedNode] | UnreadRun:
    folder, ranks, with_samples = job
    nodes = read_or_unread(read_nodes if with_samples or spec.min_sustained_pct else _as_stated, folder)
    if isinstance(nodes, UnreadRun):
        return nodes
    result = nodes[0].result
    if layout and result.nodes:
        listed = [
            NodePorts(node.machine.hostname, node.health[0].before.ports if node.health else ())
            for node in nodes
        ]
        result = result.model_copy(update={"layout": layout_for(layout, listed)})
        nodes[0] = replace(nodes[0], stored=result)
    nodes, chosen = [replace(node, result=result, baseline=baseline) for node in nodes], set(ranks)
    others = [node for node in nodes if node.rank not in chosen]
    return [with_peer_links(judge_node(node, spec), others, spec) for node in nodes if node.rank in chosen]
