"""What a result records about the hardware's error counters and state. Null means that it was not read."""

from datetime import datetime
from operator import not_
from typing import Any, Literal

from pydantic import Field

from appliance.hardware.model import PcieHop, Record


class XidEvent(Record):
    code: int
    time: datetime  # when it was taken from the driver's queue
    meaning: str | None = None
    row: str | None = None  # that was running


class Fabric(Record):
    """A GPU's registration with the fabric manager, on boards with NVSwitches."""

    state: Literal["not-started", "in-progress", "failed", "registered"]
    health: Literal["healthy", "limited", "unhealthy"] | None = None
    flags: list[str] = []  # the faults that the driver's health mask names, such as route-unhealthy
    clique: str | None = None  # equal for the GPUs that NVLink joins across nodes


class GpuHealth(Record):
    """One look at one GPU. For a slice, all but the memory in use is its card's."""

    device: int
    lost: bool = False  # the driver says that it has fallen off the bus
    hung: bool = False  # the driver did not answer in time
    ecc_corrected: int | None = None  # since the driver was loaded
    ecc_corrected_lifetime: int | None = None
    sram_corrected_lifetime: int | None = None  # those of the corrected errors that were in the chip's SRAM
    ecc_uncorrected: int | None = None
    ecc_uncorrected_lifetime: int | None = None
    remapped_rows: int | None = None  # for uncorrectable errors
    retired_pages: int | None = None
    repair_pending: bool | None = None  # a row or page waits for a reset to be taken out of use
    repair_failed: bool | None = None
    xids: list[int] | None = None  # since the first look
    xid_events: list[XidEvent] = []
    recovery_action: Literal["none", "reset", "reboot", "drain"] | None = None  # that the driver asks for
    fabric: Fabric | None = None
    worn_memory: list[str] | None = None  # of sram-errors, unrepairable, channel-repair and tpc-repair
    inforom_corrupt: bool | None = None
    persistence_mode: bool | None = None
    pcie_replays: int | None = None
    aer: dict[str, int] = {}  # PCIe errors since boot: corrected and uncorrectable, and each with _above
    card_pcie_generation: int | None = None  # whatever its slot allows
    links_up: int | None = None  # NVLinks or xGMI links
    narrow_links: int | None = None  # xGMI links that are up with fewer lanes than they have
    link_errors: dict[str, int] = {}  # fatal, replay and crc, over its NVLinks or xGMI links
    link_error_rate: float | None = None  # NVLink 5's bit error rate after correction, on its worst link
    slowdown_s: dict[str, float] = {}  # by reason: counters, of which only the rise counts
    slowdown_reasons: list[str] | None = None  # at this moment
    application_clock_mhz: int | None = None
    default_application_clock_mhz: int | None = None
    pcie_width: int | None = None  # at this moment
    power_limit_w: float | None = None
    default_power_limit_w: float | None = None
    memory_used_mib: float | None = None
    drives_display: bool | None = None
    failed_queries: list[str] = []  # those that the driver has for this card, and that ended in an error


class Port(Record):
    """A port of an RDMA adapter."""

    name: str  # mlx5_0/1
    link_layer: str | None = None  # InfiniBand or Ethernet
    active: bool | None = None
    rate_gbit_s: float | None = None
    errors: dict[str, int] = {}
    pcie_gbit_s: float | None = None  # what the adapter's PCIe links can carry each way
    pcie_path: tuple[PcieHop, ...] = ()  # from the root port down to the adapter itself
    pci_address: str | None = None
    guid: str | None = None  # the InfiniBand port's, as ibstat writes it: 0xa088c20300001234
    node_guid: str | None = None  # the adapter's, in the same form
    board_id: str | None = None  # MT_0000000838
    pci_id: str | None = None  # 15b3:1021
    part_number: str | None = None  # MCX75310AAS-NEAT
    firmware: str | None = None
    card_guid: str | None = None  # the system image's, which the adapters on one card share
    manages_switches: bool | None = None  # it leads to the board's own NVSwitches, and to no network
    aer: dict[str, int] = {}  # as in GpuHealth
    legs: dict[str, bool | None] = {}  # a bond's interfaces, and whether each has a carrier

    @property
    def adapter(self) -> str:
        """Its adapter's name, such as mlx5_0."""
        return self.name.partition("/")[0]


class KernelLine(Record):
    time: datetime  # from `uptime_s`, whose clock can drift from the wall's
    uptime_s: float  # as dmesg shows it
    during_run: bool
    level: int  # syslog's: 3 is an error, 4 a warning and 6 information
    pci_address: str | None = None  # of the GPU, switch, adapter or bridge that it is about
    xid: int | None = None
    text: str


class KernelLog(Record):
    """The kernel's lines about GPUs and adapters, from the oldest that it still had to the sitting's end."""

    lines: list[KernelLine] = []
    left_out: int = 0  # beyond the limit on their number
    overwritten: int = 0  # lines of any kind that the kernel dropped during the run, before they were read


class Snapshot(Record):
    time: datetime
    monotonic_s: float | None = None  # a clock that never steps
    gpus: list[GpuHealth] = []
    ports: list[Port] = []
    # Only in `bench check`. The `Health` that is made of the snapshot takes it over.
    kernel_log: KernelLog | None = Field(None, exclude_if=not_)


class Health(Record):
    """One sitting of a run: before its first row, and after the last that it finished."""

    before: Snapshot
    after: Snapshot | None = None
    running_row: str | None = None  # in an ended sitting, the row in which it was killed
    kernel_log: KernelLog | None = None

    def model_post_init(self, _: Any, /) -> None:
        if self.before.kernel_log:
            vars(self).update(kernel_log=self.before.kernel_log)
