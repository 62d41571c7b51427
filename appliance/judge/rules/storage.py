"""A storage row says nothing about a GPU, so its checks point at the storage."""

from collections.abc import Iterable

from appliance.judge.evidence import NodeEvidence
from appliance.judge.model import Check, check
from appliance.results.warnings import NEXT_STEP, WarningCode

CORRUPTS = "Have the disk, its controller or the file server examined. A later good run does not clear this."
SLOW = "Stop other work on that storage. If it stays slow, have its vendor examine it."
FLATTERING = (WarningCode.CACHED_READS, WarningCode.STORAGE_REDUCED)


def blamed_on_storage(checks: Iterable[Check], node: NodeEvidence) -> list[Check]:
    rows = {name for name, evidence in node.rows.items() if evidence.row.on_storage}
    return [of_storage(one) if one.row in rows else one for one in checks]


def of_storage(one: Check) -> Check:
    changes: dict[str, object] = {
        "gpu": None,
        "suspect": None,
        "cause": None,
        "message": one.text,
        "detail": None,
    }
    if one.status == "FAIL" and one.name == "wrong-result":
        changes["next_step"] = CORRUPTS
    elif one.status == "FAIL" and one.name in ("minimum", "baseline", "outlier"):
        changes |= {"next_step": SLOW, "action": "replace"}
    return one.model_copy(update=changes | {"component": "storage"})


def storage_checks(node: NodeEvidence) -> list[Check]:
    """What may have made a rate too high."""
    checks = []
    for name, evidence in node.rows.items():
        for finding in evidence.row.findings:
            if finding.code in FLATTERING:
                checks.append(
                    check(
                        "storage",
                        "NOTE",
                        f"{name}: {finding.evidence}",
                        NEXT_STEP[finding.code],
                        row=name,
                        action="configure",
                    )
                )
    return checks
