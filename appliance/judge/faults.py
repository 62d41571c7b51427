"""The faults that every view of a run shows first."""

from appliance.judge.evidence import stated_nodes
from appliance.judge.model import Finding
from appliance.judge.spec.model import Spec
from appliance.judge.verdict.findings import findings_of, gravest_findings_first
from appliance.judge.verdict.node import judge_node
from appliance.results.model import Result


def faults(result: Result) -> list[Finding]:
    """The faults that `qualify` finds with no spec, slow rates included, the gravest first."""
    nodes, found = stated_nodes(result), []
    for node in nodes:
        checks = judge_node(node, Spec()).checks
        failed = [
            one for one in checks if one.status == "FAIL" and (one.name, one.action) != ("rows", "rerun")
        ]
        found += findings_of(failed, f"node {node.rank}" if len(nodes) > 1 else None)
    return gravest_findings_first([one for one in found if one.is_fault])
