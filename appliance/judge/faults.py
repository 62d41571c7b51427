"""The faults that every view of a run shows first."""

from appliance.groups import group_by
from appliance.judge.evidence import stated_nodes
from appliance.judge.model import Check, Finding
from appliance.judge.rules.engine import RULES, checks_in_scope, node_checks
from appliance.judge.spec.model import Spec
from appliance.judge.verdict.findings import findings_of, gravest_findings_first
from appliance.judge.verdict.node import judge_node
from appliance.judge.verdict.qualify import fleet_of
from appliance.results.model import Result


def faults(result: Result) -> list[Finding]:
    """The faults that `qualify` finds with no spec, slow rates included, the gravest first.

    Each has only the checks that fail. A row that merely crashed is no fault: views show it as failed.
    """
    nodes, spec = stated_nodes(result), Spec()
    checks: dict[str | None, list[Check]]
    if len(nodes) == 1:
        checks = {None: node_checks(nodes[0], spec, only_failures=True)}
    else:
        fleet = fleet_of([judge_node(node, spec, only_failures=True) for node in nodes], spec)
        of_fleet = group_by(checks_in_scope("fleet", fleet), lambda one: one.node)
        checks = {
            fault_label(node.rank): [*node.checks, *of_fleet[name]] for name, node in fleet.nodes.items()
        }
        checks[None] = [one for one in of_fleet[None] if RULES[one.name].component == "switch"]
    found = (
        finding
        for name, own in checks.items()
        for finding in findings_of([one for one in own if one.status == "FAIL"], name, len(nodes[0].devices))
    )
    return gravest_findings_first(
        [one for one in found if one.is_fault and not all(map(_is_crash, one.checks))]
    )


def fault_label(rank: int) -> str:
    """The `node` of a fault in a run of several nodes."""
    return f"node {rank}"


def _is_crash(one: Check) -> bool:
    return RULES[one.name].component == "run" and one.action == "rerun"
