"""The shortest run that shows a finding again, and its command."""

import json
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from appliance.decimals import unambiguous
from appliance.groups import gathered, unique
from appliance.judge.claim_evidence import ClaimEvidence, flag_value
from appliance.judge.model import Check, Finding, Retest
from appliance.judge.rules.engine import RULES
from appliance.judge.rules.network import ALL_REDUCE, LOOPBACK
from appliance.judge.rules.pairs import slow_pairs
from appliance.judge.spec.model import BY_ROW, Spec, as_written, with_one_reading

MIN_FOR_LOOPBACK = 3  # adapters, since two have only one link
SPEC_FILE = "claim.yaml"
# These keys of `gpus` only say what was ordered. The others also replace a built-in rule.
PLAIN_ORDER = ("count", "model", "min_memory_gib", "min_driver", "vbios")


def retest_of(finding: Finding, run: ClaimEvidence, spec: Spec) -> Retest:
    failed = [one for one in finding.checks if one.status == "FAIL"]
    rows = rows_that_show(failed, run)
    between_nodes = any(_plan(row, run) == "nodes" for row in rows)
    with_partner = between_nodes and all(one.name == slow_pairs.name for one in failed)
    nodes = 2 if with_partner else (run.settings.nodes or 1) if between_nodes else 1
    plans = [RULES[one.name].retest_plan for one in failed]
    rows = unique([*rows, *(plan.with_row for plan in plans if plan.with_row in run.rows)])
    terms = _terms(failed, rows, spec)
    if not (between_nodes or finding.component in ("port", "network")):
        terms = {key: value for key, value in terms.items() if key not in ("infiniband", "rdma")}
    words = ["bench", "qualify", *_flags(rows, run)] if rows else ["bench", "check"]
    if between_nodes:
        rank, meeting = (
            (1, None) if with_partner else (run.settings.node_rank, flag_value(run.command, "--rendezvous"))
        )
        words += ["--nodes", str(nodes), "--node-rank", str(rank), "--rendezvous", meeting or "NODE0:29400"]
    command = shlex.join(words)
    if terms:
        text = shlex.quote(json.dumps(with_one_reading(terms), ensure_ascii=False))
        command = f"echo {text} > {SPEC_FILE} && {command} --spec {SPEC_FILE}"
    return Retest(
        command=command,
        rows=rows,
        spec=terms,
        nodes=nodes,
        with_partner=with_partner,
        needs_other_runs=all(
            plan.needs_other_runs(run, one) for plan, one in zip(plans, failed, strict=True)
        ),
    )


def rows_that_show(failed: Sequence[Check], run: ClaimEvidence) -> list[str]:
    """A row for each kind of check; one serves several where it can. Rates that nothing explains need all."""
    if all(RULES[one.name].symptom and one.row for one in failed):
        return unique(one.row for one in failed if one.row)
    options = gathered((one.name, row) for one in failed for row in _shown_by(one, run))
    chosen: list[str] = []
    for rows in options.values():
        if not set(rows) & set(chosen):
            best = [row for row in rows if row == LOOPBACK or (row in run.rows and run.rows[row].soak)]
            chosen.append((best or rows)[0])
    return chosen


def _shown_by(one: Check, run: ClaimEvidence) -> list[str]:
    """The rows that could show a check's fault again. Empty if it shows with no load."""
    plan = RULES[one.name].retest_plan
    # Where loopback was tried in the same run, its own check says whether it shows a port's fault.
    can_try_loopback = LOOPBACK not in run.planned_rows and len(run.port_users) >= MIN_FOR_LOOPBACK
    if one.name == slow_pairs.name and one.port and can_try_loopback:
        return [LOOPBACK]
    if rows := [one.row] if one.row else plan.seen_in(run, one.gpu.index if one.gpu else -1):
        return rows
    can_run = {ALL_REDUCE: (run.settings.nodes or 1) > 1, "all-reduce": len(run.machine.gpus) > 1}
    return [plan.row if can_run.get(plan.row, True) else "burn"] if plan.row else []


def _plan(row: str, run: ClaimEvidence) -> str:
    if row in run.rows:
        return run.rows[row].claimed.plan
    return "nodes" if row == ALL_REDUCE else "each"


def _terms(failed: Sequence[Check], rows: Sequence[str], spec: Spec) -> dict[str, Any]:
    """The part of the spec that bears on these checks and rows."""
    whole = as_written(spec)
    rules = {one.name: RULES[one.name] for one in failed}
    terms: dict[str, Any] = {
        "gpus": {
            key: value
            for key, value in whole.get("gpus", {}).items()
            if key not in PLAIN_ORDER or f"gpus.{key}" in rules
        },
        "host": {key: value for key, value in whole.get("host", {}).items() if f"host.{key}" in rules},
        **{key: {row: limit for row, limit in whole.get(key, {}).items() if row in rows} for key in BY_ROW},
        "max_gpu_spread_pct": rows and whole.get("max_gpu_spread_pct"),
        **{key: whole.get(key) for rule in rules.values() for key in rule.spec_keys},
        "accept_trial": rows and spec.accept_trial,
    }
    unproven = set(rows) - {one.row for one in failed if rules[one.name].retest_plan.limit_as != "minimum"}
    for one in failed:
        if one.row in unproven and isinstance(one.limit, float) and one.row != LOOPBACK:
            least = float(f"{one.limit:.5g}")
            terms["minimum"][one.row] = max(least, terms["minimum"].get(one.row, 0))
        elif rules[one.name].retest_plan.limit_as == "gpus.count" and isinstance(one.limit, float):
            terms["gpus"]["count"] = int(one.limit)
    network = {key: whole[key] for key in ("infiniband", "rdma") if key in whole}
    return {key: value for key, value in terms.items() if value} | network


def _flags(rows: Sequence[str], run: ClaimEvidence) -> Iterator[str]:
    """The flags with which the rows do the same work on the same devices."""
    settings = run.settings
    on_cpu = settings.device == "cpu"
    ran = [run.rows[row] for row in rows if row in run.rows]
    flags = {
        "--select": ",".join(rows),
        "--storage": any(row.on_storage for row in ran) and settings.storage,
        "--config": flag_value(run.command, "--config"),
        "--device": on_cpu and "cpu",
        "--workers": on_cpu and len(settings.devices),
        "--gpus": flag_value(run.command, "--gpus"),
        "--size": settings.size != ("tiny" if on_cpu else "full") and settings.size,
        "--duration": settings.duration_s and unambiguous(settings.duration_s),
        "--burn": any(row.soak for row in ran) and settings.burn_s and unambiguous(settings.burn_s),
    }
    for flag, value in flags.items():
        yield from (flag, str(value)) if value else ()
