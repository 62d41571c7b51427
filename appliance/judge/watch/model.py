"""What `bench watch --json` gives."""

from datetime import date, datetime

from pydantic import Field

from appliance.judge.comparability import Difference
from appliance.judge.model import Finding, GpuIdentity, Outcome
from appliance.results.model import Part
from appliance.results.search import UnreadRun


class Regression(Part):
    """A rate that is lower than it was, beyond its noise."""

    row: str
    gpu: GpuIdentity | None
    """Null for one job over several GPUs."""
    unit: str
    before: float
    latest: float
    change_pct: float
    since: date
    """The first night at the lower rate."""
    since_run: str
    changes: list[Difference]
    """Between the last run at the old rate and the first at the new one."""
    against_replaced_card: bool = False
    """`before` is the rate of the card that this one replaced."""


class ClimbingCounter(Part):
    counter: str
    gpu: GpuIdentity | None = None
    port: str | None = None
    first: int
    latest: int
    since: date
    """The first night, of the last seven runs, on which it had risen."""


class WatchedNode(Part):
    host: str
    verdict: Outcome
    """What `bench qualify` says of its latest run, with the fleet's vote on the digests."""
    regressions: list[Regression]
    counters: list[ClimbingCounter]
    silent: bool
    """It has stopped reporting while the others go on."""
    findings: list[Finding]
    """Those that decided the verdict."""
    run: str
    started: datetime
    night: date
    runs: int
    compared: int
    """The rates of its latest run that have a history."""
    without_history: int

    @property
    def is_failing(self) -> bool:
        return self.verdict == "FAIL" or bool(self.regressions)


class FleetWatch(Part):
    first_night: date
    last_night: date
    runs: int
    nodes: list[WatchedNode]
    unread: list[UnreadRun] = Field(default_factory=list)
    missing_nodes: int | None = None
    """How many fewer nodes there are than the spec's `nodes`. Null if it has none."""

    @property
    def lost_runs(self) -> list[UnreadRun]:
        """What was left out and may hide a fault."""
        return [one for one in self.unread if one.kind != "no-history"]

    @property
    def outcome(self) -> Outcome:
        if any(node.is_failing for node in self.nodes):
            return "FAIL"
        return "INCONCLUSIVE" if self.lost_runs or self.missing_nodes else "PASS"
