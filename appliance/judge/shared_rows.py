"""The pieces of work that several runs measured alike, on every one of their nodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal, NamedTuple, get_args

from appliance.groups import gathered, unique
from appliance.judge.comparability import method, mismatch, other_lengths, tool
from appliance.judge.serving import UNIT, family_of, is_serving, total_rate
from appliance.results.model import Result, Row
from appliance.results.nodes import node_runs
from appliance.results.requests import param

WorkKind = Literal["serving", "fine-tuning", "pretraining"]  # each is also a tag
Lack = Literal["missing", "skipped", "failed", "not-on-every-node"]
FINE_TUNING_ROWS = ("llm-lora-", "llm-full-")  # built-in rows, which have no such tag
SLICES = ("pretrain-8b-slice", "pretrain-8b-slice-fp8", "pretrain-moe-slice")
# In this order, before any other work of their kind. A job over a cluster's nodes also prices its network.
LISTED_FIRST = (
    *("serve-8b", "serve-8b-fp8", "serve-8b-long", "serve-moe", "serve-70b"),
    *("pretrain-8b-multinode", "pretrain-8b", *SLICES),
)


class CostedWork(NamedTuple):
    """What a cost is for: one training row, one family of serving rows, or the model of a server."""

    kind: WorkKind
    name: str
    on_endpoint: bool = False
    is_slice: bool = False  # it has only some of its model's layers


@dataclass(frozen=True)
class Unshared:
    """Why a row that some run measured cannot be compared."""

    row: str
    cause: Lack | Literal["unlike"]
    runs: list[str]
    difference: str | None = None  # between two runs that are unlike


@dataclass(frozen=True)
class SharedRows:
    """A piece of work, and the rows on which the runs that have it can be compared."""

    work: CostedWork
    runs: list[str]  # those with a measured row of it
    names: list[str]
    unshared: list[Unshared]
    absent: list[Unshared]  # why each other run has none


def work_of(row: Row) -> CostedWork | None:
    if is_serving(row):
        name = str(param(row, "model")) if row.on_endpoint else family_of(row)
        return CostedWork("serving", name, row.on_endpoint, _is_slice(row))
    if row.unit != UNIT:
        return None
    if "fine-tuning" in row.tags or row.name.startswith(FINE_TUNING_ROWS):
        return CostedWork("fine-tuning", row.name, is_slice=_is_slice(row))
    return CostedWork("pretraining", row.name, is_slice=_is_slice(row)) if "pretraining" in row.tags else None


def _is_slice(row: Row) -> bool:
    is_built_in = str(row.definition.get("workload")).startswith("benchmarks.llm.")
    return row.name in SLICES or (is_built_in and param(row, "layers") is not None)


def on_every_node(result: Result, name: str) -> list[Row]:
    """The measurements that add up to the whole run's rate. Empty if any is missing or failed."""
    rows = [row for row in result.rows if row.name == name][:1]
    if rows and rows[0].plan != "nodes":
        rows = [row for node in node_runs(result) for row in node.stored_rows if row.name == name]
        if len(rows) != (result.settings.nodes or 1):
            return []
    return rows if all(total_rate(row, result) for row in rows) else []


def measured_rows(result: Result, work: CostedWork) -> list[Row]:
    return [row for row in result.rows if work_of(row) == work and on_every_node(result, row.name)]


def shared_rows(results: Sequence[Result], is_chosen: Callable[[Row], bool]) -> list[SharedRows]:
    """Each piece of work that any run measured, by kind."""
    names = gathered(
        (work, row.name)
        for result in results
        for row in filter(is_chosen, result.rows)
        if (work := work_of(row)) and on_every_node(result, row.name)
    )
    return [_shared(results, work, unique(names[work])) for work in sorted(names, key=_place)]


def _place(work: CostedWork) -> tuple[int, int, str]:
    listed = LISTED_FIRST.index(work.name) if work.name in LISTED_FIRST else len(LISTED_FIRST)
    return get_args(WorkKind).index(work.kind), listed, work.name


def _shared(results: Sequence[Result], work: CostedWork, names: list[str]) -> SharedRows:
    having = [one for one in results if any(row.name in names for row in measured_rows(one, work))]
    runs = [result.name for result in having]
    absent = [
        Unshared(work.name, _lack(one, work, names), [one.name]) for one in results if one.name not in runs
    ]
    if work.on_endpoint:  # each server is costed at its own best load, which a search finds
        unlike = _unlike_servers(having, work)
        return SharedRows(work, runs, [] if unlike else names, [unlike] if unlike else [], absent)
    obstacles = {name: _obstacle(having, work, name) for name in names}
    alike = [name for name, obstacle in obstacles.items() if not obstacle]
    return SharedRows(work, runs, alike, [one for one in obstacles.values() if one], absent)


def _obstacle(results: Sequence[Result], work: CostedWork, name: str) -> Unshared | None:
    lacking = [(_lack(one, work, [name]), one.name) for one in results if not on_every_node(one, name)]
    if lacking:
        cause = lacking[0][0]
        return Unshared(name, cause, [run for own, run in lacking if own == cause])
    each = [(row, result) for result in results for row in on_every_node(result, name)]
    for (mine, my_run), (theirs, their_run) in combinations(each, 2):
        if difference := mismatch(mine, theirs, my_run, their_run):
            return Unshared(name, "unlike", unique([my_run.name, their_run.name]), difference)
    return None


def _unlike_servers(results: Sequence[Result], work: CostedWork) -> Unshared | None:
    each = [(row, result) for result in results for row in measured_rows(result, work)]
    for (mine, my_run), (theirs, their_run) in combinations(each, 2):
        differences = [
            f"{key.replace('_', ' ')} {param(mine, key)} against {param(theirs, key)}"
            for key in ("input_tokens", "output_tokens")
            if param(mine, key) != param(theirs, key)
        ]
        if method(my_run) != method(their_run):
            differences = [f"measured by {tool(my_run)} against {tool(their_run)}"]
        if my_run is not their_run and (difference := "; ".join(differences) or other_lengths(mine, theirs)):
            return Unshared(work.name, "unlike", [my_run.name, their_run.name], difference)
    return None


def _lack(result: Result, work: CostedWork, names: Sequence[str]) -> Lack:
    row = next((row for row in result.rows if row.name in names and work_of(row) == work), None)
    if row and row.status != "ok":
        return row.status
    return "not-on-every-node" if row and total_rate(row, result) else "missing"
