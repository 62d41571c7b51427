"""The verdict, as `bench qualify --json` gives it."""

from collections.abc import Iterable
from datetime import date, datetime
from operator import not_
from typing import Literal, NamedTuple, get_args

from pydantic import Field, JsonValue

from appliance.hardware.health import KernelLine
from appliance.hardware.model import Board, Device
from appliance.results.part import Part
from appliance.results.search import UnreadRun
from appliance.version import __version__, commit

Outcome = Literal["PASS", "FAIL", "INCONCLUSIVE"]
Status = Literal["FAIL", "INCONCLUSIVE", "NOTE", "NOT_CHECKED", "PASS", "NOT_APPLICABLE"]  # gravest first
# The gravest first. A reboot also resets every GPU.
Action = Literal["replace", "reboot", "reset", "cooling", "power", "cabling", "configure", "rerun"]
# What a check is about when it names no GPU and no port.
Component = Literal["gpus", "links", "network", "switch", "storage", "host", "run", "fleet", "folder"]
FaultKind = Literal[
    "permanent",  # no later run can disprove it, so only the card's leaving closes it
    "state",  # or a rate: a later run closes it, in which the same rule passes for the same component
    "event",  # a later clean run closes the first; a second within 30 days is permanent
]
ClosedBy = Literal["run", "retest", "replaced", "removed"]
STATUSES: tuple[Status, ...] = get_args(Status)
ACTIONS: tuple[Action, ...] = get_args(Action)
DECIDING = ("FAIL", "INCONCLUSIVE")
EXIT_CODES = {"PASS": 0, "FAIL": 1, "INCONCLUSIVE": 4}
Value = float | str | None


class GpuIdentity(Part):
    """A GPU, with enough to find its card in the rack."""

    index: int
    model: str | None = None
    uuid: str | None = None
    serial: str | None = None
    pci_address: str | None = None
    kind: Literal["GPU", "CPU"] = Field("GPU", exclude_if=lambda kind: kind == "GPU")
    """A CPU worker stands in for a GPU in a trial. The JSON has this key only then."""


class Subject(NamedTuple):
    """What a check, a finding or a claim is about: a GPU, a port, a switch, or a larger component."""

    node: str | None
    component: Literal["gpu", "port"] | Component
    gpu: GpuIdentity | None = None
    port: str | None = None
    switch: str | None = None


class Check(Part):
    name: str
    status: Status
    """Only FAIL and INCONCLUSIVE decide the verdict."""
    message: str
    row: str | None = None
    node: str | None = None
    """In a verdict on several nodes."""
    gpu: GpuIdentity | None = None
    port: str | None = None
    measured: Value = None
    limit: Value = None
    cause: str | None = None
    """The likeliest reason why a GPU was slow."""
    next_step: str | None = None
    action: Action | None = None
    # The JSON has these keys only where they have a value.
    detail: str | None = Field(None, exclude_if=not_)
    """Of a check on one GPU: the message without that GPU's label."""
    component: Component | None = Field(None, exclude_if=not_)
    """If it is not the one that its rule declares."""
    suspect: GpuIdentity | None = Field(None, exclude_if=not_)
    """The GPU that `cause` blames for a job's rate."""
    switch: str | None = Field(None, exclude_if=not_)
    """Its name in the layout. With no layout, words that say which nodes are under it."""
    hosts: tuple[str, ...] = Field((), exclude_if=not_)
    """The nodes whose links that switch holds up."""
    waiver: int | None = Field(None, exclude_if=not_)
    """Of a FAIL that a waiver made a NOTE: its number in the verdict's `waivers`, from 1."""

    @property
    def text(self) -> str:
        """The message, for a place that has already named the GPU."""
        return self.detail or self.message


class Finding(Part):
    """All the checks that point at one component."""

    status: Status
    node: str | None
    component: Literal["gpu", "port"] | Component
    gpu: GpuIdentity | None
    port: str | None
    cause: str
    action: Action
    next_step: str | None
    checks: list[Check]
    """The one that gave the cause and the action comes first."""
    gpus: list[GpuIdentity] = Field([], exclude_if=not_)
    """Of a fault that all a node's GPUs have alike: those GPUs. The JSON has this key only then."""
    switch: str | None = Field(None, exclude_if=not_)

    @property
    def subject(self) -> Subject:
        return Subject(self.node, self.component, self.gpu, self.port, self.switch)

    @property
    def is_fault(self) -> bool:
        """Whether it fails a part of a machine. A crashed run and a fleet that lacks a node name no part."""
        return self.status == "FAIL" and self.component not in ("run", "fleet")


class Fault(Finding):
    """A finding in the history of the runs, and what became of it."""

    state: Literal["open", "closed", "waived"]
    kind: FaultKind
    is_earlier: bool
    """False if only the node's latest full run has shown it."""
    first_seen: datetime | None
    last_seen: datetime | None
    run: str
    """In which it was last seen."""
    serial: str | None
    """The card's, or else its UUID; or the port's GUID."""
    closed_by: ClosedBy | None = None
    """A full run or a short retest that passed, or a run in which the part was replaced or removed."""
    closed: datetime | None = None
    closing_run: str | None = None
    new_serial: str | None = None
    """Of the part that took its place."""


class ListedWaiver(Part):
    """A waiver of the spec. See there for its keys."""

    check: list[str]
    node: list[str] | None
    component: str | None
    reason: str
    until: date | None
    repaired: date | None
    state: Literal["applied", "expired", "unused"]


