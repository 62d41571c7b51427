"""The shortest run that shows a finding again, and its command."""

import json
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from appliance.decimals import readings, unambiguous
from appliance.judge import standard
from appliance.judge.model import Check, Finding, Retest
from appliance.judge.rules.fabric import ALL_REDUCE
from appliance.judge.spec.model import Spec
from appliance.judge.verdict.claim_evidence import ClaimEvidence

SPEC_FILE = "claim.yaml"
BURN = "burn"
# `bench check` makes these, with no load. So it does those of the sections that follow.
AT_REST = (
    *("lost", "recovery-action", "remapping", "worn-memory", "inforom", "power-limit", "alike"),
    *("fleet-alike", "aer", "nvlink", "xgmi", "fabric", "adapter-pcie"),
)
AT_REST_SECTIONS = ("gpus.", "host.", "infiniband.", "rdma.")
# For a check that names no row, the row that works that part hardest. The burn serves for the rest.
EXERCISED_BY = {
    "ecc": "memory-test",
    "ecc-corrected": "memory-test",
    "pcie-replays": "host-to-device",
    "link-errors": "all-reduce",
    "transport": ALL_REDUCE,
    "infiniband-errors": ALL_REDUCE,
}
AGAINST_OTHER_RUNS = ("outlier", "baseline")  # one node's new run can only be held to their limit
# These keys of `gpus` only say what was ordered. The others also replace a built-in rule.
PLAIN_ORDER = ("count", "model", "min_memory_gib", "min_driver", "vbios")


def retest_of(finding: Finding, claim_evidence: ClaimEvidence, spec: Spec) -> Retest:
    failed = [one for one in finding.checks if one.status == "FAIL"]
    rows = _rows(failed, claim_evidence)
    between_nodes = any(_plan(row, claim_evidence) == "nodes" for row in rows)
    nodes = (claim_evidence.settings.nodes or 1) if between_nodes else 1
    if any(one.name == "line-rate" for one in failed) and "all-reduce" in claim_evidence.rows:
        rows = list(dict.fromkeys([*rows, "all-reduce"]))  # its rate is part of that limit
    terms = _terms(failed, rows, spec)
    if not (between_nodes or finding.component in ("port", "network")):
        terms = {key: value for key, value in terms.items() if key not in ("infiniband", "rdma")}
    words = ["bench", "qualify", *_flags(rows, claim_evidence)] if rows else ["bench", "check"]
    if between_nodes:
        settings, meeting = claim_evidence.settings, _given("--rendezvous", claim_evidence) or "NODE0:29400"
        words += ["--nodes", str(nodes), "--node-rank", str(settings.node_rank)]
        words += ["--rendezvous", meeting]
    command = shlex.join(words)
    if terms:
        text = shlex.quote(json.dumps(with_one_reading(terms), ensure_ascii=False))
        command = f"echo {text} > {SPEC_FILE} && {command} --spec {SPEC_FILE}"
    return Retest(
        command=command,
        rows=rows,
        spec=terms,
        nodes=nodes,
        needs_other_runs=all(_needs_other_runs(one, claim_evidence) for one in failed),
    )


def with_one_reading(value: Any) -> Any:
    """A spec's terms, with a number such as 1.125 as the text 1.1250, which a spec takes."""
    if isinstance(value, dict):
        return {key: with_one_reading(inner) for key, inner in value.items()}
    return unambiguous(value) if isinstance(value, float) and readings(str(value)) else value


def as_written(spec: Spec) -> dict[str, Any]:
    """The keys that were set, with whole numbers as a person writes them."""

    def number(text: str) -> float:
        return int(float(text)) if float(text).is_integer() else float(text)

    keys: dict[str, Any] = json.loads(
        spec.model_dump_json(exclude_unset=True, exclude_none=True), parse_float=number
    )
    return keys


def _rows(failed: Sequence[Check], claim_evidence: ClaimEvidence) -> list[str]:
    """A row for each kind of check. One row serves several where it can."""
    options: dict[str, list[str]] = {}
    for one in failed:
        options.setdefault(one.name, []).extend(_shown_by(one, claim_evidence))
    chosen: list[str] = []
    for rows in options.values():
        if rows and not set(rows) & set(chosen):
            soaks = [row for row in rows if row in claim_evidence.rows and claim_evidence.rows[row].soak]
            chosen.append((soaks or rows)[0])
    return chosen


