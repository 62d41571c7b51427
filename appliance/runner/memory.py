"""The memory that a benchmark needs, and the largest batch at which it fits these devices."""

import math
from typing import NamedTuple

from appliance.catalog.footprints import footprint_of
from appliance.catalog.model import Benchmark
from appliance.hardware.limits import usable_memory_mib
from appliance.hardware.sysfs import MIB
from appliance.runner.devices import DeviceSet

# Of each parameter, what every rank holds whole: 16-bit weights, and under ZeRO-1 their gradients.
UNSHARDED_BYTES = {"zero1": 4, "zero2": 2, "zero3": 0, "fsdp": 0, "fsdp-offload": 0, "tensor": 0}
BESIDE_A_CACHE_MIB = 1024  # a prefill's activations
CONTEXT_MIB = 512  # of a GPU's memory, which CUDA or ROCm keeps for itself
NEARLY_FULL = 0.9  # of a GPU's memory. Above this, the allocator's gaps decide whether a row fits.


class Shortage(NamedTuple):
    """A place that has less memory than a benchmark needs."""

    place: str
    need_mib: float
    have_mib: float


def memory_need_mib(benchmark: Benchmark, ranks: int, *, measured: bool = True) -> tuple[float, float]:
    """What one rank needs on its device and on the host.

    It is the row's measured peak, if there is one and `measured` allows it. Otherwise it is a lower bound.
    """
    footprint = footprint_of(benchmark) if measured else None
    if footprint and (peak_mib := footprint.peak_mib(ranks, benchmark.batch_size or 1)) is not None:
        return peak_mib, 0
    whole = benchmark.bytes_per_parameter
    copied = {"ddp": whole, **UNSHARDED_BYTES}[benchmark.strategy]
    mib = (benchmark.parameters or 0) / MIB * (min(copied, whole) + max(0, whole - copied) / ranks)
    if benchmark.bytes_per_item:
        sharing = ranks if benchmark.strategy == "tensor" else 1
        mib += (benchmark.batch_size or 1) * benchmark.bytes_per_item / MIB / sharing + BESIDE_A_CACHE_MIB
    return (0, mib) if benchmark.strategy == "fsdp-offload" else (mib, 0)


def shortage(benchmark: Benchmark, rig: DeviceSet, ranks: int, *, compile: bool) -> Shortage | None:
    """The host or the first device on which the benchmark cannot fit. `compile` is the flag's."""
    seats, footprint = rig.seats[: benchmark.devices], footprint_of(benchmark)
    as_measured = rig.kind != "cpu" and footprint is not None and (footprint.compiled or not compile)
    device_mib, host_mib = memory_need_mib(benchmark, ranks, measured=as_measured)
    if rig.kind == "cpu":
        device_mib, host_mib = 0, device_mib + host_mib
    places = [("this machine or container", host_mib * len(seats), usable_memory_mib())]
    places += [
        (seat.device.label, device_mib, max(0, total_mib - CONTEXT_MIB))
        for seat in seats
        if (total_mib := seat.probed.memory_mib) is not None
    ]
    return next(
        (Shortage(name, need, have) for name, need, have in places if have is not None and need > have), None
    )


def nearly_fills(benchmark: Benchmark, rig: DeviceSet, ranks: int) -> bool:
    """Whether the benchmark may not fit even at batch 1."""
    need_mib, _ = memory_need_mib(benchmark.model_copy(update={"batch_size": 1}), ranks)
    return any(need_mib > NEARLY_FULL * (seat.probed.memory_mib or math.inf) for seat in rig.seats)


def fitting_batch(benchmark: Benchmark, rig: DeviceSet, ranks: int, *, compile: bool) -> Benchmark:
    """The benchmark with its batch halved until it fits. At batch 1 it may still not fit."""
    while (benchmark.batch_size or 1) > 1 and shortage(benchmark, rig, ranks, compile=compile):
        benchmark = benchmark.model_copy(update={"batch_size": (benchmark.batch_size or 1) // 2})
    return benchmark
