"""A storage row says nothing about a GPU, so its checks point at the storage."""

from collections.abc import Iterator

from appliance.judge.evidence import NodeEvidence
from appliance.judge.model import Check
from appliance.judge.rules.registry import RULES, Rule, Ruling
from appliance.judge.spec.model import Spec
from appliance.results.warnings import NEXT_STEP, WarningCode

FLATTERING = (WarningCode.CACHED_READS, WarningCode.STORAGE_REDUCED)


def of_storage(one: Check) -> Check:
    """A check of a storage row, pointed at the storage."""
    changes: dict[str, object] = dict.fromkeys(("gpu", "suspect", "cause", "detail"))
    rule = RULES[one.name]
    if one.status == "FAIL" and rule.storage_remedy:
        changes |= {"next_step": rule.storage_remedy, "action": "replace" if rule.limits_rate else one.action}
    return one.model_copy(update=changes | {"message": one.text, "component": "storage"})


@Rule("storage", "node", "load", component="storage")
def flattered_storage(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """A NOTE if a storage row had no direct I/O, or was cut to fit the free space."""
    for name, row in node.rows.items():
        for one in row.findings:
            if one.code in FLATTERING:
                yield Ruling(
                    "NOTE", f"{name}: {one.evidence}", NEXT_STEP[one.code], row=name, action="configure"
                )
