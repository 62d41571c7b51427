"""What a rehearsal holds against a row: its result, beside what the null GPU saw its workers do."""

from appliance.results.warnings import WarningCode
from appliance.runner.memory import NEARLY_FULL
from tests.null_gpu.known import is_known_wait

FALLBACKS = (WarningCode.NOT_CAPTURED, WarningCode.NOT_COMPILED, WarningCode.KERNEL_FALLBACK)
# By the name in a row's `kernels`, a part of the name of a kernel that must then have run.
EVIDENCE = {"triton": "attend_to_split", "varlen": "flash", "flash": "flash", "cudnn": "cudnn graph"}
PRODUCT_TYPES = {"tf32-fp16": "fp16", "fp16-weights": "fp16", "bf16-weights": "bf16"}
MEMORY_TOLERANCE = 0.1
NEARLY_FULL_UNDER_FSDP = 0.75  # each of its streams has a cache of memory, which leaves wider gaps
WORKSPACES_MIB = 100  # cuBLAS's differ from card to card, which shows in a small row


def row_faults(row, expected, records, card_mib):
    """`expected` is what `bench list --json` said would happen. `records` are those of the row's workers."""
    ran_out = row.skip_code == "batch-does-not-fit" or (
        row.status == "ok" and row.batch_size != expected["batch_size"]
    )
    share = NEARLY_FULL_UNDER_FSDP if row.definition.get("strategy") == "fsdp" else NEARLY_FULL
    if ran_out and (expected["memory_mib"] or 0) > share * card_mib:
        return
    if row.status != "ok":
        yield f"{row.status}: {row.reason}"
        return
    if row.batch_size != expected["batch_size"]:
        yield f"it ran at batch {row.batch_size}, and was listed for batch {expected['batch_size']}"
    yield from (f"{one.code}: {one.evidence}" for one in row.findings if one.code in FALLBACKS)
    records = [record for record in records if record.batch_size == row.batch_size]
    if not records:
        yield "no worker ran on the null GPU"
    yield from dict.fromkeys(fault for record in records for fault in _worker_faults(row, expected, record))


def count_faults(row, entry):
    if row.status == "ok" and entry.parameters not in (None, row.parameters):
        yield f"it has {row.parameters} parameters, and the catalog gives {entry.parameters}"


def is_near(peak_mib, stated_mib):
    return abs(stated_mib - peak_mib) <= max(MEMORY_TOLERANCE * peak_mib, WORKSPACES_MIB)


def _worker_faults(row, expected, record):
    for place in record.waits:
        if not is_known_wait(row.name, place):
            yield f"the host waits for the GPU in a timed step, in {place}"
    yield from _unrecorded_fallbacks(row, record)
    if expected["memory_mib"] and not is_near(record.peak_mib, expected["memory_mib"]):
        yield f"its peak is {record.peak_mib:.0f} MiB, and footprints.yaml gives {expected['memory_mib']}"


def _unrecorded_fallbacks(row, record):
    def ran(part_of_name):
        return any(part_of_name in name for name in record.kernels)

    if not record.kernels:
        yield "its timed steps ran nothing on the GPU"
    if record.allocator_retries and not row.has_finding(WarningCode.MEMORY_TIGHT):
        yield "the allocator ran short in a timed step, and the row does not say so"
    if row.compiled and not ran("triton_"):
        yield "it says that it was compiled, and ran no compiled kernel"
    if row.captured and "graph" not in record.kernels:
        yield "it says that it was captured, and launched no graph"
    for part, name in row.kernels.items():
        if name in EVIDENCE and not ran(EVIDENCE[name]):
            yield f"it says that {part} ran on the {name} kernel, which did not run"
    if record.unfused_attention and "unfused" not in row.kernels.values():
        yield "attention fell back to torch's unfused kernel, and the row does not say so"
    wanted = PRODUCT_TYPES.get(row.precision, row.precision)
    if wanted and ran("product ") and not ran(f"product {wanted}"):
        yield f"it says {row.precision}, and ran no matrix product in {wanted}"
    if row.precision and not row.precision.startswith("tf32") and ran("product tf32"):
        yield f"it says {row.precision}, and ran matrix products in TF32"
