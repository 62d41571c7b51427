"""Whether a later run tested as much as the run that showed a fault. One that tested less closes nothing."""

from collections.abc import Sequence

from appliance.hardware.kernel_faults import meaning_of
from appliance.judge import standard
from appliance.judge.claim_evidence import ClaimEvidence, RowBrief
from appliance.judge.history.steps import RunStep
from appliance.judge.model import Check
from appliance.judge.rules import logged
from appliance.judge.rules.engine import RULES
from appliance.judge.rules.xids import xid_events
from appliance.results.links import ALIKE

# The actions for faults that all of a node's GPUs bring about together.
SHARED_SUPPLIES = ("cooling", "power")


def could_show(fault: Check, seen: RunStep, later: RunStep) -> bool:
    """Whether the later run has the evidence in which the fault would show again, whatever its rows."""
    rule = RULES[fault.name]
    if rule.is_silent_if_unread and fault.name not in later.node.passed:
        return False
    if rule.source == logged.SOURCE and _needs_the_log(fault, seen.node.claim_evidence):
        logs = [segment.kernel_log for segment in later.node.claim_evidence.health]
        return bool(logs) and all(logs)
    return rule.component != "switch" or _spans_as_much(fault, seen, later)


def _needs_the_log(fault: Check, run: ClaimEvidence) -> bool:
    """False if the driver's own events had every Xid that the log had."""
    if fault.name != xid_events.name:
        return True
    lines = (line for segment in run.health if segment.kernel_log for line in segment.kernel_log.lines)
    meanings = (meaning_of(line.text) for line in lines if line.during_run)
    in_the_log = {one.code for one in meanings if one and one.writer == "nvidia" and one.code}
    states = (gpu for segment in run.health if segment.after for gpu in segment.after.gpus)
    return not in_the_log <= {code for gpu in states for code in gpu.xids or ()}


def _spans_as_much(fault: Check, seen: RunStep, later: RunStep) -> bool:
    """Whether links through the faulty switch were measured, and told apart, as well as before."""
    now = later.node.network and later.node.network.spans.get(fault.row or "")
    before = seen.node.network and seen.node.network.spans.get(fault.row or "")
    if not (now and before):  # another node's part dates the fault if node 0 has had a retest
        return bool(now and now.hosts >= set(fault.hosts))
    return (
        now.hosts >= (set(fault.hosts) or before.hosts)
        and (now.has_layout or not before.has_layout)
        and now.slowest_kind >= ALIKE * before.slowest_kind  # else the others may just be as slow by now
    )


def loads_as_hard(fault: Check, rows: Sequence[str], seen: RunStep, later: RunStep) -> bool:
    """Whether the later run passed these rows, each as heavy as before, and on as many GPUs."""
    before, now = seen.node.claim_evidence.rows, later.node.claim_evidence.rows
    if not later.passed_rows >= set(rows):
        return False
    pairs = [(before[row], now[row]) for row in rows if row in before]
    if not all(_is_as_heavy(old, new, later) for old, new in pairs):
        return False
    needs_all_gpus = fault.action in SHARED_SUPPLIES or any(old.claimed.plan != "each" for old, _ in pairs)
    return not (rows and needs_all_gpus and _leaves_cards_out(seen, later))


def _is_as_heavy(old: RowBrief, new: RowBrief, later: RunStep) -> bool:
    """Whether a row did the same work again, for as long, and over the same network.

    Any change to a row may make it lighter. Only two other forms are known to be a full test: a built-in row
    as its release defines it, and a full-size row after a tiny one.
    """
    if new.length_s < ALIKE * old.length_s or (new.over_tcp and not old.over_tcp):
        return False
    was, now = old.work, new.work
    if was.defined_as == now.defined_as and was.fingerprint in (None, now.fingerprint):
        return (now.batch_size or 0) >= (was.batch_size or 0)
    is_standard = new.claimed.name in standard.catalog().entries and not later.node.trial
    return is_standard or (was.is_tiny and not now.is_tiny)


def _leaves_cards_out(seen: RunStep, later: RunStep) -> bool:
    """Whether it has fewer cards, though its bus does not show that any was taken out."""
    return len(later.cards) < min(len(seen.cards), len(later.slots_on_bus) or len(seen.cards))
