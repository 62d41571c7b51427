"""What a run's reader must not miss, beside its faults: failures, warnings and what did not run."""

from collections.abc import Iterator, Sequence
from functools import partial

from appliance.groups import gathered, unique
from appliance.judge.rules.unfinished import how_far
from appliance.judge.standard import is_toy
from appliance.report.document import Block, Bullets, Depth, Detail, Notice, Section
from appliance.report.summary import unreached_rows
from appliance.report.text import lines_by_text
from appliance.results.model import Result, Row
from appliance.results.nodes import NodeRun, node_runs
from appliance.results.warnings import NEXT_STEP, WarningCode
from appliance.words import counted, some

GRAVE = (WarningCode.EARLIER_WRONG_RESULT, WarningCode.THROTTLED, WarningCode.SLOW_LINK)
IMPRECISE = (WarningCode.WIDE_INTERVAL, WarningCode.FEW_SAMPLES, WarningCode.UNSTEADY_WARMUP)
# The built-in rows earn these in their tiny form, on any machine.
USUAL_WHEN_TINY = (
    *IMPRECISE,
    WarningCode.PRECISION_SUBSTITUTED,
    WarningCode.LOADER_BOUND,
    WarningCode.HOST_BOUND,
)
MAX_IMPRECISE = 6  # lines of evidence; with more, the warning only names its rows


def attention(result: Result) -> list[Block]:
    """The notices on a run, the gravest first. Those that are usual for tiny rows are detail."""
    notices, usual = list[Block](_unfinished(result)), list[Block]()
    for node in node_runs(result):
        where = "" if node.wrote_result else f"Node {node.rank}: "
        notices += [*_failures(node, where), *_warnings(node.stored_rows, where, usual=False)]
        usual += _warnings(node.stored_rows, where, usual=True)
    if skipped := [row.name for row in result.rows if row.status == "skipped" and row.weight]:
        text = f"{some(skipped)}. Their weight still counts in the Score, which lowers it."
        notices.append(Notice("warn", f"{counted(len(skipped), 'row')} with weight did not run here.", text))
    notices.sort(key=lambda one: not (isinstance(one, Notice) and one.tone == "bad"))
    return [*notices, Detail(Depth.FULL, lambda: usual)] if usual else notices


def skipped_section(result: Result) -> Section:
    reasons = [
        (row.name + f" on node {node.rank}" * (not node.wrote_result), row.reason or "")
        for node in node_runs(result)
        for row in node.stored_rows
        if row.status == "skipped"
    ]
    return Section("Skipped", [Bullets(lines_by_text(reasons))], "skipped", is_answer=True)


def _unfinished(result: Result) -> Iterator[Notice]:
    if result.status != "complete":
        state = "was interrupted" if result.status == "interrupted" else "is still running, or was killed,"
        done, left = f"{len(result.rows)} of {len(result.settings.benchmarks)} rows", unreached_rows(result)
        text = f"Not run: {some(left)}. " * bool(left) + "Add --resume to its command to finish it."
        yield Notice("bad", f"This run {state} with {done} done.", text)
    for soak in result.unfinished_soaks:
        samples = f"Its samples and readings are in {soak.samples_file}."
        yield Notice("bad", "A soak did not finish.", f"When last saved, {how_far(result, soak)}. {samples}")


def _failures(node: NodeRun, where: str) -> Iterator[Notice]:
    if failed := [row for row in node.stored_rows if row.status == "failed"]:
        text = some([row.name for row in failed]) + f": {failed[0].reason}" * (len(failed) == 1)
        yield Notice("bad", f"{where}{counted(len(failed), 'row')} failed.", text)
    if not node.wrote_result and node.status != "complete":
        yield Notice("bad", f"Node {node.rank} did not finish.", "Some of its rows are missing.")


def _warnings(rows: Sequence[Row], where: str, *, usual: bool) -> Iterator[Block]:
    """A notice for each kind of warning: those that are usual for tiny rows, or the others."""
    kinds = gathered(
        (finding.code, (row.name, finding.evidence))
        for row in rows
        for finding in row.findings
        if usual == (finding.code in USUAL_WHEN_TINY and is_toy(row))
    )
    for code, found in kinds.items():
        names, evidence = unique(name for name, _ in found), lines_by_text(found)
        title, step = f"{where}{code} in {counted(len(names), 'row')}:", NEXT_STEP.get(code, "")
        if code in IMPRECISE and len(evidence) > MAX_IMPRECISE:  # the full table has each row's warnings
            few, every = (Notice("warn", title, step, [text]) for text in (some(names), ", ".join(names)))
            yield Detail(Depth.FULL, partial(list, [few]), [every])
        elif code in IMPRECISE:  # statistics, which HTML folds away
            folded = Notice("warn", title, step, more=evidence)
            yield Detail(Depth.EXHAUSTIVE, partial(list, [folded]), [Notice("warn", title, step, evidence)])
        else:
            yield Notice("bad" if code in GRAVE else "warn", title, step, evidence)
