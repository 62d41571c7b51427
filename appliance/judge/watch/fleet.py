"""From run folders to each node's state."""

import os
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, date, datetime
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

from appliance.errors import UsageError
from appliance.judge.identity import DAY_S, are_in_other_slots, have_one_board
from appliance.judge.spec.model import Spec
from appliance.judge.watch.climbing import climbing_counters
from appliance.judge.watch.model import FleetWatch, WatchedNode
from appliance.judge.watch.records import RunRecord, read_records
from appliance.judge.watch.regressions import FleetRates, judge_rates
from appliance.judge.watch.timeline import Timeline, timeline_of
from appliance.judge.watch.verdicts import latest_verdicts
from appliance.results.search import UnreadRun, find_runs
from appliance.words import encodable, natural_order

# In a node's usual gaps between runs: how much later half of the others, or any other, must have run.
SILENT_AFTER_HALF, SILENT_AFTER_ANY = 0.75, 1.5


class WatchedFleet(NamedTuple):
    state: FleetWatch
    rates: FleetRates  # for the charts


def watch(paths: Sequence[Path], spec: Spec, since: date | None = None) -> WatchedFleet:
    timeline, unread = _read(paths, since)
    by_host = timeline.by_host()
    rates, counters, silent = judge_rates(timeline), climbing_counters(timeline), _silent(timeline)
    verdicts = latest_verdicts(timeline, spec)
    nodes = []
    for host in sorted(by_host, key=natural_order):
        last = by_host[host][-1]
        compared = sum(len(history.runs) > 1 for history in rates.current[host])
        nodes.append(
            WatchedNode(
                host=host,
                verdict=verdicts[host][0],
                regressions=rates.regressions[host],
                counters=counters[host],
                silent=host in silent,
                findings=verdicts[host][1],
                run=encodable(timeline.records[last].folder),
                started=datetime.fromtimestamp(timeline.records[last].started_s, UTC),
                night=timeline.nights[last],
                runs=len(by_host[host]),
                compared=compared,
                without_history=len(rates.current[host]) - compared,
            )
        )
    state = FleetWatch(
        first_night=timeline.nights[0],
        last_night=timeline.nights[-1],
        runs=len(timeline.records),
        nodes=nodes,
        unread=unread,
        missing_nodes=spec.nodes and max(0, spec.nodes - _machine_count(timeline)),
    )
    return WatchedFleet(state, rates)


def _read(paths: Sequence[Path], since: date | None) -> tuple[Timeline, list[UnreadRun]]:
    """One damaged run must not blind the watch, but a path that does not exist is a mistake."""
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists can raise)
            raise UsageError(f"Cannot read {path}: no such file or folder.")
    found = find_runs(paths)
    records, damaged = read_records(found.runs)
    unread = [*found.unread, *damaged]
    if not records:
        raise UsageError(f"There is no run to watch. {unread[0].reason}")
    timeline = timeline_of(records)
    if since:
        if since > timeline.nights[-1]:
            raise UsageError(f"--since {since} leaves no run: the last night is {timeline.nights[-1]}.")
        timeline = timeline.since(since)
    return timeline, unread


def _machine_count(timeline: Timeline) -> int:
    """As in `qualify`, the parts of one board count once, and so does a run that came under two names."""
    latest = [timeline.records[runs[-1]] for runs in timeline.by_host().values()]
    count, seen, on_board = 0, set[object](), defaultdict[str | None, list[RunRecord]](list)
    for one in latest:
        marks, others = {(one.started_s, uuid) for uuid in one.uuids}, on_board[one.board.uuid]
        is_part = one.board.uuid and any(
            have_one_board(one, other) and are_in_other_slots(one, other) for other in others
        )
        count += not (is_part or marks & seen)
        seen |= marks
        others.append(one)
    return count


def _silent(timeline: Timeline) -> set[str]:
    """A node is heard from for as long as its run is at work, so a long soak is no silence."""
    by_host, records = timeline.by_host(), timeline.records
    starts_s = {
        host: {timeline.nights[run]: records[run].started_s for run in runs} for host, runs in by_host.items()
    }
    last_two_s = {host: list(own.values())[-2:] for host, own in starts_s.items()}
    gaps = {host: [(b - a).days for a, b in pairwise(own)] for host, own in starts_s.items()}
    usual = median([gap for own in gaps.values() for gap in own] or [1])
    silent = set()
    for host, runs in by_host.items():
        own_s = max(max(records[run].started_s, records[run].alive_s) for run in runs)
        gap_s = DAY_S * (median(gaps[host]) if gaps[host] else usual)
        others = [times_s for other, times_s in last_two_s.items() if other != host]
        ahead = sum(times_s[-1] > own_s + SILENT_AFTER_HALF * gap_s for times_s in others)
        twice_ahead = any(
            before_s > own_s + gap_s / 2 and last_s > own_s + SILENT_AFTER_ANY * gap_s
            for before_s, last_s in (times_s for times_s in others if len(times_s) == 2)
        )
        if others and (2 * ahead >= len(others) or twice_ahead):
            silent.add(host)
    return silent
