"""What a result records about the hardware's error counters and state. Null means that it was not read."""

from datetime import datetime

from appliance.hardware.model import Record


class GpuHealth(Record):
    """One look at one GPU. For a slice, all but the memory in use is its card's."""

    device: int
    lost: bool = False  # the driver says that it has fallen off the bus
    ecc_corrected: int | None = None  # since the driver was loaded
    ecc_uncorrected: int | None = None
    ecc_uncorrected_lifetime: int | None = None
    remapped_rows: int | None = None  # for uncorrectable errors
    retired_pages: int | None = None
    repair_pending: bool | None = None  # a row or page waits for a reset to be taken out of use
    repair_failed: bool | None = None
    xids: list[int] | None = None  # since the first look
    pcie_replays: int | None = None
    card_pcie_generation: int | None = None  # whatever its slot allows
    links_up: int | None = None  # NVLinks
    link_errors: dict[str, int] = {}  # fatal, replay and crc, over its NVLinks or xGMI links
    slowdown_s: dict[str, float] = {}  # by reason, since the driver was loaded
    power_limit_w: float | None = None
    default_power_limit_w: float | None = None
    memory_used_mib: float | None = None
    drives_display: bool | None = None


class Port(Record):
    """A port of an RDMA adapter."""

    name: str  # mlx5_0/1
    link_layer: str | None = None  # InfiniBand or Ethernet
    active: bool | None = None
    rate_gbit_s: float | None = None
    errors: dict[str, int] = {}


class Snapshot(Record):
    time: datetime
    gpus: list[GpuHealth] = []
    ports: list[Port] = []


class Health(Record):
    """One sitting of a run: before its first row, and after the last that it finished."""

    before: Snapshot
    after: Snapshot | None = None
