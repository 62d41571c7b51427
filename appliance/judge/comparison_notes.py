"""What a reader must know before trusting a comparison."""

from collections.abc import Iterator, Sequence
from statistics import median_high

from appliance.judge.comparability import method, tool
from appliance.judge.comparison import RowComparison
from appliance.judge.ratio import ASSUMED_LAUNCH_PCT, REPEATS
from appliance.results.model import Result
from appliance.results.nodes import node_runs
from appliance.results.warnings import WarningCode
from appliance.words import counted, some

FILE_WARNINGS = (WarningCode.MISSING_FILE, WarningCode.DOUBLED_FILE)


def comparison_notes(base: Result, other: Result, comparable: Sequence[RowComparison]) -> Iterator[str]:
    if any(row.launches and 1 in row.launches for row in comparable):
        yield (
            "One launch cannot show the variation between launches: "
            f"{ASSUMED_LAUNCH_PCT:g}% is assumed for each side that has only one."
        )
    unsettled = [row.repeat_to_settle for row in comparable if row.verdict == "inconclusive"]
    if unsettled and method(base) != "nccl-tests":  # it has no --repeat
        yield _repeat_advice(unsettled)
    if any(row.machine_ratio for row in comparable):
        yield (
            "The GPU counts differ: rates are compared per GPU, "
            "so the job on more GPUs also shows its scaling loss."
        )
    if method(base) != method(other):
        yield f"{tool(base)} and {tool(other)} measure differently, so no row gets a verdict."
    for result in (base, other):
        if tool(result) == "milabench" and not any(row.batch_size for row in result.rows):
            yield f"{result.name} records no batch sizes; rows of one name are taken to have the same."
        if short := [row.name for row in result.rows if row.has_finding(*FILE_WARNINGS)]:
            yield f"{result.name} was imported with a missing or doubled file, in {some(short)}."
        if result.settings.device != "cpu" and not any(gpu.model for gpu in result.machine.gpus):
            yield f"{result.name} does not name its GPU."
        if result.status != "complete":
            yield f"{result.name} did not finish."
        if len(node_runs(result)) > 1:
            yield f"{result.name} has several nodes: its single-node rows are node 0's."
    if base.settings.size == other.settings.size == "tiny":
        yield "These are tiny rows, which say nothing about full-size work."


def _repeat_advice(needed: Sequence[int | None]) -> str:
    counts = [count for count in needed if count]
    if not counts:
        return (
            f"Even --repeat {REPEATS[-1]} would not settle the inconclusive rows: "
            "their ratios are too close to the margin."
        )
    repeat = median_high(counts)
    settled = sum(count <= repeat for count in counts)
    return (
        f"--repeat {repeat} on both sides would settle {settled} of the "
        f"{counted(len(needed), 'inconclusive row')}, if the ratios and the noise stay the same."
    )
