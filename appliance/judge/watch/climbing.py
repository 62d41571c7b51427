"""Error counters that keep rising from run to run."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from appliance.errors import UsageError
from appliance.hardware.health import GpuHealth, Snapshot
from appliance.judge.history.records import RunRecord
from appliance.judge.history.timeline import Timeline
from appliance.judge.model import Action, Fault, identity_of
from appliance.judge.rules.counters import ecc, remapping
from appliance.judge.rules.gpu_links import FEW_LINK_REPLAYS, REPLAYS_IN_A_TEST, aer, link_errors
from appliance.judge.rules.remedies import CABLE, LINKS, REPLACE, RESEAT
from appliance.judge.watch.model import ClimbingCounter
from appliance.results.brief import RunHealth, load_brief
from appliance.results.nodes import node_runs

LAST_RUNS = 7
# One rise of these is news, and each has its rule. Any other counter must rise twice.
GRAVE = {
    "ecc_uncorrected": ecc,
    "remapped_rows": remapping,
    "retired_pages": remapping,
    "aer_uncorrectable": aer,
    "link_fatal": link_errors,
}
# A healthy link has a trickle of these. They must rise by more than this in all.
TRICKLE = {
    "pcie_replays": REPLAYS_IN_A_TEST,
    "aer_corrected": REPLAYS_IN_A_TEST,
    "link_replay": FEW_LINK_REPLAYS,
    "link_crc": FEW_LINK_REPLAYS,
}


class CounterReading(NamedTuple):
    run: int
    errors: int
    place: int | None  # of its GPU
    port: str | None
    for_life: bool = False  # a count that a reboot does not clear


def climbing_counters(timeline: Timeline, waived: Sequence[Fault] = ()) -> dict[str, list[ClimbingCounter]]:
    """By host. A GPU's counters follow its card. Those behind a `waived` fault of the card are left out."""
    excused = {(one.serial, check.name) for one in waived for check in one.checks}
    readings: dict[tuple[Hashable, str], list[CounterReading]] = defaultdict(list)
    for run in sorted(run for runs in timeline.by_host.values() for run in runs[-LAST_RUNS:]):
        record = timeline.records[run]
        if (snapshot := _last_snapshot(record)) is None:
            continue
        places = {gpu.index: place for place, gpu in enumerate(record.gpus)}
        for state in snapshot.gpus:
            if (place := places.get(state.device)) is not None:
                for name, count, for_life in _counts(state):
                    reading = CounterReading(run, count, place, None, for_life)
                    readings[timeline.card(run, place), name].append(reading)
        for port in snapshot.ports:
            for name, count in port.errors.items():
                readings[(timeline.hosts[run], port.name), name].append(
                    CounterReading(run, count, None, port.name)
                )
    found = defaultdict(list)
    for (_, name), own in readings.items():
        newest, host = own[-1], timeline.hosts[own[-1].run]
        last = timeline.by_host[host][-1]
        if newest.place is None or timeline.cards[newest.run][newest.place] is None:
            is_present = timeline.nights[newest.run] == timeline.nights[last]
        else:
            is_present = not timeline.has_left(newest.run, newest.place, last)
        alike = [one for one in own if one.for_life == newest.for_life]
        if is_present and (counter := _climb(name, alike[-LAST_RUNS:], timeline)):
            card = counter.gpu and (counter.gpu.serial or counter.gpu.uuid)
            if not (card and name in GRAVE and (card, GRAVE[name].name) in excused):
                found[host].append(counter)
    return found


def _climb(name: str, readings: list[CounterReading], timeline: Timeline) -> ClimbingCounter | None:
    """A counter that fell was reset, and only what it has done since then counts."""
    first = readings[0]
    risen: list[CounterReading] = []
    for before, after in pairwise(readings):
        if after.errors < before.errors:
            first, risen = after, []
        elif after.errors > before.errors:
            risen.append(after)
    last = readings[-1]
    if len(risen) < (1 if name in GRAVE else 2) or last.errors - first.errors <= TRICKLE.get(name, 0):
        return None
    action, next_step = _remedy(name, is_port=last.port is not None)
    return ClimbingCounter(
        counter=name,
        gpu=None if last.place is None else identity_of(timeline.records[last.run].gpus[last.place]),
        port=last.port,
        first=first.errors,
        latest=last.errors,
        since=timeline.nights[risen[0].run],
        is_grave=name in GRAVE,
        action=action,
        next_step=next_step,
        readings=[(timeline.nights[one.run], one.errors) for one in readings],
    )


def _remedy(name: str, *, is_port: bool) -> tuple[Action, str]:
    if is_port:
        return "cabling", CABLE
    if name.startswith(("pcie", "aer", "link")):
        return "cabling", LINKS if name.startswith("link") else RESEAT
    return ("replace", REPLACE) if name in GRAVE else ("rerun", "See whether a longer --burn adds more.")


def _counts(state: GpuHealth) -> Iterator[tuple[str, int, bool]]:
    """Each with its `for_life`. An ECC count for the card's life survives a reboot, so it is preferred."""
    for_life = {
        "ecc_corrected": state.ecc_corrected_lifetime,
        "ecc_uncorrected": state.ecc_uncorrected_lifetime,
    }
    counts = {
        "ecc_corrected": state.ecc_corrected_lifetime or state.ecc_corrected,
        "ecc_uncorrected": state.ecc_uncorrected_lifetime or state.ecc_uncorrected,
        "remapped_rows": state.remapped_rows,
        "retired_pages": state.retired_pages,
        "pcie_replays": state.pcie_replays,
        **{f"aer_{kind}": count for kind, count in state.aer.items()},
        **{f"link_{kind}": count for kind, count in state.link_errors.items()},
    }
    return (
        (name, count, for_life.get(name) is not None) for name, count in counts.items() if count is not None
    )


def _last_snapshot(record: RunRecord) -> Snapshot | None:
    try:
        nodes = node_runs(load_brief(record.folder, RunHealth))
    except UsageError:
        return None
    health = next((node.health for node in nodes if node.rank == record.rank), [])
    return (health[-1].after or health[-1].before) if health else None