class OrderedFigure(Part):
    """One term of the order, beside what the nodes showed."""

    term: str
    """Its key in the spec, such as `gpus.count` or `minimum.bf16`."""
    ordered: Value
    status: Status
    unit: str | None = None
    lowest: float | None = None
    median: float | None = None
    highest: float | None = None
    found: list[str] = []
    """The values that are words, such as models and versions."""


class ClaimedVersions(Part):
    driver: str | None
    vbios: str | None
    bios: str | None
    kernel: str | None
    cuda: str | None
    rocm: str | None
    nccl: str | None
    torch: str | None
    bench: str
    """That made the run."""
    commit: str | None
    image_digest: str | None


class ClaimedXid(Part):
    gpu: int
    code: int
    meaning: str | None
    time: datetime | None
    row: str | None = None
    during_run: bool = True
    source: Literal["driver", "kernel-log"] = "driver"


class ClaimedCounter(Part):
    name: str
    """Its key in the result's `health`."""
    gpu: int | None
    port: str | None
    sitting: int
    """The run's segment: 1, and one more for each `--resume`. A reboot between two clears most counters."""
    before: bool | int | float | None
    after: bool | int | float | None


class ClaimedRow(Part):
    name: str
    unit: str
    plan: str
    samples_file: str | None
    """In the run folder. The claim's chart is drawn from it."""
    limit: float | None = None
    """The rate that it should have reached, if it failed for its rate."""


class ClaimedAdapter(Part):
    guid: str | None
    pci_address: str | None
    board_id: str | None
    firmware: str | None
    gpus: list[GpuIdentity]
    """Those that used it."""
    switch: str | None
    switch_port: int | None


class Retest(Part):
    command: str
    """For a POSIX shell on the node. It exits 1 when it meets the fault."""
    rows: list[str]
    """Empty if the fault shows with no load."""
    spec: dict[str, JsonValue]
    """The limits that the command writes to a file and applies."""
    nodes: int
    """How many nodes must run it together, each with its own rank."""
    with_partner: bool = False
    """The two nodes are this one, as rank 1, and any sound one."""
    needs_other_runs: bool = False
    """The fault shows only when the new run is judged together with other nodes' runs."""


class Claim(Part):
    """The evidence against one failing component, for its vendor."""

    node: str
    run: str
    rank: int
    started: datetime | None
    component: Literal["gpu", "port"] | Component
    gpu: GpuIdentity | None
    port: str | None
    cause: str
    action: Action
    chassis: Board
    versions: ClaimedVersions
    xids: list[ClaimedXid] | None
    """Null if they could not be read, or the component has none."""
    counters: list[ClaimedCounter]
    kernel_lines: list[KernelLine] | None
    """Null if the run did not record the kernel log."""
    row: ClaimedRow | None
    retest: Retest
    adapter: ClaimedAdapter | None = Field(None, exclude_if=not_)
    """Of a port."""

    @property
    def subject(self) -> Subject:
        return Subject(self.node, self.component, self.gpu, self.port)


class PowerReached(Part):
    """A GPU's highest reading in any burn."""

    gpu: int
    row: str
    power_w: float
    limit_w: float
    share_pct: float


class NodeVerdict(Part):
    name: str
    run: str
    hardware: str
    verdict: Outcome
    checks: list[Check]
    started: datetime | None = None
    chassis: Board = Board()
    gpus: list[GpuIdentity] = []
    power: list[PowerReached] = []


class LinkMap(Part):
    """The links of one row between nodes, as a grid of shares of the speed that was expected."""

    row: str
    of: Literal["nodes", "switches"]
    """Nodes against their GPUs, or switches against switches."""
    lines: list[str]
    columns: list[str]
    shares: list[list[float | None]]


class JudgedBy(Part):
    version: str
    commit: str | None


class Verdict(Part):
    verdict: Outcome
    summary: str
    trial: bool
    """It qualifies no GPU, whatever it says."""
    checks: list[Check]
    """Of one node, all. Of several: those of the fleet, and each node's FAIL and INCONCLUSIVE."""
    nodes: list[NodeVerdict]
    findings: list[Finding] = []
    """The gravest first."""
    judged_by: JudgedBy = Field(default_factory=lambda: JudgedBy(version=__version__, commit=commit()))
    spec: dict[str, JsonValue] = {}
    """The keys that the spec set."""
    claims: list[Claim] = []
    """One for each finding that fails a piece of hardware, in the findings' order."""
    unread: list[UnreadRun] = []
    """The archives and damaged runs that were left out. Each is also an INCONCLUSIVE check."""
    history: list[Fault] = []
    """Every fault in all the runs given, the oldest first."""
    waivers: list[ListedWaiver] = []
    figures: list[OrderedFigure] = []
    link_maps: list[LinkMap] = []
    missing_hosts: list[str] = []
    """Those of the spec's `hosts` that have no run."""


def outcome(checks: Iterable[Check]) -> Outcome:
    statuses = {check.status for check in checks}
    return "FAIL" if "FAIL" in statuses else "INCONCLUSIVE" if "INCONCLUSIVE" in statuses else "PASS"


def identity_of(gpu: Device) -> GpuIdentity:
    return GpuIdentity.model_validate(vars(gpu) | {"kind": "CPU" if gpu.kind == "cpu" else "GPU"})


def amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
