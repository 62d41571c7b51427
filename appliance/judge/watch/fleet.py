"""From run folders to each node's state."""

import os
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, date, datetime
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple, TypeVar

import numpy as np

from appliance.errors import UsageError
from appliance.groups import unique
from appliance.judge.history.fleet import History, history_of
from appliance.judge.history.reading import JudgedRuns, read_runs
from appliance.judge.history.records import RunRecord
from appliance.judge.history.timeline import Timeline
from appliance.judge.identity import DAY_S
from appliance.judge.model import DECIDING, Finding, Verdict, outcome
from appliance.judge.rules.node_count import node_count
from appliance.judge.spec.model import Spec
from appliance.judge.verdict.qualify import verdict_on
from appliance.judge.verdict.waivers import check_waivers
from appliance.judge.watch.climbing import climbing_counters
from appliance.judge.watch.drifts import drifts_of
from appliance.judge.watch.model import FleetWatch, WatchedNode
from appliance.judge.watch.regressions import FleetRates, judge_rates
from appliance.results.layout import Layout
from appliance.results.search import UnreadRun, unread_run
from appliance.words import encodable, natural_order

Found = TypeVar("Found", bound=Finding)
# In a node's usual gaps between runs: how much later half of the others, or any other, must have run.
SILENT_AFTER_HALF, SILENT_AFTER_ANY = 0.75, 1.5


class FailedRun(NamedTuple):
    checks: list[str]  # the names of those that failed
    is_waived: bool


class WatchedFleet(NamedTuple):
    state: FleetWatch
    rates: FleetRates  # for the charts
    failed: dict[int, FailedRun]  # by the places in the rates' timeline


def watch(
    paths: Sequence[Path], spec: Spec, since: date | None = None, layout: Layout | None = None
) -> WatchedFleet:
    """`qualify`'s verdict on the runs, with trends. `since` limits the trends, and closes no fault."""
    check_waivers(spec)
    for path in paths:  # one damaged run must not blind the watch, but this is a mistake
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists can raise)
            raise UsageError(f"Cannot read {path}: no such file or folder.")
    runs = read_runs(paths, spec, admit=_with_history, purpose="watch", layout=layout)
    undated = unique(one.folder for one in runs.timeline.records if not one.started_s)
    unread = [*runs.unread, *(unread_run(run, "damaged", "has no date, or a wrong one") for run in undated)]
    timeline = _dated(runs.timeline, since, unread)
    history = history_of(runs._replace(unread=[]), spec)
    verdict, by_host = verdict_on(history.fleet), timeline.by_host
    host_of = {name: node.host for name, node in history.fleet.nodes.items() if node.host in by_host}
    findings = _by_host([one for one in verdict.findings if one.status in DECIDING], host_of)
    faults = _by_host(verdict.history, host_of)
    rates, silent, drifts = judge_rates(timeline), _silent(timeline), drifts_of(timeline)
    counters = climbing_counters(timeline, [one for one in verdict.history if one.state == "waived"])
    nodes = []
    for host in sorted(by_host, key=natural_order):
        last = by_host[host][-1]
        compared = sum(len(history.runs) > 1 for history in rates.current[host])
        nodes.append(
            WatchedNode(
                host=host,
                verdict=outcome(check for one in findings[host] for check in one.checks),
                regressions=rates.regressions[host],
                counters=counters[host],
                silent=host in silent,
                findings=findings[host],
                run=encodable(timeline.records[last].folder),
                started=datetime.fromtimestamp(timeline.records[last].started_s, UTC),
                night=timeline.nights[last],
                runs=len(by_host[host]),
                compared=compared,
                without_history=len(rates.current[host]) - compared,
                drifts=drifts[host],
                history=faults[host],
            )
        )
    state = FleetWatch(
        first_night=timeline.nights[0],
        last_night=timeline.nights[-1],
        runs=len(timeline.records),
        nodes=nodes,
        unread=unread,
        missing_nodes=_missing_nodes(verdict, spec),
        missing_hosts=verdict.missing_hosts,
        findings=findings[None],
        history=faults[None],
        waivers=verdict.waivers,
        title=spec.title,
    )
    return WatchedFleet(state, rates, _failed_runs(runs, history, len(timeline.records)))


