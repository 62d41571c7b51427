"""A row's rate as a share of its cards' datasheet peak."""

from collections.abc import Sequence
from statistics import fmean

from appliance.hardware.model import Device, Machine
from appliance.hardware.peaks import Figure, whole_card
from appliance.results.model import Row

BUILT_IN = "benchmarks."
# Other precisions name their own peak.
PRODUCTS_IN = {"tf32-fp16": "fp16", "fp16-weights": "fp16", "bf16-weights": "bf16"}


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


def mfu_pct(row: Row, nodes: Sequence[Sequence[Device]]) -> float | None:
    """The model's FLOP/s for each GPU, over the cards' peak in the precision that ran.

    `nodes` has the GPUs of each node of the job. None unless every GPU behind the figure has such a peak.
    """
    if row.model_tflop_s is None or row.precision is None:
        return None
    cards = {(node, gpu.index): whole_card(gpu) for node, gpus in enumerate(nodes) for gpu in gpus}
    peaks = []
    for place in {(worker.node, worker.device) for worker in row.devices if worker.status == "ok"}:
        card = cards.get(place)
        if not card or not (peak := card.peak.get(PRODUCTS_IN.get(row.precision, row.precision))):
            return None
        peaks.append(peak.value)
    return 100 * row.model_tflop_s / (fmean(peaks) if row.plan == "each" else sum(peaks))
