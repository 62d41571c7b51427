"""What a result records about hardware. Unknown is null: never 0, -1 or a plausible default."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Kind = Literal["cuda", "rocm", "cpu"]

# The reasons that taint a result. Idling and the ordinary power cap are how a healthy card behaves.
SLOWDOWN_REASONS = ("hw_slowdown", "sw_thermal", "hw_thermal", "power_brake")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Device(Record):
    """What one worker runs on: a GPU, a slice of one, or a share of the CPU."""

    kind: Kind
    index: int  # the number that --gpus takes
    model: str | None = None
    uuid: str | None = None
    serial: str | None = None
    pci_address: str | None = None  # 0000:53:00.0
    pci_id: str | None = None  # vendor:device, 10de:2330
    vbios: str | None = None
    driver: str | None = None
    memory_mib: int | None = None
    architecture: str | None = None  # 9.0, gfx942
    power_limit_w: float | None = None
    max_clock_mhz: int | None = None
    max_pcie_generation: int | None = None
    max_pcie_width: int | None = None
    c2c_gb_s: float | None = None  # each way, over the active NVLink-C2C links to the host's CPU
    compute_units: int | None = None  # SMs or CUs; of a slice, its own
    peak_memory_gb_s: float | None = None  # from the bus's width and top clock; of a slice, its least share
    max_memory_temperature_c: float | None = None  # the card's own limit
    ecc: bool | None = None
    partition: str | None = None  # mig, vgpu, or AMD's mode such as cpx; null for a whole card
    parent_uuid: str | None = None  # the card that a MIG slice is cut from
    linked_to: tuple[str, ...] | None = None  # each NVLink's or xGMI link's far end: a PCI address, or switch

    @property
    def label(self) -> str:
        return f"{'CPU' if self.kind == 'cpu' else 'GPU'} {self.index}"


class LeftOutGpu(Record):
    """A GPU that the driver counts and that no worker can use."""

    index: int
    cause: Literal["lost", "forbidden", "no-mig-slice", "error"]


class PcieHop(Record):
    """A PCI function on the way to a device, and its link. Both ends of a link are hops, and both show it."""

    address: str
    generation: int | None = None  # as trained now. An idle GPU steps its own link down.
    width: int | None = None
    max_generation: int | None = None  # of this end alone
    max_width: int | None = None


class BusGpu(Record):
    """A GPU on the PCI bus, whether or not this process may use it."""

    address: str
    pci_id: str
    driver: str | None = None  # the kernel's: nvidia, amdgpu, vfio-pci; null if none is bound
    answers: bool | None = None  # false if its configuration space reads as all ones
    numa_node: int | None = None
    bridges: tuple[str, ...] = ()  # the root complex, such as pci0000:00, then each bridge down to the card
    slot_width: int | None = None  # the most lanes that the port above the card has
    pcie_path: tuple[PcieHop, ...] = ()  # from the root port down to the card itself


class HostSettings(Record):
    """Settings that can slow the traffic between GPUs and adapters."""

    acs_bridges: list[str] | None = None  # those above a GPU that redirect its peers' traffic; needs root
    iommu: Literal["off", "passthrough", "translated"] | None = None  # as it applies to the GPUs
    gpu_direct: Literal["peermem", "dma-buf", "none"] | None = None  # how an adapter reaches GPU memory
    governor: str | None = None  # of the CPUs' frequency
    governor_driver: str | None = None
    debugger_variables: list[str] = []  # the names of those that are set for bench


class Reading(Record):
    """One look at one device. Power and energy are null for a partition: the meter is the whole card's."""

    time_s: float  # time.monotonic()
    power_w: float | None = None
    energy_j: float | None = None  # a counter: only differences mean anything
    temperature_c: float | None = None
    memory_temperature_c: float | None = None
    clock_mhz: float | None = None
    memory_clock_mhz: float | None = None
    utilization_pct: float | None = None
    memory_used_mib: float | None = None
    throttle_reasons: list[str] | None = None  # empty means none; null means unknown
    pcie_generation: int | None = Field(None, ge=0, lt=2**64)
    pcie_width: int | None = Field(None, ge=0, lt=2**64)


