"""The verdict of `bench check`: on the inventory and the health counters of one moment."""

from pathlib import Path

from appliance import __version__
from appliance.hardware.health import Health, Snapshot
from appliance.hardware.model import Machine
from appliance.judge.evidence import NodeEvidence, stated_nodes
from appliance.judge.model import Check, Verdict, check
from appliance.judge.rules.baseline import hardware
from appliance.judge.rules.fabric import port_checks
from appliance.judge.rules.floors import card_checks
from appliance.judge.rules.host import setting_checks
from appliance.judge.rules.load import slowdown_now_checks
from appliance.judge.rules.memory import counter_checks
from appliance.judge.rules.order import order_checks
from appliance.judge.spec.model import Spec
from appliance.judge.verdict.claim_evidence import claim_evidence_of
from appliance.judge.verdict.node import JudgedNode, condensed
from appliance.judge.verdict.qualify import verdict_on
from appliance.results.model import Result, Settings, Software

# These judge what happens between two snapshots, or that the GPUs are idle, which a busy node's are not.
NEED_A_RUN = ("pcie-replays", "infiniband-errors", "other-process")


def check_now(machine: Machine, snapshot: Snapshot | None, spec: Spec) -> Verdict:
    """`snapshot` is None if the driver hung before it had listed the GPUs."""
    kind = machine.gpus[0].kind if machine.gpus else None
    settings = Settings(device=kind, devices=[gpu.index for gpu in machine.gpus], size="full", benchmarks=[])
    result = Result(
        name="check",
        status="complete",
        started=None,
        settings=settings,
        machine=machine,
        health=[Health(before=snapshot, after=snapshot)] if snapshot else [],
        software=Software(bench=__version__),
    )
    [node] = stated_nodes(result)
    hung = check("driver", "INCONCLUSIVE", "a call to the driver hung", "Read the host's `dmesg`.")
    judged = JudgedNode(
        run=Path(),
        run_name=result.name,
        rank=0,
        run_nodes=1,
        own_folder=True,
        started=None,
        hostname=machine.hostname or "this machine",
        board=machine.board.uuid,
        uuids=[],
        hardware=hardware(node),
        trial=False,
        row_names=[],
        checks=condensed(_checks(node, spec), node) if snapshot else [hung],
        points=[],
        gpus=machine.gpus,
        claim_evidence=claim_evidence_of(node),
    )
    return verdict_on([judged], spec, alone=True)


def _checks(node: NodeEvidence, spec: Spec) -> list[Check]:
    gpus = spec.gpus.model_copy(update={"max_corrected_ecc_errors": None})
    spec = spec.model_copy(update={"gpus": gpus})
    checks = [
        *order_checks(node, spec),
        *card_checks(node),
        *counter_checks(node, spec),
        *slowdown_now_checks(node, spec),
        *port_checks(node, spec),
        *setting_checks(node),
    ]
    # Xids are told only to a process that was listening when they came.
    kept = [one for one in checks if one.name not in NEED_A_RUN and (one.name != "xid" or one.measured)]
    message = (
        "rates, clocks, temperatures, PCIe links, past Xids and rising counters show only in `bench qualify`"
    )
    return [*kept, check("load", "NOT_CHECKED", message)]
