"""Checks of each GPU's memory errors and its settings, before and after the run."""

import re

from appliance.hardware.model import Device
from appliance.judge.claim_evidence import ClaimEvidence
from appliance.judge.kinds import is_datacentre, is_virtual_function, usual_power_limit_w
from appliance.judge.model import Status, amount
from appliance.judge.rules.order import at_least
from appliance.judge.rules.readings import UNREAD, GpuReadings
from appliance.judge.rules.registry import DCGM, OURS, RetestPlan, Rule, Ruling
from appliance.judge.rules.remedies import REPLACE, RESET
from appliance.words import counted

MAX_REMAPPED_ROWS = 512
MAX_RETIRED_PAGES = 63  # NVIDIA's; amdgpu applies a limit of its own
CORRECTED_STORM, FEW_CORRECTED = 1_000_000, 5
MAX_CORRECTED_IN_LIFE, MAX_CORRECTED_IN_SRAM = 20_000_000, 10_000
POWER_SLACK = 0.99  # limits are rounded to whole watts
IDLE_MIB = 1024  # above what drivers keep for themselves, which older ones count as used
DESKTOP_MIB, DESKTOP_SHARE = 4096, 0.25  # what a desktop may hold: this much, or this share of the card
SHARES_HOST_MEMORY = re.compile(r"\b(GH200|GB10|GB200|GB300|MI300A)\b")
SOLD_AS_NEW = "A card that is sold as new should have none."


@Rule(
    "ecc",
    "gpu",
    "snapshot",
    REPLACE,
    source=DCGM,
    spec_keys=("gpus.max_lifetime_ecc_errors",),
    fault="permanent",
    retest=RetestPlan("memory-test", ClaimEvidence.rows_with_xids),
)
def ecc(one: GpuReadings) -> Ruling:
    """FAIL if a GPU had an uncorrectable error since the driver was loaded, or more than
    `gpus.max_lifetime_ecc_errors` in its life. An error from before the driver was loaded is a NOTE.
    """
    lifetime = one.seen("ecc_uncorrected_lifetime")
    rises = [one.rise("ecc_uncorrected"), one.rise("ecc_uncorrected_lifetime")]
    new = max([*(rise or 0 for rise in rises), lifetime[-1] - lifetime[0] if lifetime else 0])
    since_loading = one.highest("ecc_uncorrected")
    if count := new or since_loading:
        when = "during the run" if new else "since the driver was loaded"
        return one.says("FAIL", f"{counted(count, 'uncorrectable ECC error')} {when}", None, count, 0)
    if rises == [None, None]:
        why = "ECC is off" if one.gpu.ecc is False else "its ECC counters could not be read"
        needed = one.order.ecc if one.order.ecc is not None else _always_has_ecc(one.gpu)
        next_step = (
            "Turn ECC on and check that `bench info` reads the GPU, or set gpus.ecc to false in the spec."
        )
        return one.says("INCONCLUSIVE", why, next_step) if needed else one.says("NOT_CHECKED", why)
    old, limit = max(lifetime, default=None), one.order.max_lifetime_ecc_errors
    if old is None and limit is not None:
        return one.says("INCONCLUSIVE", "its lifetime count of ECC errors is not known", None, None, limit)
    if not old:
        return one.says("PASS", "no uncorrectable ECC error", None, 0, 0)
    message = f"{counted(old, 'uncorrectable ECC error')} earlier in its life, and none now"
    if limit is None:
        return one.says("NOTE", message, SOLD_AS_NEW, old)
    return one.says("FAIL" if old > limit else "PASS", message, None, old, limit)


@Rule(
    "ecc-corrected",
    "gpu",
    "snapshot",
    REPLACE,
    source="Azure's node checks; the million is ours",
    spec_keys=("gpus.max_corrected_ecc_errors",),
    retest=RetestPlan("memory-test"),
)
def ecc_corrected(one: GpuReadings) -> Ruling | None:
    """FAIL on more than a million corrected errors since the driver was loaded, 20 million in the card's
    life, or 10,000 in its SRAM. `gpus.max_corrected_ecc_errors` replaces the first, with a limit for the run.
    Fewer errors are a NOTE, but for up to five from before the driver was loaded.
    """
    ordered = one.order.max_corrected_ecc_errors if "load" in one.node.has else None
    rise, since_loading = one.rise("ecc_corrected"), one.highest("ecc_corrected")
    if rise is None and ordered is not None:
        return one.says("INCONCLUSIVE", UNREAD, "Turn ECC on.", None, ordered)
    counts = {  # each with its limit
        "during the run": (rise or 0, ordered),
        "since the driver was loaded": (since_loading, CORRECTED_STORM if ordered is None else None),
        "in its life": (one.highest("ecc_corrected_lifetime"), MAX_CORRECTED_IN_LIFE),
        "in its SRAM": (one.highest("sram_corrected_lifetime"), MAX_CORRECTED_IN_SRAM),
    }
    listed = ", ".join(f"{count:,.0f} {when}" for when, (count, _) in counts.items() if count)
    if not listed:
        return None if rise is None else one.says("PASS", "no corrected ECC error", None, 0, ordered)
    message = f"corrected ECC errors: {listed}"
    for count, limit in counts.values():
        if limit is not None and count > limit:
            return one.says("FAIL", message, None, count, limit)
    measured = next(count for count, _ in counts.values() if count)
    status: Status = "NOTE" if since_loading or measured > FEW_CORRECTED else "PASS"
    return one.says(status, message, "See whether a longer --burn adds more.", measured, ordered)


