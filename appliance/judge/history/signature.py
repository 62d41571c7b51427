"""A run's signature: a hash of all that the rules read in it, but for rates, temperatures and clocks.

A key that this file does not know counts as it stands, so a new kind of evidence is never passed over.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

from appliance.judge import standard
from appliance.judge.fabric.measured import LATENCY_FACTOR
from appliance.judge.spec.model import Spec
from appliance.results.brief import BriefNode, BriefRow

USUAL_REASONS = {"sw_power_cap", "gpu_idle"}  # for a lower clock
DRIFTING = ("time", "monotonic_s", "slowdown_reasons")  # keys whose change from night to night means nothing
# Counters that a healthy machine adds to, each with the rise in one run that is below every built-in limit.
TRICKLES = dict.fromkeys(("pcie_replays", "corrected", "corrected_above", "replay", "crc"), 20)
# Their rises matter only under a limit in the spec. A port's `errors` are among them, but for `link_downed`.
ORDERED_SUMS = ("errors", "ecc_corrected", "ecc_corrected_lifetime", "sram_corrected_lifetime")
SUMS = ("link_errors", "slowdown_s", "link_downed", *TRICKLES)
SOUND_ERROR_RATE = 1e-15  # of an NVLink, far below its limit
EVEN_LINKS = 0.85  # the slowest pair's share of the fastest's rate, above which no pair is slow


def signature_of(node: BriefNode, started: object, spec: Spec) -> bytes:
    """Two runs with one signature differ only in their measured figures. Events make a signature unique."""
    states: dict[object, set[object]] = defaultdict(set)
    for row, worker in ((one, each) for one in node.rows for each in one.devices):
        # What the rules allow under pulses or a light load may be a fault under a steady stress.
        load = bool(row.definition.get("pulse_hz")), standard.tagged(row.name, "stress")
        own = states[worker.device, load]
        if seen := worker.telemetry:
            own.add((seen.get("pcie_generation"), seen.get("pcie_width")))
            if reasons := seen.get("throttle_reasons"):
                own.update(set(reasons) - USUAL_REASONS)
        if worker.digests:
            own.add(repr(worker.digests))
    limits = [
        spec.gpus.max_corrected_ecc_errors,
        *(one.max_errors for one in (spec.infiniband, spec.rdma) if one),
    ]
    allowed = math.inf if all(limit is None for limit in limits) else 0
    was_cut = node.status != "complete" or len(node.health) > 1
    had_trouble = was_cut or any(r.status == "failed" or r.attempts for r in node.rows)
    facts = (
        (had_trouble or any(map(_has_uneven_network, node.rows))) and started,
        node.machine.model_dump(exclude={"gpus", "notes", "container", "network_adapters"}),
        [_of_row(row) for row in node.rows],
        {key: sorted(map(str, own)) for key, own in states.items()},
        [list(_of_segment(segment, allowed)) for segment in node.health],
    )
    return blake2b(ascii(facts).encode(), digest_size=12).digest()


def _has_uneven_network(row: BriefRow) -> bool:
    """Which of its links are at fault shows only when the rules are applied."""
    speeds = [link.get("gb_s") or 0 for link in row.links]
    speeds += [case["perf"] for case in row.cases if row.plan == "nodes" and case.get("members")]
    latencies = [us for link in row.links if (us := link.get("latency_us"))]
    is_late = bool(latencies) and max(latencies) > LATENCY_FACTOR * min(latencies)
    return is_late or (bool(speeds) and min(speeds) < EVEN_LINKS * max(speeds))


def _of_row(row: BriefRow) -> object:
    pairs = [case["perf"] for case in row.cases if case.get("members")]
    is_uneven = bool(pairs) and min(pairs) < EVEN_LINKS * max(pairs)
    slowest = is_uneven and min(row.cases, key=lambda case: case["perf"]).get("members")
    return row.name, row.status, row.wrong_result, row.batch_size, row.transports, slowest


def _of_segment(segment: dict[str, Any], allowed: float) -> Iterator[object]:
    before = segment.get("before")
    yield from _changes(before, segment.get("after") or {}, "", allowed)
    log = segment.get("kernel_log")
    yield log and [(line.get("uptime_s"), line.get("text")) for line in log.get("lines", ())]


def _changes(
    before: Any, after: Any, key: str, allowed: float, rise: float | None = None
) -> Iterator[object]:
    """What two snapshots say under one key. Within a counter, a `rise` up to this size is no news.

    `allowed` is that size for ORDERED_SUMS.
    """
    rise = allowed if key in ORDERED_SUMS else TRICKLES.get(key, 0) if key in SUMS else rise
    if isinstance(before, dict) and isinstance(after, dict):
        for inner in before | after:
            first, last = before.get(inner), after.get(inner)
            if (first or last or first != last) and inner not in DRIFTING:
                yield inner
                yield from _changes(first, last, inner, allowed, rise)
    elif key in ("gpus", "ports") and isinstance(after, list) and len(before or ()) == len(after):
        for first, last in zip(before or (), after, strict=True):
            yield from _changes(first, last, "", allowed)
    elif not (isinstance(before, int | float) and isinstance(after, int | float)):
        yield before, after
    elif key == "memory_used_mib":
        yield before // 1024
    elif key == "link_error_rate":
        yield max(before, after, SOUND_ERROR_RATE)
    else:
        is_quiet = rise is not None and after - before <= rise
        yield len(f"{after:.0f}") if is_quiet else (before, after)  # a total counts by its digits