def _shown_by(one: Check, claim_evidence: ClaimEvidence) -> list[str]:
    """Empty if the fault shows with no load."""
    index = one.gpu.index if one.gpu else -1
    if one.row:
        return [one.row]
    if one.name == "slowdown" and claim_evidence.slowed_in.get(index):
        return claim_evidence.slowed_in[index]
    if one.name == "gpus.max_temperature_c":
        return [claim_evidence.hottest_in.get(index, BURN)]
    if one.name == "lost" and any(gpu.index == index for gpu in claim_evidence.machine.gpus):
        # It was lost during the run, and a reboot brings it back until the next load.
        return [name for name, row in claim_evidence.rows.items() if row.failed][:1] or [BURN]
    if one.name in AT_REST or one.name.startswith(AT_REST_SECTIONS):
        return []
    if one.name in ("xid", "ecc") and (rows := list(_rows_with_xids(index, claim_evidence))):
        return rows
    row = EXERCISED_BY.get(one.name, BURN)
    can_run = {
        ALL_REDUCE: (claim_evidence.settings.nodes or 1) > 1,
        "all-reduce": len(claim_evidence.machine.gpus) > 1,
    }
    return [row if can_run.get(row, True) else BURN]


def _rows_with_xids(index: int, claim_evidence: ClaimEvidence) -> Iterator[str]:
    """A storage row uses no GPU, so it did not bring an Xid about."""
    for segment in claim_evidence.health:
        for gpu in segment.after.gpus if segment.after else ():
            rows = (event.row for event in gpu.xid_events if event.row and gpu.device == index)
            yield from (row for row in rows if not standard.tagged(row, "storage"))


def _needs_other_runs(one: Check, claim_evidence: ClaimEvidence) -> bool:
    """An odd digest needs a majority against it. A node whose GPUs all agree is told to `configure`."""
    return one.name == "digests" and (one.action == "configure" or len(claim_evidence.settings.devices) < 3)


def _plan(row: str, claim_evidence: ClaimEvidence) -> str:
    if row in claim_evidence.rows:
        return claim_evidence.rows[row].claimed.plan
    return "nodes" if row == ALL_REDUCE else "each"


def _terms(failed: Sequence[Check], rows: Sequence[str], spec: Spec) -> dict[str, Any]:
    """The part of the spec that bears on these checks and rows."""
    whole, names = as_written(spec), {one.name for one in failed}
    terms: dict[str, Any] = {
        "gpus": {
            key: value
            for key, value in whole.get("gpus", {}).items()
            if key not in PLAIN_ORDER or f"gpus.{key}" in names
        },
        "host": {key: value for key, value in whole.get("host", {}).items() if f"host.{key}" in names},
        **{
            key: {row: limit for row, limit in whole.get(key, {}).items() if row in rows}
            for key in ("minimum", "max_latency_ms", "series")
        },
        "max_gpu_spread_pct": rows and whole.get("max_gpu_spread_pct"),
        "min_sustained_pct": "sustained" in names and whole.get("min_sustained_pct"),
        "accept_trial": rows and spec.accept_trial,
    }
    unproven = set(rows) - {one.row for one in failed if one.name not in AGAINST_OTHER_RUNS}
    for one in failed:
        if one.row in unproven and isinstance(one.limit, float):
            least = float(f"{one.limit:.5g}")
            terms["minimum"][one.row] = max(least, terms["minimum"].get(one.row, 0))
        elif one.name == "fleet-alike" and isinstance(one.limit, float):
            terms["gpus"]["count"] = int(one.limit)
    network = {key: whole[key] for key in ("infiniband", "rdma") if key in whole}
    return {key: value for key, value in terms.items() if value} | network


def _flags(rows: Sequence[str], claim_evidence: ClaimEvidence) -> Iterator[str]:
    """Those with which the rows do the same work on the same devices. A GPU is judged beside the others."""
    settings = claim_evidence.settings
    on_cpu = settings.device == "cpu"
    soaks = any(claim_evidence.rows[row].soak for row in rows if row in claim_evidence.rows)
    flags = {
        "--select": ",".join(rows),
        "--storage": any(standard.tagged(row, "storage") for row in rows) and settings.storage,
        "--config": _given("--config", claim_evidence),
        "--device": on_cpu and "cpu",
        "--workers": on_cpu and len(settings.devices),
        "--gpus": _given("--gpus", claim_evidence),
        "--size": settings.size != ("tiny" if on_cpu else "full") and settings.size,
        "--duration": settings.duration_s and unambiguous(settings.duration_s),
        "--burn": soaks and settings.burn_s and unambiguous(settings.burn_s),
    }
    for flag, value in flags.items():
        yield from (flag, str(value)) if value else ()


def _given(flag: str, claim_evidence: ClaimEvidence) -> str | None:
    """A flag's value in the run's own command."""
    for word, following in zip(claim_evidence.command, [*claim_evidence.command[1:], None], strict=False):
        if word == flag or word.startswith(f"{flag}="):
            return word.partition("=")[2] or following
    return None
