"""`result.json`. Unknown is null: never 0, -1, NaN or a plausible default."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, model_validator

from appliance.catalog.model import Size, Timing
from appliance.catalog.params import masked_definition
from appliance.hardware.health import Health
from appliance.hardware.model import Kind, Machine, Telemetry
from appliance.masking import masked_data
from appliance.results import older
from appliance.results.layout import Layout
from appliance.results.measures import (
    CaseResult,
    Digests,
    Latency,
    LaunchSummary,
    Link,
    Loss,
    Metric,
    Network,
    RequestCounts,
    Scaling,
    SeriesSummary,
    StorageUse,
)
from appliance.results.part import MaskedText, Part
from appliance.results.variables import masked_settings

FORMAT = 1
ENDPOINT = "endpoint"  # the workload, the family and a tag of the rows of a model server

# The kind that best explains a job's end comes first. `peer` only followed from another rank's failure.
FailureKind = Literal[
    "wrong-result", "out-of-memory", "no-shared-memory", "not-finite", "error", "hang", "peer"
]
SkipCode = Literal[
    "too-few-nodes",
    "too-few-devices",
    "mig",
    "no-precision",
    "too-little-memory",
    "batch-does-not-fit",
    "too-little-shm",
    "missing-library",
    "no-storage",
    "no-adapters",
    "no-route",
    "no-nvlink",
]
Inventory = Annotated[Machine, AfterValidator(older.with_left_out_gpus)]
# These lose their secrets when a result is made, and when one that an earlier release wrote is opened.
Definition = Annotated[dict[str, JsonValue], AfterValidator(lambda value: masked_definition(value))]
LibrarySettings = Annotated[dict[str, str], AfterValidator(masked_settings)]


class RowFinding(Part):
    """Something about a row that its reader should know."""

    code: str
    evidence: MaskedText
    devices: list[int] = []
    """The indices of the devices that it concerns. Empty if it concerns the whole row."""


def findings_in(warnings: list[str]) -> list[RowFinding]:
    """The findings of an older result, which has only sentences."""
    return [RowFinding(**older.finding_fields(warning)) for warning in warnings]


class Figures(Part):
    perf: float | None = None
    """Total items over total time: per device under the plan `each`, else for the whole job."""
    sem_pct: float | None = None
    std_pct: float | None = None
    """The spread of the samples' rates."""
    ci95: tuple[float, float] | None = None
    peak_memory_mib: float | None = None
    """The most that torch had allocated on one device while timed; on the CPU, peak resident memory."""
    energy_per_item_j: float | None = None
    step_ms: float | None = None
    latency_ms: Latency | None = None
    series: dict[str, SeriesSummary] = {}


class DeviceResult(Figures):
    """One worker: one device in one launch."""

    device: int
    """The `index` of a GPU in `machine.gpus`, or a CPU worker's number."""
    launch: int
    node: int = 0
    rank: int | None = None
    """Its place in a job over several devices. Its figures are then its own share of the job's."""
    status: Literal["ok", "failed"]
    reason: MaskedText | None = None
    failure_kind: FailureKind | None = None
    is_cause: bool = False
    """Its failure is the one that the row gives as its reason."""
    failure_is_shared: bool = False
    """Several ranks held the wrong result, so it does not point at this device."""
    samples: int = 0
    effective_samples: float | None = None
    steps: int = 0
    measured_s: float | None = None
    rested_s: float | None = None
    """Between the pulses of a row with `pulse_hz`. It is no part of `measured_s`."""
    warmup_steps: int = 0
    warmup_s: float | None = None
    """Building the model included."""
    allocated_memory_mib: float | None = None
    """torch's tensors after the last step. Null on the CPU."""
    reserved_memory_mib: float | None = None
    cpus: str | None = None
    """The CPUs that the worker and its loaders could run on, such as `0-23,48-71`."""
    numa_node: int | None = None
    """Its GPU's NUMA node, if it was bound to that node's CPUs."""
    network: Network | None = None
    telemetry: Telemetry | None = None
    digests: Digests | None = None
    log: str | None = None
    """Relative to the run folder of its node."""


