"""Reads only the few keys of `result.json` that a history needs, which is several times faster."""

from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, Literal, cast

from pydantic import ConfigDict, ValidationError
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from appliance.errors import UsageError
from appliance.hardware.health import Health
from appliance.hardware.model import Board, Device, Kind
from appliance.results.files import read_bytes
from appliance.results.measures import StorageUse
from appliance.results.model import Result, Row, Source
from appliance.results.part import Part
from appliance.results.store import MAX_RESULT_BYTES, load_result, result_path


class BriefTelemetry(TypedDict, total=False):
    mean_power_w: float | None
    max_temperature_c: float | None
    max_memory_temperature_c: float | None
    mean_clock_mhz: float | None
    throttle_reasons: list[str] | None
    pcie_generation: int | None
    pcie_width: int | None


class BriefCase(TypedDict, total=False):
    perf: float
    members: list[str]
    threads: int | None


class BriefLink(TypedDict, total=False):
    gb_s: float | None
    latency_us: float | None


class BriefWorker(Part):
    device: int
    perf: float | None = None
    sem_pct: float | None = None
    telemetry: BriefTelemetry | None = None
    digests: Any = None


class BriefFinding(Part):
    code: str


class BriefDefinition(TypedDict, total=False):
    pulse_hz: list[int] | None


class BriefRow(Part):
    name: str
    status: str
    unit: str
    size: str
    plan: str = "each"
    tags: list[str] = []
    higher_is_better: bool = True
    perf: float | None = None
    sem_pct: float | None = None
    batch_size: int | None = None
    precision: str | None = None
    compiled: bool = False
    captured: bool = False
    device_count: int | None = None
    fingerprint: str | None = None
    wrong_result: bool = False
    storage: StorageUse | None = None
    devices: list[BriefWorker] = []
    transports: Any = None
    attempts: Any = None
    cases: list[BriefCase] = []
    links: list[BriefLink] = []
    findings: list[BriefFinding] = []
    definition: BriefDefinition = {}

    is_pulsed: ClassVar = Row.is_pulsed


class BriefHop(Part):
    width: int | None = None


class BriefBusGpu(Part):
    address: str
    driver: str | None = None
    answers: bool | None = None
    pcie_path: list[BriefHop] = []


class BriefMachine(Part):
    model_config = ConfigDict(extra="allow")

    hostname: str | None = None
    kernel: str | None = None
    gpus: list[Device] = []
    bus_gpus: list[BriefBusGpu] | None = None
    board: Board = Board()


class BriefSoftware(Part):
    bench: str
    commit: str | None = None
    image: str | None = None
    image_digest: str | None = None
    packages: dict[str, str] = {}


class BriefPlanned(Part):
    name: str


class BriefSettings(Part):
    device: Kind | None
    devices: list[int]
    nodes: int | None = 1
    node_rank: int = 0
    benchmarks: list[BriefPlanned] = []
    duration_s: float | None = None
    burn_s: float | None = None


class BriefSoak(Part):
    last_reading: datetime | None


class BriefNode(Part):
    status: str
    machine: BriefMachine
    software: BriefSoftware
    rows: list[BriefRow] = []
    health: list[dict[str, Any]] = []


class BriefPeer(BriefNode):
    rank: int


class BriefResult(BriefNode):
    format: Literal[1]
    name: str
    started: datetime | None
    finished: datetime | None = None
    settings: BriefSettings
    unfinished_soaks: list[BriefSoak] = []
    source: Source | None = None
    nodes: list[BriefPeer] = []


class PeerHealth(Part):
    rank: int
    health: list[Health] = []


class RunHealth(Part):
    settings: BriefSettings
    health: list[Health] = []
    nodes: list[PeerHealth] = []


def load_brief(run: Path, keys: type[BriefResult | RunHealth]) -> Result:
    """A run's result, of which the caller may read only what `keys` has."""
    try:
        return cast(Result, keys.model_validate_json(read_bytes(result_path(run), MAX_RESULT_BYTES)))
    except (ValidationError, UsageError):  # `load_result` is slower, but reads UTF-16 and explains errors
        return cast(Result, keys.model_validate(load_result(run).model_dump(mode="json")))
