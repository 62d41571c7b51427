"""Each node's regressions: the rates that are down now, since when, and what changed then."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from appliance.hardware.model import Device
from appliance.judge.comparability import Difference, card_settings, distinct, known_differences
from appliance.judge.history.timeline import Timeline
from appliance.judge.identity import DAY_S
from appliance.judge.model import identity_of
from appliance.judge.watch import drops
from appliance.judge.watch.drops import Floats, Levels
from appliance.judge.watch.model import Regression
from appliance.judge.watch.series import JOB, RateHistory, histories_of
from appliance.words import encodable

RECENT_S = 7.5 * DAY_S  # so that a weekly row is still judged beside the nightly ones
STACK_NAMES = {"image_digest": "image digest", "nccl": "NCCL", "bios": "BIOS"}


@dataclass
class FleetRates:
    """By host, but for the arrays, which have an entry for each run."""

    timeline: Timeline
    regressions: dict[str, list[Regression]]
    current: dict[str, list[RateHistory]]  # a new card's is its slot's, if it is slow against that
    worst_drop: Floats  # the logarithm of the ratio; 0 with no drop
    mean_change: Floats  # for each GPU's place, and last for the jobs; NaN where nothing was measured


def judge_rates(timeline: Timeline) -> FleetRates:
    histories = histories_of(timeline)
    noises, deviations = drops.noises(histories, timeline), drops.deviations_allowed(histories)
    current = _current(histories, timeline)
    shape = len(timeline.records), 1 + max((len(record.gpus) for record in timeline.records), default=0)
    sums, counts = np.zeros(shape), np.zeros(shape)
    found = FleetRates(timeline, defaultdict(list), defaultdict(list), np.zeros(shape[0]), sums)
    for own in histories:
        history, allowed = own, deviations * noises[own]
        levels = drops.levels_of(own, allowed)
        if not levels.dropped[-1] and (of_slot := own.after_replaced()):
            against_old = drops.levels_of(of_slot, allowed, drops.MIN_DROP_OF_NEW_CARD)
            if against_old.dropped[-1] or len(own.runs) == 1:
                history, levels = of_slot, against_old
        runs, places = np.asarray(own.runs), np.asarray(own.places)
        changes = (levels.values - levels.references)[-len(runs) :]
        sums[runs, places] += changes
        counts[runs, places] += 1
        np.minimum.at(found.worst_drop, runs, np.where(levels.dropped[-len(runs) :], changes, 0))
        if own in current:
            host = timeline.hosts[own.runs[-1]]
            found.current[host].append(history)
            if levels.dropped[-1]:
                found.regressions[host].append(_regression(history, levels, timeline, history is not own))
    found.mean_change = sums / np.where(counts, counts, np.nan)
    return found


def _current(histories: Sequence[RateHistory], timeline: Timeline) -> set[RateHistory]:
    """For each row and slot, the history with the newest rate, unless that is old or its card has gone."""
    latest = {host: runs[-1] for host, runs in timeline.by_host.items()}
    newest: dict[Hashable, RateHistory] = {}
    for history in sorted(histories, key=lambda history: history.runs[-1]):
        run, place = history.runs[-1], history.places[-1]
        host = timeline.hosts[run]
        last = latest[host]
        if timeline.records[last].started_s - timeline.records[run].started_s > RECENT_S:
            continue
        places = range(len(timeline.cards[run])) if place == JOB else [place]
        if not any(timeline.has_left(run, one, last) for one in places):
            where = (host, timeline.slots(run)) if place == JOB else timeline.slot(run, place)
            newest[history.work.row, history.work.tiny, history.work.storage, where] = history
    return set(newest.values())


def gpu_at(history: RateHistory, position: int, timeline: Timeline) -> Device | None:
    place = history.places[position]
    return None if place == JOB else timeline.records[history.runs[position]].gpus[place]


def _regression(history: RateHistory, levels: Levels, timeline: Timeline, inherited: bool) -> Regression:
    onset, latest, gpu = levels.onset(), history.rates[-1], gpu_at(history, -1, timeline)
    before = math.exp(levels.references[-1] if history.work.higher_is_better else -levels.references[-1])
    return Regression(
        row=history.work.row,
        gpu=identity_of(gpu) if gpu else None,
        unit=history.work.unit,
        before=before,
        latest=latest,
        change_pct=100 * math.expm1(levels.values[-1] - levels.references[-1]),
        since=timeline.nights[history.runs[onset]],
        since_run=encodable(timeline.records[history.runs[onset]].folder),
        changes=list(_changes(history, onset, timeline)),
        against_replaced_card=inherited,
    )


def _changes(history: RateHistory, onset: int, timeline: Timeline) -> Iterator[Difference]:
    sides = []
    for position in (onset - 1, onset):
        record, gpu = timeline.records[history.runs[position]], gpu_at(history, position, timeline)
        gpus = [gpu] if gpu else record.gpus
        facts = {
            "host": record.hostname,
            "slot": gpu.pci_address if gpu else None,
            "driver": distinct(one.driver for one in gpus),
            **{STACK_NAMES.get(key, key): value for key, value in record.stack._asdict().items()},
            **card_settings(gpus),
        }
        sides.append((facts, Counter(one.uuid or one.serial for one in gpus)))
    (old, old_cards), (new, new_cards) = sides
    removed, added = distinct(old_cards - new_cards), distinct(new_cards - old_cards)
    if removed and added:
        yield Difference(what="card", base=removed, other=added)
    yield from known_differences(old, new)
