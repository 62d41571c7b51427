"""A row's raw record: every sample and reading of every worker. A row's figures follow from it alone."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from appliance.hardware.model import Reading
from appliance.results import older
from appliance.results.measures import Digests, Link, Network, RequestCounts, StorageUse
from appliance.results.model import FailureKind, LibrarySettings, RowFinding, findings_in
from appliance.results.part import MaskedText, Part
from appliance.results.series import Histogram

# `hold`: stepping on, uncounted, so that the load stays the same while other devices finish.
Phase = Literal["warmup", "measure", "hold"]


class Sample(NamedTuple):
    """One or more consecutive steps. Samples follow each other without a gap."""

    phase: Phase
    steps: int
    items: float
    seconds: float
    loss: float | None = None  # of the last step
    passes_s: tuple[float, ...] | None = None  # each step's own time, in a latency row

    def followed_by(self, later: "Sample") -> "Sample | None":
        """The two as one sample, if they are of one phase."""
        if later.phase != self.phase:
            return None
        passes_s = self.passes_s and later.passes_s and self.passes_s + later.passes_s
        totals = self.steps + later.steps, self.items + later.items, self.seconds + later.seconds
        return Sample(self.phase, *totals, later.loss, passes_s)


class Failure(Part):
    kind: FailureKind = "error"
    reason: MaskedText
    shared: bool = False
    """A wrong result that several ranks held."""


class Rate(Part):
    """Another unit for a rate, and how many of its items are in one of the row's."""

    unit: str
    per_item: float


class CaseTrace(Part):
    """One worker's samples of a short measurement beside the main one."""

    name: MaskedText
    size_bytes: int | None = None
    members: list[str] = []
    threads: int | None = None
    samples: list[Sample]


class Facts(Part):
    """What a worker really ran."""

    precision: str | None = None
    input_shapes: dict[str, list[int]] = {}
    parameters: int | None = None
    strategy: str | None = None
    compiled: bool = False
    captured: bool = False
    kernels: dict[str, MaskedText] = {}
    peak_memory_mib: float | None = None
    allocated_memory_mib: float | None = None
    reserved_memory_mib: float | None = None
    transports: list[str] = []
    network: Network | None = None
    storage: StorageUse | None = None
    requests: RequestCounts | None = None
    rates: dict[str, Rate] = {}
    cases: list[CaseTrace] = []
    links: list[Link] = []
    series: dict[str, Histogram] = {}
    digests: Digests | None = None
    findings: list[RowFinding] = []
    warnings: list[MaskedText] = []
    library_settings: LibrarySettings = {}
    cpus: str | None = None
    numa_node: int | None = None
    untimed_s: dict[Phase, float] = {}
    """Spent on checking results or at rest, and left out of the samples."""

    def model_post_init(self, _: Any, /) -> None:
        vars(self).update(findings=self.findings or findings_in(self.warnings))


class Trace(Part):
    """One worker."""

    device: int
    launch: int
    node: int = 0
    rank: int | None = None
    """In a job over several devices, whose ranks all have the same steps in each sample."""
    started_s: float | None = None
    """When the first sample began, on the clock of the readings."""
    samples: list[Sample] = []
    readings: list[Reading] = []
    facts: Facts = Facts()
    failure: Failure | None = None
    log: str | None = None

    def during(self, phase: Phase) -> list[Sample]:
        return [sample for sample in self.samples if sample.phase == phase]

    def window(self) -> tuple[float, float] | None:
        """The start and end of the measured samples."""
        if self.started_s is None or all(sample.phase != "measure" for sample in self.samples):
            return None
        start = self.started_s + self.length_s("warmup")
        return start, start + self.length_s("measure")

    def length_s(self, phase: Phase) -> float:
        """The length of a phase, with the rests and checks that its samples leave out."""
        each_s = [sample.seconds for sample in self.samples if sample.phase == phase]
        return sum(each_s) + self.facts.untimed_s.get(phase, 0)


def grouped(traces: Sequence[Trace], key: Callable[[Trace], int]) -> list[list[Trace]]:
    return [[trace for trace in traces if key(trace) == value] for value in sorted(set(map(key, traces)))]


class Traces(Part):
    """A file under `samples/`."""

    format: Literal[1] = 1
    unit: str | None = None
    """Of the items over the seconds. Null in release 0.1.0, as is `batch_size`."""
    batch_size: int | None = None
    workers: list[Trace]

    def model_post_init(self, _: Any, /) -> None:
        for failure in (trace.failure for trace in self.workers):
            if failure and failure.kind == "error" and older.failure_kind(failure.reason) == "not-finite":
                vars(failure).update(kind="not-finite")
