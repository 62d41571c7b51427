"""A run in a sentence or two, for someone who has never used bench: its speed, its problems, what to do."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from appliance.groups import unique
from appliance.judge.model import Action, Finding
from appliance.judge.overview import Overview
from appliance.judge.rules.engine import RULES
from appliance.judge.serving import curves, limits_of
from appliance.judge.shares import Share, Yardstick
from appliance.judge.standard import is_toy
from appliance.report.document import Answer
from appliance.report.findings import part_names
from appliance.report.sections.attention import GRAVE
from appliance.report.table import Tone
from appliance.results.model import Result
from appliance.results.nodes import node_runs
from appliance.words import counted, listed

AS_FAST = 0.9  # of a healthy rate. A normal rate below it is not called "as fast".
FAR_BELOW_PUBLISHED = 0.8
AGAIN = "and test again."
QUIET = f"Stop other work on the machine, {AGAIN}"
QUALIFY = "`bench qualify` tests the hardware in depth."
NO_PROOF = "That is no proof of a defect. See whether the CPU kept the GPUs busy."
QUICK = "`bench run --suite quick` measures that in minutes."
QUICK_CARD = "`bench run --suite quick` shows in minutes whether the GPUs themselves are slow."
AFTER_A_FAULT: dict[Action, str] = {
    "replace": "Have the vendor examine it. `bench qualify` gathers the evidence for them.",
    "reboot": f"Reboot the machine, {AGAIN}",
    "reset": f"Reset the GPU, {AGAIN}",
    "cooling": f"Put the cooling right, {AGAIN}",
    "power": f"Have the power supply examined, {AGAIN}",
    "cabling": f"Have the links and cables examined, {AGAIN}",
    "configure": f"Correct the setting that this page names, {AGAIN}",
    "rerun": "Test again.",
}
YARDSTICKS: dict[Yardstick, str] = {
    "healthy": "a healthy one's speed",
    "sibling": "the speed that similar cards lead one to expect",
    "vendor-minimum": "the speed that its maker requires",
    "peak": "the hardware's top speed",
    "link-share": "a fair share of the links' top speed",
}


class Statement(NamedTuple):
    clause: str  # with no full stop
    tone: Tone = ""
    next_step: str = ""


def run_answer(overview: Overview) -> Answer:
    result, speed, trouble = overview.result, _speed(overview), _trouble(overview.result)
    if overview.faults:
        return _with_faults(overview, speed, trouble)
    if trouble:
        title = f"{_capital(trouble.clause)}."
        says_more = any(row.perf for row in result.rows) and not _is_trial(result)
        return Answer("bad", title, f"{speed.clause}." * says_more, trouble.next_step)
    title = f"{speed.clause}."
    if any(row.has_finding(*GRAVE) for node in node_runs(result) for row in node.stored_rows):
        return Answer("warn", title, "Something held it back at times.", "Read what, under Needs attention.")
    if _is_trial(result):
        return Answer(speed.tone, title, "", speed.next_step)
    if any(one.status == "INCONCLUSIVE" for one in overview.open_checks):
        next_step = "`bench qualify` on this result's folder says why."
        return Answer("warn", title, "bench could not rule out a defect.", next_step)
    if speed.tone == "good" and (left_out := _left_out(overview)):
        return Answer("", title, f"That leaves out {listed(left_out)}.", QUALIFY)
    if speed.tone == "good" and (same := overview.own_card) and same.ratio < FAR_BELOW_PUBLISHED:
        gap = f"It trains models at only {same.ratio:.0%} of the speed that milabench has published"
        return Answer("", title, f"{gap} for this card.", NO_PROOF)
    if speed.tone != "warn" and overview.open_checks:
        advice = "`bench qualify` on this result's folder names something to look into."
        return Answer(speed.tone, title, "No defect was found.", advice)
    return Answer(speed.tone, title, _all_clear(result, speed), speed.next_step)


def _left_out(overview: Overview) -> list[str]:
    counts = {
        "shortened or changed test": len(overview.unjudged),
        "skipped test": len(overview.skipped),
        "GPU": overview.unmatched_gpus,
    }
    return [counted(count, noun) for noun, count in counts.items() if count]


def _with_faults(overview: Overview, speed: Statement, trouble: Statement | None) -> Answer:
    """A normal speed goes unsaid, so that nothing softens a fault."""
    faults, failed = overview.faults, f"{_capital(trouble.clause)}." if trouble else ""
    wrong = f"Something is wrong with {_parts(overview.result, faults)}"
    only_slow = all(RULES[one.name].limits_rate for fault in faults for one in fault.checks)
    if speed.tone == "bad":
        title, text = speed.clause, "" if only_slow and _has_one_gpu(overview.result) else f"{wrong}."
    else:
        title, text = wrong + ": some of its tests were too slow" * only_slow, ""
    return Answer("bad", f"{title}.", f"{text} {failed}".strip(), AFTER_A_FAULT[faults[0].action])


def _parts(result: Result, faults: Sequence[Finding]) -> str:
    if (nodes := len(node_runs(result))) == 1:
        return part_names(faults)
    faulty = len({one.node for one in faults if one.node})
    parts = [f"{faulty} of these {nodes} machines"] * bool(faulty)
    return listed(parts + ["the network"] * any(one.node is None for one in faults))


def _trouble(result: Result) -> Statement | None:
    """What kept the run from giving all its figures."""
    nodes, planned = node_runs(result), len(result.settings.benchmarks)
    failed = {row.name for node in nodes for row in node.stored_rows if row.status == "failed"}
    failures = f"{len(failed)} of {counted(max(planned, len(failed)), 'test')} failed"
    if result.status != "complete":
        stopped = f"bench has finished only {len(result.rows)} of {counted(planned, 'test')}"
        return Statement(stopped + f", and {len(failed)} failed" * bool(failed), "bad", _resume(result))
    if failed:
        help_ = " To ask for help, send `bench bundle`'s file." * (not result.source)
        return Statement(failures, "bad", f"Read why under Failures.{help_}")
    if lost := sum(node.status != "complete" for node in nodes):
        return Statement(f"{lost} of these {len(nodes)} machines did not finish", "bad", _resume(result))
    return None


def _resume(result: Result) -> str:
    ended = "If it is no longer running, add" if result.status == "running" else "Add"
    return f"{ended} --resume to the same command to finish."


def _all_clear(result: Result, speed: Statement) -> str:
    if not result.health:  # nobody read the hardware's counters
        return "No test failed."
    return "No other problem was found." if speed.tone == "warn" else "No problem was found."


def _is_trial(result: Result) -> bool:
    ran = [row for row in result.rows if row.status != "skipped"]
    return bool(ran) and all(map(is_toy, ran))


def _speed(overview: Overview) -> Statement:
    result = overview.result
    if all(row.status == "skipped" for row in result.rows):
        return Statement("Nothing was measured", "warn", "Read why under Skipped." * bool(result.rows))
    if _is_trial(result):
        return _trial(result)
    if result.settings.endpoint:
        return _server(result)
    if all(row.on_storage for row in result.rows):
        return Statement("These tests measured storage, for which no normal speed is known")
    if result.settings.device == "cpu":
        return Statement("These tests used the CPU, and say nothing about a GPU's speed")
    return _against_healthy(overview) or _without_healthy_rates(overview)


def _trial(result: Result) -> Statement:
    ran, on_cpu = [row for row in result.rows if row.status != "skipped"], result.settings.device == "cpu"
    step = "run it on a machine with a GPU" if on_cpu else "leave out --size tiny"
    if all(row.on_storage for row in ran):
        step = "add --size full"
    passed = f"bench works: {counted(len(ran), 'small test')} passed{' on the CPU' * on_cpu}"
    return Statement(passed, "", f"To measure the hardware, {step}.")


def _server(result: Result) -> Statement:
    within = (curve.best_within(limits_of(result)[0]) for curve in curves(result))
    if best := max((point.tokens_per_s or 0 for point in within if point), default=0):
        return Statement(f"The server gave up to {best:,.0f} tokens a second without keeping users waiting")
    return Statement("The server kept users waiting too long at every load", "warn", "Try a lower load.")


def _against_healthy(overview: Overview) -> Statement | None:
    subject, found = _subject(overview.result), overview.shares
    if slow := [one for one in found if one.status == "FAIL"]:
        return Statement(f"{_capital(subject)} is slow: {_pace(overview.result, slow)}", "bad")
    if any(one.status == "INCONCLUSIVE" for one in found):
        return Statement(f"It is not clear whether {subject} is as fast as a healthy one", "warn", QUIET)
    if low := [one for one in found if one.status == "NOTE"]:
        clause = f"{_capital(subject)} is slower than usual: {_pace(overview.result, low)}"
        return Statement(clause, "warn", f"That alone proves no defect. {QUIET}")
    if not (known := [one for one in found if one.is_of_a_healthy_rate]):
        return None
    topics = listed(unique("compute" if one.topic == "endurance" else one.topic for one in known))
    if all(one.yardstick == "sibling" for one in known):
        how = "has the speed that similar cards lead one to expect"
    elif min(one.share for one in known) >= AS_FAST:
        how = "is as fast as a healthy one of its kind"
    else:
        how = "has a normal speed for its kind"
    next_step = "Nothing needs doing." + f" {QUALIFY}" * (overview.result.settings.suite != "qualify")
    return Statement(f"{_capital(subject)} {how}, in {topics}", "good", next_step)


def _pace(result: Result, low: Sequence[Share]) -> str:
    """Such as "it computes at 47% of a healthy one's speed". It is the worst GPU's median in that topic."""
    worst = min(low, key=lambda one: (not one.is_of_a_healthy_rate, one.share))
    alike = [one.share for one in low if _kind(one) == _kind(worst)]
    gpu, its = ("it", "its") if _has_one_gpu(result) else ("its slowest GPU", "its slowest GPU's")
    if worst.topic == "links":
        what = f"{its} link to the CPU works" if worst.gpu else "the links between its GPUs work"
    else:
        what = f"{its} memory works" if worst.topic == "memory" else f"{gpu} computes"
    return f"{what} at {median(alike):.0%} of {YARDSTICKS[worst.yardstick]}"