class Telemetry(Record):
    """One device over one timed window."""

    readings: int = 0  # how many fell inside the window
    mean_power_w: float | None = None
    max_power_w: float | None = None
    energy_j: float | None = None
    max_temperature_c: float | None = None
    max_memory_temperature_c: float | None = None
    mean_clock_mhz: float | None = None
    min_clock_mhz: float | None = None
    mean_utilization_pct: float | None = None
    max_memory_used_mib: float | None = None
    throttle_reasons: list[str] | None = None
    pcie_generation: int | None = None  # the highest seen, since an idle link steps down
    pcie_width: int | None = None

    @property
    def slowdown_reasons(self) -> list[str]:
        return [reason for reason in self.throttle_reasons or () if reason in SLOWDOWN_REASONS]


class Cpu(Record):
    model: str | None = None
    architecture: str | None = None
    microcode: str | None = None
    cores: int | None = None
    threads: int | None = None
    sockets: int | None = None


class Board(Record):
    system: str | None = None  # the vendor and name of the whole product
    motherboard: str | None = None
    bios: str | None = None
    uuid: str | None = None  # only root may read it, and the serials
    system_serial: str | None = None  # of the whole product: the service tag
    chassis_serial: str | None = None
    motherboard_serial: str | None = None


class Disk(Record):
    name: str
    model: str | None = None
    size_mib: int | None = None
    rotational: bool | None = None


class NetworkAdapter(Record):
    name: str
    driver: str | None = None
    pci_address: str | None = None
    speed_mbit_s: int | None = None
    numa_node: int | None = None


class HugePages(Record):
    transparent: str | None = None  # always, madvise or never
    reserved: int | None = None
    page_size_kib: int | None = None


class Container(Record):
    """The limits on this process. A scheduler such as Slurm sets them outside containers too."""

    in_container: bool | None = None
    cpu_limit: float | None = None  # a quota, in CPUs; null when none was found
    memory_limit_mib: int | None = None
    shm_mib: int | None = None


class Machine(Record):
    hostname: str | None = None  # the host's, never a container's id
    gpus: list[Device] = []
    left_out_gpus: list[LeftOutGpu] = []
    bus_gpus: list[BusGpu] | None = None
    cpu: Cpu = Cpu()
    memory_mib: int | None = None
    swap_mib: int | None = None
    board: Board = Board()
    disks: list[Disk] = []
    network_adapters: list[NetworkAdapter] = []
    os: str | None = None
    kernel: str | None = None
    hypervisor: str | None = None  # "none" on bare metal
    huge_pages: HugePages = HugePages()
    container: Container = Container()
    host_settings: HostSettings = HostSettings()
    switch_path: tuple[str, ...] = ()  # the network's switches from the top down, as its scheduler names them
    notes: list[str] = []

    @property
    def is_guest(self) -> bool:
        """Whether it is known to be a virtual machine."""
        return self.hypervisor not in (None, "none")

    def on_bus(self, gpu: Device) -> BusGpu | None:
        """What the PCI bus shows of a GPU."""
        return next((one for one in self.bus_gpus or () if one.address == gpu.pci_address), None)

    def differences(self, other: "Machine") -> list[str]:
        """Say why `other` is another machine. What is unknown on either side is no evidence."""
        facts = {
            "host name": (self.hostname, other.hostname),
            "CPU": (self.cpu.model, other.cpu.model),
            "board's UUID": (self.board.uuid, other.board.uuid),
            "set of GPUs": (_models(self.gpus), _models(other.gpus)),
            "GPU driver": (_each([g.driver for g in self.gpus]), _each([g.driver for g in other.gpus])),
        }
        if len(self.gpus) == len(other.gpus):
            facts["set of GPU UUIDs"] = (
                _each([gpu.uuid for gpu in self.gpus]),
                _each([gpu.uuid for gpu in other.gpus]),
            )
        else:
            facts["number of GPUs"] = (str(len(self.gpus)), str(len(other.gpus)))
        return [
            f"The {name} differs: {mine} against {theirs}."
            for name, (mine, theirs) in facts.items()
            if mine and theirs and mine != theirs
        ]


def _each(values: Sequence[str | None]) -> str | None:
    """The distinct values in a fixed order, since containers renumber GPUs; None if any is unknown."""
    return None if None in values else ", ".join(sorted({str(value) for value in values}))


def _models(gpus: Sequence[Device]) -> str | None:
    counts = Counter(gpu.model for gpu in gpus)
    return _each([model and f"{count} x {model}" for model, count in counts.items()])
