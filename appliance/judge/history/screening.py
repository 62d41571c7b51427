"""Chooses the runs that the rules are applied to, since a year of nights is too many to judge one by one.

A stretch is a machine's runs in a row that have one signature, and whose figures are alike. Its first and
last runs are judged. If they fail in different ways, halving finds the run at which that changed.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from appliance.groups import group_by
from appliance.judge.history.records import RunRecord, Work
from appliance.judge.history.timeline import Timeline
from appliance.judge.rules.load import memory_limit_c
from appliance.judge.spec.model import SPREAD_PCT, Spec

FEW_RUNS = 5  # of one machine, which are all judged
# How far a figure may be from the machine's median, and still be alike.
RATE_SHARE, HOST_RATE_SHARE = 0.06, 0.25
NOISY, MAX_RATE_SHARE = 6, 0.09  # a noisy rate is given this many of its median gaps, up to this share
LOAD_SHARE = 0.15


def stretches_of(timeline: Timeline, spec: Spec) -> list[list[int]]:
    """Each is a list of runs. Runs of other rows, or on other GPUs, do not interrupt one."""
    found: list[list[int]] = []
    for runs in timeline.by_host.values():
        if len(runs) <= FEW_RUNS:
            found += ([run] for run in runs)
            continue
        for lane in group_by(runs, lambda run: _lane(timeline.records[run])).values():
            records = [timeline.records[run] for run in lane]
            marks = zip(records, _unusual(records, spec), strict=True)
            keys = {run: (one.signature, one.stack, odd) for run, (one, odd) in zip(lane, marks, strict=True)}
            found += (list(stretch) for _, stretch in groupby(lane, keys.__getitem__))
    return found


def _lane(record: RunRecord) -> Hashable:
    """A key for the runs of the same rows on the same GPUs. Equal parts are shared, and slow to hash."""
    return id(record.gpus), id(record.measured), id(record.row_names), record.load_row


def _unusual(records: Sequence[RunRecord], spec: Spec) -> list[bytes]:
    """For each run, which of its figures are far from their medians or beyond their limits."""
    works = [work for work, _ in records[0].measured]
    rates = np.array([record.rates for record in records])
    loads = np.array([record.load for record in records])
    shares = [RATE_SHARE if work.follows_card and not work.tiny else HOST_RATE_SHARE for work in works]
    gaps = rates / np.median(rates, axis=0) - 1
    reach = np.clip(NOISY * np.median(abs(gaps), axis=0), shares, np.maximum(shares, MAX_RATE_SHARE))
    memory_c = min(filter(None, map(memory_limit_c, records[0].gpus)), default=np.inf)
    marks = [
        np.trunc(gaps / reach).clip(-1, 1),
        np.trunc((loads / np.median(loads, axis=0).clip(1) - 1) / LOAD_SHARE).clip(-1, 1),
        rates < [spec.minimum.get(work.row, 0) for work in works],
        [[record.hottest_c > (spec.gpus.max_temperature_c or np.inf)] for record in records],
        [[record.hottest_memory_c > memory_c] for record in records],
        _behind_the_others(rates, works, 1 - (spec.max_gpu_spread_pct or SPREAD_PCT) / 100),
    ]
    return [line.tobytes() for line in np.hstack(marks).astype(np.int8)]


def _behind_the_others(rates: NDArray[np.float64], works: Sequence[Work], share: float) -> NDArray[np.bool_]:
    """For each run and rate, whether it is below this share of the median of the run's other GPUs."""
    behind, columns = np.zeros(rates.shape, bool), defaultdict[Work, list[int]](list)
    for column, work in enumerate(works):
        columns[work] += [column] * (work.follows_card and not work.tiny)
    for own in (own for own in columns.values() if len(own) > 1):
        if (rates[:, own].min(axis=1) < share * rates[:, own].max(axis=1)).any():
            for column in own:
                others = rates[:, [other for other in own if other != column]]
                behind[:, column] = rates[:, column] < share * np.median(others, axis=1)
    return behind


def still_to_judge(stretches: Sequence[list[int]], failures: Mapping[int, Hashable]) -> Iterator[int]:
    """The next runs to judge. `failures` says how each run that has been judged fails."""
    for stretch in stretches:
        if ends := {stretch[0], stretch[-1]} - failures.keys():
            yield from ends
            continue
        judged = [place for place, run in enumerate(stretch) if run in failures]
        for first, last in pairwise(judged):
            if last > first + 1 and failures[stretch[first]] != failures[stretch[last]]:
                yield stretch[median_low(range(first + 1, last))]
