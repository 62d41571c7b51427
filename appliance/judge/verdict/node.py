"""Judges the nodes of one run folder, and keeps only what a fleet's verdict needs of them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from appliance.hardware.model import Device
from appliance.judge import standard
from appliance.judge.comparability import work
from appliance.judge.evidence import NodeEvidence, read_nodes
from appliance.judge.model import DECIDING, Cause, Check, PowerReached, check
from appliance.judge.rules.baseline import Baseline, baseline_checks, hardware
from appliance.judge.rules.causes import cause_of
from appliance.judge.rules.digests import Answer, answers_of, digest_checks, missing_digest_checks
from appliance.judge.rules.fabric import fabric_checks, jobs_between_nodes
from appliance.judge.rules.floors import card_checks, floor_checks
from appliance.judge.rules.host import setting_checks
from appliance.judge.rules.load import load_checks
from appliance.judge.rules.memory import counter_checks
from appliance.judge.rules.order import order_checks
from appliance.judge.rules.pace import Exemption, exemption_for, pace_checks
from appliance.judge.rules.power import power_checks, power_reached
from appliance.judge.rules.rates import rate_checks, rates
from appliance.judge.rules.rows import row_checks, trial_rows
from appliance.judge.rules.series import series_checks
from appliance.judge.rules.soaks import soak_checks
from appliance.judge.rules.storage import blamed_on_storage, storage_checks
from appliance.judge.spec.model import Spec
from appliance.judge.verdict.claim_evidence import ClaimEvidence, claim_evidence_of
from appliance.results.model import when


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


@dataclass
class JudgedNode:
    run: Path
    run_name: str
    rank: int
    run_nodes: int
    own_folder: bool  # False for another node's rows in node 0's folder
    started: str | None
    hostname: str | None
    board: str | None
    uuids: list[str]
    hardware: str
    trial: bool
    row_names: list[str]
    checks: list[Check]
    points: list[Point]
    gpus: list[Device] = field(default_factory=list)
    joined_others: bool = False  # in a job between nodes
    claim_evidence: ClaimEvidence | None = None
    power: list[PowerReached] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)
    own_digest_checks: list[Check] = field(default_factory=list)  # of `checks`: those that a fleet's replace


def with_digests_compared(nodes: Sequence[JudgedNode]) -> list[JudgedNode]:
    """More GPUs can settle what one node's could not, and can outvote them."""
    return [
        replace(node, checks=[*(one for one in node.checks if one not in node.own_digest_checks), *checks])
        for node, checks in zip(nodes, digest_checks([node.answers for node in nodes]), strict=True)
    ]


def judge_run(run: Path, spec: Spec, baseline: Baseline | None) -> list[JudgedNode]:
    return [judge_node(node, spec, baseline) for node in read_nodes(run)]


def judge_node(node: NodeEvidence, spec: Spec, baseline: Baseline | None = None) -> JudgedNode:
    power, answers = power_reached(node), answers_of(node)
    [own_digest_checks] = digest_checks([answers])
    checks = [
        *row_checks(node, spec),
        *order_checks(node, spec),
        *rate_checks(node, spec),
        *soak_checks(node, spec),
        *power_checks(node, power),
        *missing_digest_checks(node),
        *own_digest_checks,
        *floor_checks(node, spec),
        *pace_checks(node),
    ]
    checks += series_checks(node, spec)
    if baseline:
        checks += baseline_checks(node, baseline, spec)
    checks += [
        *health_checks(node, spec),
        *card_checks(node),
        *fabric_checks(node, spec),
        *setting_checks(node),
    ]
    result = node.result
    return JudgedNode(
        run=node.run,
        run_name=result.name,
        rank=node.rank,
        run_nodes=result.settings.nodes or 1,
        own_folder=node.rank == result.settings.node_rank,
        started=when(result).isoformat() if result.started else None,
        hostname=node.machine.hostname,
        board=node.machine.board.uuid,
        uuids=[uuid for gpu in node.machine.gpus if (uuid := gpu.parent_uuid or gpu.uuid)],
        hardware=hardware(node),
        trial=bool(trial_rows(node)),
        row_names=[planned.name for planned in result.settings.benchmarks],
        checks=condensed(blamed_on_storage([*checks, *storage_checks(node)], node), node),
        points=list(_points(node)),
        gpus=node.machine.gpus,
        joined_others=bool(jobs_between_nodes(node)),
        claim_evidence=claim_evidence_of(node),
        power=power,
        answers=answers,
        own_digest_checks=own_digest_checks,
    )


def condensed(checks: list[Check], node: NodeEvidence) -> list[Check]:
    """One line stands for all GPUs where it says the same of each and decides nothing."""
    groups: dict[object, list[Check]] = defaultdict(list)
    for place, one in enumerate(checks):
        shared = one.gpu and not one.row and one.status not in DECIDING
        groups[(one.name, one.status, one.detail) if shared else place].append(one)
    found, noun = [], "CPU" if node.on_cpu else "GPU"
    for first, *others in groups.values():
        if others:
            indices = ", ".join(str(one.gpu.index) for one in (first, *others) if one.gpu)
            who = f"every {noun}" if len(others) + 1 == len(node.devices) else f"{noun}s {indices}"
            measured = first.measured if all(one.measured == first.measured for one in others) else None
            message = f"{who}: {first.detail}"
            first = first.model_copy(
                update={"gpu": None, "detail": None, "message": message, "measured": measured}
            )
        found.append(first)
    return found


def _points(node: NodeEvidence) -> Iterator[Point]:
    for name, evidence in node.rows.items():
        row = evidence.row
        found = [] if row.plan == "nodes" or standard.is_toy(row) or row.is_pulsed else rates(node, row)
        highs = [rate.interval[1] if rate.interval else float("inf") for rate in found]
        whole = hardware(node), work(row)
        if found and standard.is_host_bound(row):  # slots differ within every node, so its mean stands for it
            yield Point(name, row.unit, whole, None, fmean(r.perf for r in found), fmean(highs), True, None)
            continue
        for rate, high in zip(found, highs, strict=True):
            gpu = rate.gpu
            group = (gpu.model or gpu.kind, whole[1]) if gpu else whole
            yield Point(
                name,
                row.unit,
                group,
                gpu,
                rate.perf,
                high,
                bool(evidence.loader_bound),
                cause_of(node, row, gpu),
                exemption_for(node, row, gpu, rate.perf),
            )


def health_checks(node: NodeEvidence, spec: Spec) -> list[Check]:
    checks = [*counter_checks(node, spec), *load_checks(node, spec)]
    if not node.on_cpu:
        return checks
    # What the spec asks of a GPU stays unanswered.
    asked = [one for one in checks if one.status == "INCONCLUSIVE" and (one.name != "ecc" or spec.gpus.ecc)]
    return [*asked, check("health", "NOT_APPLICABLE", "the CPU has no GPU's counters or telemetry")]