def _kind(share: Share) -> tuple[object, ...]:
    return share.topic, share.is_of_a_healthy_rate, share.rank, share.gpu and share.gpu.index


def _without_healthy_rates(overview: Overview) -> Statement:
    subject, imported = _subject(overview.result), overview.result.source is not None
    if same := overview.own_card:
        who = "This GPU trains" if _has_one_gpu(overview.result) else "These GPUs train"
        clause = f"{who} models at {same.ratio:.0%} of the speed"
        clause += f" that milabench has published for the {same.card.name}"
        if same.ratio < FAR_BELOW_PUBLISHED:
            return Statement(clause, "warn", f"That alone proves no defect. {QUICK_CARD}")
        return Statement(clause, "", QUALIFY)
    if overview.measured_the_cards:
        clause = "No normal speed is on record for these tests on this kind of GPU"
        return Statement(clause, "", "`bench compare` sets it beside another machine.")
    unknown = f"These tests do not show whether {subject} is as fast as a healthy one"
    return Statement(unknown, "", f"On that machine, {QUICK}" if imported else QUICK)


def _has_one_gpu(result: Result) -> bool:
    return len(result.settings.devices) == 1 == len(node_runs(result))


def _subject(result: Result) -> str:
    return "this GPU" if _has_one_gpu(result) else "this cluster" if node_runs(result)[1:] else "this machine"


def _capital(clause: str) -> str:
    return clause if clause.startswith("bench") else clause[:1].upper() + clause[1:]