def _always_has_ecc(gpu: Device) -> bool:
    return gpu.kind != "cpu" and is_datacentre(gpu) and not is_virtual_function(gpu)


@Rule(
    "remapping",
    "gpu",
    "snapshot",
    REPLACE,
    source=DCGM,
    spec_keys=("gpus.max_remapped_rows",),
    fault="permanent",
)
def remapping(one: GpuReadings) -> Ruling:
    """FAIL if a row remap or page retirement is pending or has failed. A GPU also fails with 512 remapped
    rows, with more than `gpus.max_remapped_rows`, or on NVIDIA with 63 retired pages. Fewer are a NOTE.
    """
    ordered = one.order.max_remapped_rows
    rows, pages = one.highest("remapped_rows"), one.highest("retired_pages")
    out_of_use = f"{rows or pages} bad rows or pages of memory are out of use"
    if any(one.seen("repair_failed")):
        return one.says("FAIL", "bad memory could not be taken out of use")
    if rows >= MAX_REMAPPED_ROWS:
        return one.says("FAIL", f"{rows} rows of memory are remapped", None, rows, MAX_REMAPPED_ROWS)
    if pages >= MAX_RETIRED_PAGES and one.gpu.kind == "cuda":
        return one.says("FAIL", f"{pages} pages of memory are retired", None, pages, MAX_RETIRED_PAGES)
    if ordered is not None and (rows or pages) > ordered:
        return one.says("FAIL", f"{out_of_use}, where {ordered} are allowed", None, rows or pages, ordered)
    if any(one.seen("repair_pending")):
        return one.says(
            "FAIL", "bad memory will be taken out of use at the next reset", RESET, action="reset"
        )
    if one.last("repair_pending") is None and ordered is not None:
        return one.says("INCONCLUSIVE", "its remapped rows are not known", None, None, ordered)
    if one.last("repair_pending") is None:
        return one.unread("its remapped rows", expected=one.order.ecc is not False)
    if rows or pages:
        return one.says("NOTE" if ordered is None else "PASS", out_of_use, SOLD_AS_NEW, rows or pages)
    return one.says("PASS", "no bad memory is remapped, retired or waiting to be", None, 0)


@Rule(
    "power-limit",
    "gpu",
    "snapshot",
    "Restore the default, or put the agreed limit under gpus.min_power_limit_w in the spec.",
    "configure",
    source=OURS,
    spec_keys=("gpus.min_power_limit_w",),
)
def power_limit(one: GpuReadings) -> Ruling:
    """FAIL if the power limit is below the card's default. A GH200 may have 700 W."""
    limit_w = min(one.seen("power_limit_w"), default=one.gpu.power_limit_w)
    if one.order.min_power_limit_w is not None:
        return at_least("watts of power limit", limit_w, one.order.min_power_limit_w, one.gpu)
    default_w = max(one.seen("default_power_limit_w"), default=None)
    if not limit_w or not default_w:
        return one.unread("its power limit", expected=one.gpu.kind == "cuda")
    least_w = usual_power_limit_w(one.gpu, default_w)
    low = limit_w < POWER_SLACK * least_w
    message = f"its power limit is {amount(limit_w)} W, and its default {amount(default_w)} W"
    return one.says("FAIL" if low else "PASS", message, None, limit_w, least_w)


@Rule("other-process", "gpu", "load", "Stop the other process, and start a new run.", "rerun", source=OURS)
def other_process(one: GpuReadings) -> Ruling:
    """FAIL if more than 1 GiB of GPU memory was in use before the run. A card that drives a desktop may have
    4 GiB, or a quarter of its memory, in use.
    """
    # A container cannot list the processes that hold the memory.
    gpu = one.gpu
    read = (before.memory_used_mib for before, _ in one.snapshots)
    if (used_mib := max((mib for mib in read if mib is not None), default=None)) is None:
        return one.says("NOT_CHECKED", UNREAD)
    if used_mib <= IDLE_MIB:
        return one.says("PASS", "its memory was free before the run", None, used_mib, IDLE_MIB)
    message = f"{amount(used_mib)} MiB were in use before the run"
    if gpu.partition == "vgpu" or SHARES_HOST_MEMORY.search(gpu.model or ""):
        message += ", which is normal on this kind of GPU"
        return one.says("NOT_CHECKED", message, None, used_mib)
    limit_mib = IDLE_MIB
    if any(one.seen("drives_display")):
        limit_mib = max(DESKTOP_MIB, int(DESKTOP_SHARE * (gpu.memory_mib or 0)))
        if used_mib <= limit_mib:
            return one.says("PASS", f"{message}, by a desktop", None, used_mib, limit_mib)
    return one.says("FAIL", f"{message}, by another process", None, used_mib, limit_mib)
