"""A row's rate as a share of its cards' datasheet peak."""

from appliance.hardware.model import Device, Machine
from appliance.hardware.peaks import Figure, whole_card
from appliance.results.model import Row

BUILT_IN = "benchmarks."


def peak_of(row: Row, gpu: Device) -> Figure | None:
    """A user's workload or precision under a built-in name is other work, and has none."""
    card = whole_card(gpu)
    built_in = str(row.definition.get("workload")).startswith(BUILT_IN) and row.precision in (None, row.name)
    return (
        card.peak.get(row.name) if card and built_in and row.size == "full" and row.plan == "each" else None
    )


def share_of_peak_pct(row: Row, machine: Machine) -> float | None:
    """None unless all the GPUs that ran it have one and the same peak."""
    used = {worker.device for worker in row.devices}
    peaks = {peak_of(row, gpu) for gpu in machine.gpus if gpu.index in used}
    peak = peaks.pop() if len(peaks) == 1 else None
    return 100 * row.perf / peak.value if peak and row.perf else None
