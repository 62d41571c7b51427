"""What the rules on reruns and on fleets read: all that is kept of each judged node."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from appliance.hardware.model import Device
from appliance.judge.claim_evidence import ClaimEvidence
from appliance.judge.identity import Sighting
from appliance.judge.model import Check, PowerReached
from appliance.judge.rules.digests import Answer
from appliance.judge.rules.pace import Exemption
from appliance.judge.rules.registry import Cause
from appliance.judge.spec.model import Spec
from appliance.results.search import UnreadRun


class Point(NamedTuple):
    """A rate to set against the fleet's: one GPU's, or the node's."""

    row: str
    unit: str
    group: tuple[str, str]  # the hardware, and the work
    gpu: Device | None
    perf: float
    high: float  # the top of its interval
    on_host: bool  # the host set its pace
    cause: Cause | None
    exemption: Exemption | None = None  # if the GPU waited for the host


@dataclass(kw_only=True)
class JudgedNode(Sighting):
    run: Path
    run_name: str
    rank: int
    run_nodes: int
    wrote_result: bool  # False for another node's rows in node 0's folder
    started: datetime | None
    hardware: str
    on_bus: list[str]  # the PCI addresses of all GPUs, whether or not the run had them
    trial: bool
    row_names: list[str]
    stated_rates: list[float]  # of its own rows, as the result has them
    checks: list[Check]
    points: list[Point]
    joined_others: bool  # in a job between nodes
    claim_evidence: ClaimEvidence
    power: list[PowerReached]
    answers: list[Answer]
    machine: object = None  # equal for the runs of one machine, once `newest_runs` has told them apart


class JudgedFleet(NamedTuple):
    nodes: dict[str, JudgedNode]  # by their names in the verdict
    spec: Spec
    alone: bool = False  # a node judges itself
    new_run: bool = False  # it has just been made, and may be on a part of the order
    unread: Sequence[UnreadRun] = ()
