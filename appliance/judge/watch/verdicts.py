"""The verdict on each node's latest runs."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from appliance.errors import UsageError
from appliance.judge import standard
from appliance.judge.evidence import read_nodes
from appliance.judge.model import DECIDING, Check, Finding, Outcome, outcome
from appliance.judge.processes import map_runs
from appliance.judge.rules.digests import Answer, digest_checks
from appliance.judge.rules.judged import JudgedNode
from appliance.judge.rules.registry import Ruling
from appliance.judge.rules.run import whole_run
from appliance.judge.spec.model import Spec
from appliance.judge.verdict.findings import findings_of
from appliance.judge.verdict.node import judge_node, without_vote
from appliance.judge.verdict.qualify import RUNS_PER_PROCESS
from appliance.judge.watch.missing import missing_gpu_checks
from appliance.judge.watch.timeline import Timeline
from appliance.words import encodable

UNFINISHED_RUNS = 7  # of earlier nights, that are still judged


class JudgedAlone(NamedTuple):
    checks: list[Check]  # those that decide, but for the comparison of digests
    answers: list[Answer]


def latest_verdicts(timeline: Timeline, spec: Spec) -> dict[str, tuple[Outcome, list[Finding]]]:
    """Each node is judged alone, except that the whole fleet votes on the digests."""
    chosen = {
        host: [timeline.records[run] for run in _with_other_gpus(timeline, runs)]
        for host, runs in timeline.by_host().items()
    }
    ranks = defaultdict(list)
    for record in (record for records in chosen.values() for record in records):
        ranks[record.folder].append(record.rank)
    each = map_runs(partial(_judge_folder, spec=spec), list(ranks.items()), RUNS_PER_PROCESS)
    judged = {key: alone for folder in each for key, alone in folder.items()}
    names = {name for records in chosen.values() for record in records for name in record.row_names}
    spec.check_rows({*standard.catalog().entries, *names})
    of_host = {host: [judged[one.folder, one.rank] for one in records] for host, records in chosen.items()}
    votes = digest_checks([[one for run in runs for one in run.answers] for runs in of_host.values()])
    missing = missing_gpu_checks(timeline) if spec.gpus.count is None else {}
    verdicts = {}
    for (host, runs), of_digests in zip(of_host.items(), votes, strict=True):
        checks = [one for run in runs for one in run.checks]
        checks += [one for one in (*of_digests, missing.get(host)) if one and one.status in DECIDING]
        verdicts[host] = outcome(checks), findings_of(checks, host)
    return verdicts


def _with_other_gpus(timeline: Timeline, runs: Sequence[int]) -> list[int]:
    """The runs to judge, and the last run of any GPUs that those leave out but that are still on the bus."""
    records, chosen = timeline.records, _runs_to_judge(timeline, runs)
    on_bus = set(records[runs[-1]].on_bus or ())
    tested = {address for run in chosen for address in records[run].addresses}
    for run in reversed(runs):
        own = records[run].addresses
        if records[run].complete and own and own <= on_bus - tested:
            chosen.append(run)
        tested |= own
    return chosen


def _runs_to_judge(timeline: Timeline, runs: Sequence[int]) -> list[int]:
    """The last night's runs, but for those that a finished run of the same rows and slots has replaced.

    Until a run has finished, the earlier ones still stand. A second try clears no wrong result of that night.
    """
    records = timeline.records
    chosen: list[int] = []
    covered: set[object] = set()
    finished_night = None
    for run in reversed(runs):
        if finished_night not in (None, timeline.nights[run]):
            break
        record, slots = records[run], timeline.slots(run) or {None}
        tested = {(row, slot) for row in record.row_names or ("",) for slot in slots}
        is_recent = timeline.nights[run] == timeline.nights[runs[-1]] or len(chosen) <= UNFINISHED_RUNS
        is_replaced = tested <= covered and record.started_s < records[runs[-1]].started_s
        if (record.has_wrong_result or not is_replaced) and (record.complete or is_recent):
            chosen.append(run)
        if record.complete:
            covered, finished_night = covered | tested, timeline.nights[run]
    return chosen


def _judge_folder(run: tuple[Path, list[int]], spec: Spec) -> dict[tuple[Path, int], JudgedAlone]:
    """For some of its ranks."""
    folder, ranks = run
    try:
        nodes = {node.rank: judge_node(node, spec) for node in read_nodes(folder) if node.rank in ranks}
    except UsageError as error:
        damaged = whole_run.check(Ruling("INCONCLUSIVE", encodable(error).rstrip("."), "Run it again."))
        return {(folder, rank): JudgedAlone([damaged], []) for rank in ranks}
    return {(folder, rank): _alone(nodes[rank]) for rank in ranks}


def _alone(node: JudgedNode) -> JudgedAlone:
    return JudgedAlone([one for one in without_vote(node) if one.status in DECIDING], node.answers)
