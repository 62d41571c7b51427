"""The row that measures the host's memory says nothing about a GPU, so its checks point at the host."""

from collections.abc import Iterator

from appliance.judge import standard
from appliance.judge.evidence import NodeEvidence
from appliance.judge.model import Check, amount
from appliance.judge.rules.registry import OURS, RULES, Rule, Ruling
from appliance.judge.spec.model import Spec
from appliance.results.measures import CaseResult
from appliance.results.model import Row

NUMA_SHARE = 0.7  # of the fastest NUMA node. One with half of its channels has a half.
DIMMS = "Stop other work on the host. If it stays slow, check that every memory channel has its DIMM."
CORRUPT = "Have the host's memory and CPUs examined. A later good run does not clear this."


def of_host(one: Check) -> Check:
    """A check of a row that uses only the host, pointed at the host."""
    changes: dict[str, object] = dict.fromkeys(("gpu", "suspect", "cause", "detail"))
    if one.status == "FAIL" and RULES[one.name].limits_rate:
        changes |= {"next_step": DIMMS, "action": "configure"}
    elif one.status == "FAIL" and one.name == "wrong-result":
        changes["next_step"] = CORRUPT
    return one.model_copy(update=changes | {"message": one.text, "component": "host"})


@Rule("numa-balance", "node", "load", source=OURS, component="host")
def numa_balance(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """A NOTE if a NUMA node has under 70% of the memory bandwidth of another with as many CPUs. NOT_CHECKED
    unless the run [had the whole host](qualify.md#the-hosts-memory).
    """
    for row in node.rows.values():
        if not row.host_only or len(row.cases) < 2 or standard.is_toy(row):
            continue
        if why := standard.lacked_the_host(node, row):
            yield Ruling("NOT_CHECKED", f"{row.name} {why}", row=row.name)
        else:
            yield from _compared(row)


def _compared(row: Row) -> list[Ruling]:
    def fastest_like(case: CaseResult) -> CaseResult | None:
        others = (one for one in row.cases if one.threads == case.threads and one is not case)
        return max(others, key=lambda one: one.perf, default=None)

    pairs = [(case, best) for case in row.cases if (best := fastest_like(case))]
    if not pairs:
        return [Ruling("NOT_CHECKED", "no two NUMA nodes have as many CPUs", row=row.name)]
    notes = [
        Ruling(
            "NOTE",
            f"{case.name} moves {amount(case.perf)} {row.unit}, and {best.name} {amount(best.perf)}",
            DIMMS,
            row=row.name,
            measured=case.perf,
            limit=NUMA_SHARE * best.perf,
            action="configure",
        )
        for case, best in pairs
        if case.perf < NUMA_SHARE * best.perf
    ]
    return notes or [Ruling("PASS", "no NUMA node's memory is far slower than another's", row=row.name)]
