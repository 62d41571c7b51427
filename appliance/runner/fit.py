"""Whether a benchmark can run on these devices, and in what precision."""

from appliance.catalog.model import Benchmark
from appliance.hardware.limits import usable_memory_mib
from appliance.runner.devices import Rig

WITHOUT_TF32 = {"tf32": "fp32", "tf32-fp16": "fp16"}
MIB = 1024 * 1024


def obstacle(benchmark: Benchmark, rig: Rig) -> str | None:
    """The reason to skip it, if there is one."""
    seats = rig.seats[: benchmark.devices]
    if benchmark.devices and benchmark.devices > len(seats):
        return f"needs {benchmark.devices} devices, and there are {len(seats)}"
    named_for_tf32 = benchmark.precision == "tf32" and benchmark.name.rpartition("-")[2] == "tf32"
    for seat in seats:
        name = "the CPU" if rig.kind == "cpu" else seat.device.label
        if named_for_tf32 and not seat.probed.tf32:
            return f"{name} has no TF32"
        if rig.kind != "cpu" and "bf16" in (benchmark.precision or "") and not seat.probed.bf16:
            return f"{name} has no bf16"

    # A lower bound: activations come on top, and for those a smaller batch is tried.
    need_mib = (benchmark.parameters or 0) * benchmark.bytes_per_parameter / MIB
    if rig.kind == "cpu":
        need_mib, room = need_mib * len(seats), {"this machine or container": usable_memory_mib()}
    else:
        room = {seat.device.label: seat.probed.memory_mib for seat in seats}
    for name, have_mib in room.items():
        if have_mib is not None and need_mib > have_mib:
            return (
                f"weights and optimizer state need {need_mib / 1024:.1f} GiB of memory, "
                f"and {name} has {have_mib / 1024:.1f}"
            )
    return None


def precision_for(benchmark: Benchmark, rig: Rig) -> str | None:
    """What all the devices will run. TF32 is a permission, and a CPU is very slow in some 16-bit types."""
    if benchmark.precision is None:
        return None
    name: str = benchmark.precision
    abilities = [seat.probed for seat in rig.seats[: benchmark.devices]]
    if not all(probed.tf32 for probed in abilities):
        name = WITHOUT_TF32.get(name, name)
    slow_on_cpu = name == "fp16" or ("bf16" in name and not abilities[0].bf16)
    return "fp32" if rig.kind == "cpu" and slow_on_cpu and not benchmark.exact_precision else name
