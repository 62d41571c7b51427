"""One run against another: their rows, their faults, and the GPUs that have fallen behind."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from appliance.groups import unique
from appliance.hardware.model import Device
from appliance.judge.comparability import differences
from appliance.judge.compare_row import compare_row
from appliance.judge.comparison import Comparison, RowComparison, SlowGpu, mean_of
from appliance.judge.comparison_notes import comparison_notes
from appliance.judge.devices import peer_ratios, slow_devices
from appliance.judge.evidence import stated_nodes
from appliance.judge.faults import faults
from appliance.judge.identity import Sighting, are_one_machine, sighting_of
from appliance.judge.processes import map_runs
from appliance.judge.ratio import DEFAULT_MARGIN_PCT
from appliance.judge.selection import RowTags, refuse_unmatched, selected, tags_of
from appliance.results.model import Result
from appliance.results.store import load_result

BATCH_RUNS, BATCHES_PER_PROCESS = 25, 2  # the base is judged once for each batch


class ComparedRun:
    """A run, with what every comparison needs of it. A base is thus judged only once."""

    def __init__(self, result: Result) -> None:
        self.result = result
        self.rows = {row.name: row for row in result.rows}
        self.faults = faults(result)
        self.rows_at_fault = {one.row for fault in self.faults for one in fault.checks}
        self.node = stated_nodes(result)[0]
        self._ratios: dict[str, list[tuple[Device, float]]] = {}

    def ratios(self, row: str) -> list[tuple[Device, float]]:
        """Each GPU, with its rate in a row over its peers'."""
        if row not in self._ratios:
            self._ratios[row] = peer_ratios(self.node, self.rows[row])
        return self._ratios[row]


def compare(
    base: Result, other: Result, margin_pct: float = DEFAULT_MARGIN_PCT, select: Sequence[str] = ()
) -> Comparison:
    """One run against a base. `select` has names, globs and tags of rows. Faults are the whole run's."""
    return _compare(ComparedRun(base), ComparedRun(other), margin_pct, select)


def compare_folders(
    base: Path, others: Sequence[Path], margin_pct: float, select: Sequence[str]
) -> list[Comparison]:
    """Each saved run against the base. A word of `select` that matches no row of any run is a UsageError."""
    batches = [others[start : start + BATCH_RUNS] for start in range(0, len(others), BATCH_RUNS)]
    compare_batch = partial(_compare_batch, load_result(base), margin_pct, select)
    found = [one for batch in map_runs(compare_batch, batches, BATCHES_PER_PROCESS) for one in batch]
    refuse_unmatched(select, [tags for _, tags in found])
    return [comparison for comparison, _ in found]


def _compare_batch(
    base: Result, margin_pct: float, select: Sequence[str], others: Sequence[Path]
) -> list[tuple[Comparison, RowTags]]:
    """Each run's comparison. Runs are read one at a time, so that memory does not grow with their number."""
    mine, runs = ComparedRun(base), (ComparedRun(load_result(path)) for path in others)
    return [(_compare(mine, theirs, margin_pct, select), tags_of(base, theirs.result)) for theirs in runs]


def _compare(mine: ComparedRun, theirs: ComparedRun, margin_pct: float, select: Sequence[str]) -> Comparison:
    base, other = mine.result, theirs.result
    chosen = selected(select, tags_of(base, other))
    rows = [
        compare_row(mine.rows.get(name), theirs.rows.get(name), base, other, margin_pct)
        for name in mine.rows | theirs.rows
        if name in chosen
    ]
    rows = [_with_slow_gpus(row, mine, theirs, margin_pct) for row in rows]
    if same_machine := _is_same_machine(sighting_of(mine.node), sighting_of(theirs.node)):
        rows = [
            row.model_copy(update={"regression": True}) if _has_regressed(row, theirs) else row
            for row in rows
        ]
    comparable = [row for row in rows if row.verdict != "not-comparable"]
    return Comparison(
        base=base.name,
        run=other.name,
        same_machine=same_machine,
        margin_pct=margin_pct,
        comparable=len(comparable),
        overall=mean_of(comparable),
        indicative=mean_of([row for row in rows if row.indicative]),
        worse=[row.name for row in rows if row.worse],
        regressions=[row.name for row in rows if row.regression],
        differences=differences(base, other),
        notes=unique(comparison_notes(base, other, comparable)),
        rows=rows,
        base_faults=mine.faults,
        faults=theirs.faults,
    )


def _has_regressed(row: RowComparison, other: ComparedRun) -> bool:
    """Of a row on the same machine. A job on more GPUs than before loses speed per GPU by scaling alone."""
    has_grown = (row.machine_ratio or 0) > (row.per_gpu_ratio or 0) and other.rows[row.name].plan != "each"
    return row.worse and not (has_grown and row.verdict != "not-comparable" and not row.slow_gpus)


def _is_same_machine(base: Sighting, other: Sighting) -> bool | None:
    """With another model of GPU, it is another machine as far as speed goes."""
    mine, theirs = ({gpu.model for gpu in one.gpus if gpu.model} for one in (base, other))
    return False if mine and theirs and mine != theirs else are_one_machine(base, other)


def _with_slow_gpus(
    row: RowComparison, base: ComparedRun, other: ComparedRun, margin_pct: float
) -> RowComparison:
    """The row, with the GPUs that have fallen behind. One that was as far behind before is no news."""
    if row.verdict == "not-comparable" or row.name not in other.rows_at_fault:
        return row
    before = {_card(gpu): ratio for gpu, ratio in base.ratios(row.name)}
    behind = [
        SlowGpu(index=gpu.index, label=gpu.label, uuid=gpu.uuid, ratio=ratio)
        for gpu, ratio in other.ratios(row.name)
        if ratio < before.get(_card(gpu), 1) * (1 - margin_pct / 100)
    ]
    slow = slow_devices(other.node, other.rows[row.name]) if behind else set()
    found = [gpu for gpu in behind if gpu.index in slow]
    return row.model_copy(update={"slow_gpus": found, "worse": True}) if found else row


def _card(gpu: Device) -> object:
    """What a GPU is known by in both runs. The partitions of one card may share a UUID."""
    return (gpu.uuid, gpu.partition and gpu.index) if gpu.uuid else gpu.index
