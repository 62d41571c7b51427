"""Checks of each GPU's memory errors and its settings, before and after the run."""

import re
from collections.abc import Iterator

from appliance.hardware.peaks import card_of
from appliance.judge.evidence import NodeEvidence
from appliance.judge.kinds import is_datacentre
from appliance.judge.model import Check, Status, amount
from appliance.judge.rules.flags import FLAGS
from appliance.judge.rules.gpu_links import GPU_LINKS
from appliance.judge.rules.host import presence_checks
from appliance.judge.rules.order import at_least
from appliance.judge.rules.readings import UNREAD, GpuChecks, GpuReadings
from appliance.judge.rules.table import CHECKS, RESET
from appliance.judge.spec.model import Spec
from appliance.words import counted

MAX_REMAPPED_ROWS = 512
MAX_RETIRED_PAGES = 63  # NVIDIA's; amdgpu applies a limit of its own
POWER_SLACK = 0.99  # limits are rounded to whole watts
IDLE_MIB = 1024  # above what drivers keep for themselves, which older ones count as used
DESKTOP_MIB, DESKTOP_SHARE = 4096, 0.25  # what a desktop may hold: this much, or this share of the card
SHARES_HOST_MEMORY = re.compile(r"\b(GH200|GB10|GB200|GB300|MI300A)\b")
SOLD_AS_NEW = "A card that is sold as new should have none."
COUNTERS = GpuChecks()


def counter_checks(node: NodeEvidence, spec: Spec) -> Iterator[Check]:
    yield from presence_checks(node)
    for checks in (COUNTERS, FLAGS, GPU_LINKS):
        yield from checks.run(node, spec)


@COUNTERS.add
def _ecc(one: GpuReadings) -> Check:
    lifetime = one.seen("ecc_uncorrected_lifetime")
    rises = [
        one.rise(lambda snapshot: snapshot.ecc_uncorrected),
        one.rise(lambda snapshot: snapshot.ecc_uncorrected_lifetime),
    ]
    new = max([*(rise or 0 for rise in rises), lifetime[-1] - lifetime[0] if lifetime else 0])
    since_loading = max(one.seen("ecc_uncorrected"), default=0)
    if count := new or since_loading:
        when = "during the run" if new else "since the driver was loaded"
        return one.says("ecc", "FAIL", f"{_errors(count, 'uncorrectable ECC')} {when}", None, count, 0)
    if rises == [None, None]:
        why = "ECC is off" if one.gpu.ecc is False else "its ECC counters could not be read"
        needed = (
            one.order.ecc
            if one.order.ecc is not None
            else is_datacentre(one.gpu) and not _is_virtual_function(one)
        )
        next_step = (
            "Turn ECC on and check that `bench info` reads the GPU, or set gpus.ecc to false in the spec."
        )
        return (
            one.says("ecc", "INCONCLUSIVE", why, next_step) if needed else one.says("ecc", "NOT_CHECKED", why)
        )
    old, limit = max(lifetime, default=None), one.order.max_lifetime_ecc_errors
    if old is None and limit is not None:
        return one.says(
            "ecc", "INCONCLUSIVE", "its lifetime count of ECC errors is not known", None, None, limit
        )
    if not old:
        return one.says("ecc", "PASS", "no uncorrectable ECC error", None, 0, 0)
    message = f"{_errors(old, 'uncorrectable ECC')} earlier in its life, and none now"
    if limit is None:
        return one.says("ecc", "NOTE", message, SOLD_AS_NEW, old)
    return one.says("ecc", "FAIL" if old > limit else "PASS", message, None, old, limit)


@COUNTERS.add
def _ecc_corrected(one: GpuReadings) -> Check | None:
    name, limit = "ecc-corrected", one.order.max_corrected_ecc_errors
    rise = one.rise(lambda snapshot: snapshot.ecc_corrected)
    if rise is None and limit is not None:
        return one.says(name, "INCONCLUSIVE", UNREAD, "Turn ECC on.", None, limit)
    counts = {
        "during the run": rise,
        "since the driver was loaded": one.highest(lambda snapshot: snapshot.ecc_corrected),
        "in its life": one.highest(lambda snapshot: snapshot.ecc_corrected_lifetime),
    }
    listed = ", ".join(f"{count:,.0f} {when}" for when, count in counts.items() if count)
    if not listed:
        return None if limit is None else one.says(name, "PASS", "no corrected ECC error", None, 0, limit)
    status: Status = "FAIL" if limit is not None and (rise or 0) > limit else "NOTE"
    measured = next(filter(None, counts.values()))
    return one.says(name, status, f"corrected ECC errors: {listed}", CHECKS[name].remedy, measured, limit)