def _with_history(records: list[RunRecord]) -> list[RunRecord] | UnreadRun:
    """The records of a run, unless it is an import that cannot be placed."""
    first = records[0]
    if first.is_import and not (first.hostname or first.uuids):
        return unread_run(first.folder, "no-history", "was imported, and names no machine")
    if first.is_import and not first.started_s:
        return unread_run(first.folder, "no-history", "has no date")
    return records


def _dated(timeline: Timeline, since: date | None, unread: Sequence[UnreadRun]) -> Timeline:
    first = next(
        (night for night, one in zip(timeline.nights, timeline.records, strict=True) if one.started_s), None
    )
    if first is None:
        raise UsageError(f"There is no run to watch. {unread[0].reason}")
    if since and since > timeline.nights[-1]:
        raise UsageError(f"--since {since} leaves no run: the last night is {timeline.nights[-1]}.")
    return timeline.since(max(first, since or first))


def _by_host(findings: Sequence[Found], host_of: dict[str, str]) -> dict[str | None, list[Found]]:
    """The findings under the watch's names for the nodes. Those about no watched node are under None."""
    found = defaultdict(list)
    for one in findings:
        host = None if one.component == "fleet" and len(host_of) == 1 else host_of.get(one.node or "")
        found[host].append(one.model_copy(update={"node": host}) if host or one.component == "fleet" else one)
    return found


def _missing_nodes(verdict: Verdict, spec: Spec) -> int | None:
    counts = [one.measured for one in verdict.checks if one.name == node_count.name and one.limit]
    return max(0, spec.nodes - int(counts[0] or 0)) if spec.nodes and counts else None


def _failed_runs(runs: JudgedRuns, history: History, shown: int) -> dict[int, FailedRun]:
    """The runs that failed, by their places among the last `shown`."""
    found, first = {}, len(runs.timeline.records) - shown
    for stretch in runs.stretches:
        judged = [
            (place, history.failures.get(run, [])) for place, run in enumerate(stretch) if run in runs.nodes
        ]
        between = [
            (place, [one for one in before if one in after])
            for (start, before), (end, after) in pairwise(judged)
            for place in range(start + 1, end)
        ]
        for place, entries in (*judged, *between):
            if entries:
                names = unique(one.check.name for one in entries)
                found[stretch[place] - first] = FailedRun(names, all(one.waiver for one in entries))
    return found


def _silent(timeline: Timeline) -> set[str]:
    """A node is heard from for as long as its run is at work, so a long soak is no silence."""
    by_host, records = timeline.by_host, timeline.records
    starts_s = {
        host: {timeline.nights[run]: records[run].started_s for run in runs} for host, runs in by_host.items()
    }
    # Each node's last two starts. Its own are never later than its own last sign of life.
    before_s, last_s = np.array([[0, *own.values()][-2:] for own in starts_s.values()]).T
    gaps = {host: [(b - a).days for a, b in pairwise(own)] for host, own in starts_s.items()}
    usual = median([gap for own in gaps.values() for gap in own] or [1])
    silent = set()
    for host, runs in by_host.items():
        own_s = max(max(records[run].started_s, records[run].alive_s) for run in runs)
        gap_s = DAY_S * (median(gaps[host]) if gaps[host] else usual)
        ahead = np.count_nonzero(last_s > own_s + SILENT_AFTER_HALF * gap_s)
        twice_ahead = (before_s > own_s + gap_s / 2) & (last_s > own_s + SILENT_AFTER_ANY * gap_s)
        if (ahead and 2 * ahead >= len(by_host) - 1) or twice_ahead.any():
            silent.add(host)
    return silent