class Row(Figures):
    name: str
    status: Literal["ok", "failed", "skipped"]
    reason: MaskedText | None = None
    skip_code: SkipCode | None = None
    family: str | None = None
    """The name that it shares with the rows that differ from it only along its `axes`."""
    axes: dict[str, str | int] = {}
    """Those of `precision`, `devices` and `batch_size` that tell the rows of its family apart."""
    n: int = Field(0, ge=0)
    """Independent jobs: devices under `each` and 1 otherwise, times repeats."""
    fail: int = Field(0, ge=0)
    unit: str
    """Empty where an imported file does not say."""
    higher_is_better: bool = True
    """False only for an imported time."""
    score: float | None = None
    weight: float = Field(ge=0)
    size: Size
    plan: str = "each"
    tags: list[str] = []
    device_count: int | None = Field(None, ge=0)
    """On all nodes."""
    interval: Literal["within-run", "between-launches"] | None = None
    """What `sem_pct` and `ci95` rest on. One launch cannot see the variation between launches."""
    launches: list[float] = []
    """Each launch's own perf."""
    launch_summary: LaunchSummary | None = None
    metrics: dict[str, Metric] = {}
    cases: list[CaseResult] = []
    links: list[Link] = []
    """Of a row that measures links one by one. Between nodes, only node 0's result has them all."""
    loss: Loss | None = None
    scaling: Scaling | None = None
    findings: list[RowFinding] = []
    warnings: list[MaskedText] = []
    """The findings as sentences, each with its next step."""
    wrong_result: bool = False
    """A device computed a wrong answer, in this attempt or an earlier one."""
    batch_size: int | None = None
    """As really used: per device, unless `definition.batch_per` is `job`."""
    requested_batch_size: int | None = None
    precision: str | None = None
    """As really used."""
    requested_precision: str | None = None
    input_shapes: dict[str, list[int]] = {}
    parameters: int | None = None
    strategy: str | None = None
    transports: list[str] = []
    """What carried the ranks' traffic: P2P, SHM, NET/IB, NET/Socket and so on, or gloo."""
    compiled: bool = False
    captured: bool = False
    """Its step, or the main part of it, ran as a CUDA graph."""
    kernels: dict[str, MaskedText] = {}
    """Which kernel ran, for each part of the model that has a choice."""
    library_settings: LibrarySettings = {}
    """The first worker's settings and variables that bear on the figure, whoever set them.

    A library's variable that is not known to affect speed has the value `***`.
    """
    storage: StorageUse | None = None
    requests: RequestCounts | None = None
    model_tflop_s: float | None = None
    """`perf` times the model's work per item, where that is known."""
    mfu_pct: float | None = None
    """The model's FLOP/s for each GPU, over the card's peak in the precision that ran."""
    gpu_busy_pct: float | None = None
    """The share of the timed window in which a kernel was running, as the mean over its GPUs."""
    definition: Definition = {}
    """What decides the work, with `***` in place of each secret."""
    fingerprint: str | None = None
    """Equal for rows that were asked to do the same work."""
    timing: Timing | None = None
    devices: list[DeviceResult] = []
    started: datetime | None = None
    wall_s: float | None = None
    samples_file: str | None = None
    """Raw samples and telemetry, relative to the run folder."""
    attempts: list["Row"] = []
    """Earlier attempts that `--resume` replaced, oldest first."""

    def model_post_init(self, _: Any, /) -> None:
        vars(self).update(older.row_keys(self), findings=self.findings or findings_in(self.warnings))

    @property
    def on_storage(self) -> bool:
        return bool(self.definition.get("storage"))

    @property
    def host_only(self) -> bool:
        return bool(self.definition.get("host_only"))

    @property
    def uses_gpu(self) -> bool:
        return not (self.on_storage or self.host_only)

    @property
    def on_endpoint(self) -> bool:
        """It measured a model server, and the load that it was given decided how busy any GPU was."""
        return self.definition.get("workload") == ENDPOINT

    @property
    def lacks_nvls(self) -> bool:
        """The NVSwitches did no additions for it: they could not, or NCCL was told not to use them."""
        if any(worker.network and worker.network.nvls is False for worker in self.devices):
            return True
        if self.library_settings.get("NCCL_NVLS_ENABLE", "").strip() == "0":
            return True
        # NCCL_ALGO is a list such as "Ring,Tree" or "^NVLS". A later one for all-reduce takes its place.
        lists = [
            part.rpartition(":") for part in self.library_settings.get("NCCL_ALGO", "").lower().split(";")
        ]
        chosen = [names.strip() for kind, _, names in lists if names and kind.strip() in ("", "allreduce")]
        return bool(chosen) and chosen[-1].startswith("^") == ("nvls" in chosen[-1].lstrip("^").split(","))

    @property
    def of_links(self) -> bool:
        """It measures links one by one, in rounds."""
        return bool(self.definition.get("links"))

    def has_finding(self, *codes: str) -> bool:
        return any(finding.code in codes for finding in self.findings)

    @property
    def over_nvlink(self) -> bool:
        """It measures the NVLinks between nodes, and no adapter."""
        return self.definition.get("links") == "nvlink"

    @property
    def every_attempt(self) -> list["Row"]:
        """The earlier attempts, and then this one."""
        return [*self.attempts, self]

    @property
    def is_soak(self) -> bool:
        return bool(self.definition.get("soak"))

    @property
    def is_pulsed(self) -> bool:
        """Its load came and went, so its rate, its clocks and its idle time say little about a GPU."""
        return bool(self.definition.get("pulse_hz"))


class UnfinishedSoak(Part):
    """What a soak had shown when it was last saved. It never counts as a finished row."""

    name: str
    fingerprint: str
    batch_size: int | None
    sitting: int
    """Its place in `health`."""
    started: datetime
    last_reading: datetime | None
    """When a device last gave a reading or a sample. Null if none had."""
    elapsed_s: float
    devices: list[DeviceResult]
    """A worker that had not failed by then is `ok`."""
    samples_file: str


