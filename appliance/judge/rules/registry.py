"""The one registry of rules. A `Rule` is declared as the decorator of the function that applies it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from appliance.hardware.model import Device
from appliance.judge.claim_evidence import ClaimEvidence
from appliance.judge.evidence import EvidenceKind
from appliance.judge.kinds import is_in_a_slot
from appliance.judge.model import Action, Check, Component, FaultKind, Status, Value, identity_of
from appliance.judge.rules.remedies import IN_A_SLOT

# What a rule's function is called with. It returns a Ruling or None, or it yields Rulings.
Scope = Literal[
    "gpu",  # (GpuReadings), for each GPU
    "port",  # (NodeEvidence, Spec, Port), for each RDMA port, as it was when last active
    "node",  # (NodeEvidence, Spec)
    "rerun",  # (JudgedNode, JudgedNode): a machine's newer run, and the one before it
    "fleet",  # (JudgedFleet)
]
NVIDIA, AMD = ("cuda",), ("rocm",)
GPUS = (*NVIDIA, *AMD)
ANY_DEVICE = (*GPUS, "cpu")
OURS, DCGM, SPEC = "ours", "DCGM", "the spec"  # the usual sources of limits


class Cause(NamedTuple):
    """The likeliest reason why a rate was low."""

    text: str
    action: Action
    gpu: Device | None = None  # the one that held up a job


class Ruling(NamedTuple):
    """What a rule's function found. The rule makes a Check of it."""

    status: Status
    message: str
    next_step: str | None = None  # for a FAIL, the default is the rule's remedy
    on: Device | None = None
    row: str | None = None
    measured: Value = None
    limit: Value = None
    cause: Cause | None = None
    port: str | None = None
    action: Action | None = None  # for a FAIL, the default is the rule's
    node: str | None = None
    component: Component | None = None
    switch: str | None = None
    hosts: tuple[str, ...] = ()


class RetestPlan(NamedTuple):
    """How to show a fault again. A check that names a row is always retested with that row."""

    row: str | None  # the row that works the part hardest; None if the fault shows with no load
    seen_in: Callable[[ClaimEvidence, int], list[str]] = lambda run, index: []  # better rows, for one GPU
    with_row: str = ""  # a row whose rate is part of the limit
    limit_as: Literal["minimum", "gpus.count"] | None = None  # where a limit from other runs goes in the spec
    needs_other_runs: Callable[[ClaimEvidence, Check], bool] = lambda run, check: False


@dataclass(frozen=True)
class Rule:
    """A check's declaration. The docstring of its function is its entry in docs/checks.md."""

    name: str
    scope: Scope
    needs: EvidenceKind
    remedy: str | None = None  # the next step after a FAIL; None if the rule never fails
    action: Action = "replace"  # after a FAIL
    source: str = ""  # of its limit
    spec_keys: tuple[str, ...] = ()  # those that set its limit, for the order's figures and for a retest
    component: Component = "gpus"  # what a check is about when it names no GPU and no port
    vendors: tuple[str, ...] | None = None  # default: GPUS in the scope "gpu", else ANY_DEVICE
    retest: RetestPlan | None = None  # default: at rest if it needs only a snapshot, else in the burn
    symptom: bool = False  # any other fault of the component is taken to explain it
    limits_rate: bool = False  # its limit is a rate of the check's row
    fault: FaultKind = "state"  # see `fault_kind` for a rule whose FAILs have several actions
    latched: bool = False  # an event that shows until a reset, so runs in a row count it once
    is_silent_if_unread: bool = False  # so only its PASS closes a fault
    spoils_baseline: bool = False  # a run in which it is INCONCLUSIVE is no measure for others

    def __call__(self, function: Callable[..., Any]) -> "Rule":
        if RULES.setdefault(self.name, self) is not self:
            raise ValueError(f"two rules are named {self.name}")
        return self.also(self.scope, self.needs)(function)

    def also(self, scope: Scope, needs: EvidenceKind) -> Callable[[Callable[..., Any]], "Rule"]:
        """A decorator for one more function of this rule, which has another scope or other evidence."""

        def register(function: Callable[..., Any]) -> "Rule":
            vendors = self.vendors or (GPUS if scope == "gpu" else ANY_DEVICE)
            FUNCTIONS.append(RuleFunction(self, scope, needs, vendors, function))
            return self

        return register

    @property
    def function(self) -> Callable[..., Any]:
        """The function on which it is declared."""
        return next(one.apply for one in FUNCTIONS if one.rule is self)

    @property
    def retest_plan(self) -> RetestPlan:
        return self.retest or RetestPlan(None if self.needs == "snapshot" else "burn")

    def fault_kind(self, action: Action | None) -> FaultKind:
        """The kind of a FAIL with this action. Only one that calls for a new part is permanent."""
        if self.fault != "state" and action == "replace":
            return "permanent"
        return "event" if self.fault == "event" else "state"

    def check(self, ruling: Ruling) -> Check:
        """The ruling as a check. One on a GPU starts with its label, and one that passed has no action."""
        status, gpu, cause = ruling.status, ruling.on, ruling.cause
        next_step, action = (None, None) if status == "PASS" else (ruling.next_step, ruling.action)
        if status == "FAIL":
            next_step, action = next_step or self.remedy, cause.action if cause else action or self.action
        elif status == "INCONCLUSIVE":
            action = "rerun"
        if gpu and next_step in IN_A_SLOT and is_in_a_slot(gpu):
            next_step = IN_A_SLOT[next_step]
        return Check(
            name=self.name,
            status=status,
            message=f"{gpu.label}: {ruling.message}" if gpu else ruling.message,
            row=ruling.row,
            node=ruling.node,
            gpu=identity_of(gpu) if gpu else None,
            port=ruling.port,
            measured=ruling.measured,
            limit=ruling.limit,
            cause=cause.text if cause else None,
            next_step=next_step,
            action=action,
            detail=ruling.message if gpu else None,
            component=ruling.component,
            switch=ruling.switch,
            hosts=ruling.hosts,
            suspect=identity_of(cause.gpu) if cause and cause.gpu else None,
        )


class RuleFunction(NamedTuple):
    rule: Rule
    scope: Scope
    needs: EvidenceKind
    vendors: tuple[str, ...]
    apply: Callable[..., Any]


# These fill as the files of rules are imported. Take them from `engine`, which imports all those files.
RULES: dict[str, Rule] = {}
FUNCTIONS: list[RuleFunction] = []