def _is_virtual_function(one: GpuReadings) -> bool:
    card = card_of(one.gpu)
    return bool(card and card.virtual)


def _errors(count: float, kind: str) -> str:
    return counted(count, f"{kind} error")


@COUNTERS.add
def _repairs(one: GpuReadings) -> Check:
    name, ordered = "remapping", one.order.max_remapped_rows
    rows, pages = (max(one.seen(field), default=0) for field in ("remapped_rows", "retired_pages"))
    out_of_use = f"{rows or pages} bad rows or pages of memory are out of use"
    if any(one.seen("repair_failed")):
        return one.says(name, "FAIL", "bad memory could not be taken out of use")
    if rows >= MAX_REMAPPED_ROWS:
        return one.says(name, "FAIL", f"{rows} rows of memory are remapped", None, rows, MAX_REMAPPED_ROWS)
    if pages >= MAX_RETIRED_PAGES and one.gpu.kind == "cuda":
        return one.says(name, "FAIL", f"{pages} pages of memory are retired", None, pages, MAX_RETIRED_PAGES)
    if ordered is not None and (rows or pages) > ordered:
        return one.says(
            name, "FAIL", f"{out_of_use}, where {ordered} are allowed", None, rows or pages, ordered
        )
    if any(one.seen("repair_pending")):
        return one.says(
            name, "FAIL", "bad memory will be taken out of use at the next reset", RESET, action="reset"
        )
    if one.last("repair_pending") is None and ordered is not None:
        return one.says(name, "INCONCLUSIVE", "its remapped rows are not known", None, None, ordered)
    if one.last("repair_pending") is None:
        return one.unread(name, "its remapped rows", expected=one.order.ecc is not False)
    if rows or pages:
        return one.says(name, "NOTE" if ordered is None else "PASS", out_of_use, SOLD_AS_NEW, rows or pages)
    return one.says(name, "PASS", "no bad memory is remapped, retired or waiting to be", None, 0)


@COUNTERS.add
def _power_limit(one: GpuReadings) -> Check:
    limit_w = min(one.seen("power_limit_w"), default=one.gpu.power_limit_w)
    if one.order.min_power_limit_w is not None:
        return at_least("power-limit", "watts of power limit", limit_w, one.order.min_power_limit_w, one.gpu)
    default_w = max(one.seen("default_power_limit_w"), default=None)
    if not limit_w or not default_w:
        return one.unread("power-limit", "its power limit", expected=one.gpu.kind == "cuda")
    low = limit_w < POWER_SLACK * default_w
    message = f"its power limit is {amount(limit_w)} W, and its default {amount(default_w)} W"
    return one.says("power-limit", "FAIL" if low else "PASS", message, None, limit_w, default_w)


@COUNTERS.add
def _other_process(one: GpuReadings) -> Check:
    """Memory in use before the first row. A container cannot list the processes that hold it."""
    gpu = one.gpu
    used_mib = max((before.memory_used_mib or 0 for before, _, _ in one.snapshots), default=0)
    if all(before.memory_used_mib is None for before, _, _ in one.snapshots):
        return one.says("other-process", "NOT_CHECKED", UNREAD)
    if used_mib <= IDLE_MIB:
        return one.says(
            "other-process", "PASS", "its memory was free before the run", None, used_mib, IDLE_MIB
        )
    message = f"{amount(used_mib)} MiB were in use before the run"
    if gpu.partition == "vgpu" or SHARES_HOST_MEMORY.search(gpu.model or ""):
        message += ", which is normal on this kind of GPU"
        return one.says("other-process", "NOTE", message, None, used_mib)
    limit_mib = IDLE_MIB
    if any(one.seen("drives_display")):
        limit_mib = max(DESKTOP_MIB, int(DESKTOP_SHARE * (gpu.memory_mib or 0)))
        if used_mib <= limit_mib:
            return one.says("other-process", "PASS", f"{message}, by a desktop", None, used_mib, limit_mib)
    return one.says("other-process", "FAIL", f"{message}, by another process", None, used_mib, limit_mib)