class Software(Part):
    bench: str
    commit: str | None = None
    image: str | None = None
    """The kind of image, or null outside one."""
    image_digest: str | None = None
    python: str | None = None
    packages: dict[str, str] = {}
    cuda: str | None = None
    """The CUDA release that torch was built with."""
    rocm: str | None = None


class Planned(Part):
    name: str
    weight: float = Field(ge=0)
    definition: Definition = {}


class Flag(str):
    """Marks a setting with the way to choose it. `--resume`, and each node of a run, must choose alike."""


class Settings(Part):
    """What was asked for. A field that `Options` also has is copied from there."""

    device: Annotated[Kind | None, Flag("--device")]
    """Null where an imported file does not say."""
    devices: Annotated[list[int], Flag("the devices (--gpus, --workers)")]
    size: Annotated[Size, Flag("--size")]
    suite: str | None = None
    suite_changes: list[str] = []
    """The rows that were left out of the suite, added to it, redefined or weighted otherwise."""
    batch_size: Annotated[int | None, Flag("--batch-size")] = None
    duration_s: Annotated[float | None, Flag("--duration")] = None
    burn_s: Annotated[float | None, Flag("--burn")] = None
    storage: Annotated[str | None, Flag("--storage")] = None
    endpoint: Annotated[str | None, Flag("--endpoint")] = None
    max_ttft_ms: Annotated[float | None, Flag("--max-ttft-ms")] = None
    max_tpot_ms: Annotated[float | None, Flag("--max-tpot-ms")] = None
    repeat: Annotated[int, Flag("--repeat")] = 1
    compile: Annotated[bool, Flag("--compile")] = False
    nodes: Annotated[int | None, Flag("--nodes")] = 1
    """Null where an imported file does not say."""
    node_rank: Annotated[int, Flag("--node-rank")] = 0
    benchmarks: list[Planned]

    def by_flag(self, *left_out: str) -> dict[str, object]:
        fields = [(key, field) for key, field in Settings.model_fields.items() if key not in left_out]
        return {str(flag): getattr(self, key) for key, field in fields for flag in field.metadata}


class Coverage(Part):
    """What stands behind the Score."""

    weight: float = 0
    weight_covered: float = 0
    partial: bool = False
    """Some weight has no score, which drags the Score down."""
    completed_score: float | None = None
    """The Score of the rows that have one."""
    weight_host_paced: float | None = None
    """The weight of the scored rows whose pace the host set. Null if no GPU said how busy it was."""


class Node(Part):
    """One node of a run over several. Its rows leave out those of the plan `nodes`, which all share."""

    rank: int
    status: Literal["running", "complete", "interrupted"]
    machine: Inventory
    software: Software
    health: list[Health] = []
    rows: list[Row] = []


class Source(Part):
    """Where an imported run came from. Its figures keep that tool's arithmetic."""

    tool: Literal["milabench", "phoronix", "nccl-tests", "rccl-tests", "vllm"]
    version: str | None = None
    file: str | None = None


class Result(Part):
    format: Literal[1] = 1
    name: str
    status: Literal["running", "complete", "interrupted"]
    """A run that was killed outright still reads `running`."""
    started: datetime | None
    """Null where an imported file has no date."""
    finished: datetime | None = None
    command: Annotated[list[str], AfterValidator(lambda words: masked_data(words))] = []
    settings: Settings
    machine: Inventory
    software: Software
    health: list[Health] = []
    """Error counters and state around the run, and around each `--resume` of it."""
    score: float | None = None
    coverage: Coverage = Coverage()
    failure_rate: float | None = Field(None, ge=0, le=1)
    notes: list[MaskedText] = []
    rows: list[Row] = []
    unfinished_soaks: list[UnfinishedSoak] = []
    """This node's soak that is under way, and any that was cut short. `--resume` keeps them."""
    nodes: list[Node] = []
    """In node 0's result of a run over several nodes: every node, node 0 included."""
    layout: Layout | None = None
    """In that result too: the switches that the nodes are under, if the run was told or could see."""
    source: Source | None = None

    @model_validator(mode="after")
    def _upgraded(self) -> Self:
        parts: list[Result | Node] = [self, *self.nodes]
        for part in parts:
            older.take_recoveries_out_of_errors(part.software.bench, part.health)
        return self


def when(result: Result) -> datetime:
    """When a dated run started, in UTC. A time with no zone is taken as UTC."""
    assert result.started is not None
    return result.started.astimezone(UTC) if result.started.tzinfo else result.started.replace(tzinfo=UTC)


def start_s(result: Result) -> float:
    """When a run started, as a timestamp. 0 if it has no date."""
    return when(result).timestamp() if result.started else 0


class Info(Part):
    """`bench info --json`."""

    machine: Machine
    software: Software
    device: Kind | None
    """What `bench run` would use."""
    problems: list[str]
    """What would stop it."""
    notes: list[str]
