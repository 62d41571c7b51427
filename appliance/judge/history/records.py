"""Reads thousands of runs, and keeps of each only its rates and what may explain a change in them."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

from appliance.hardware.model import Device
from appliance.judge import standard
from appliance.judge.comparability import nccl_version, work
from appliance.judge.history.signature import signature_of
from appliance.judge.identity import Sighting
from appliance.judge.processes import map_runs
from appliance.judge.spec.model import Spec
from appliance.results.brief import BriefNode, BriefResult, load_brief
from appliance.results.model import Result, Row, Settings, start_s
from appliance.results.nodes import NodeRun, node_runs
from appliance.results.pace import BY_NATURE
from appliance.results.search import UnreadRun, read_or_unread
from appliance.results.warnings import WarningCode

RUNS_PER_PROCESS = 300
LOAD_FIGURES = ("max_temperature_c", "mean_clock_mhz", "mean_power_w", "max_memory_temperature_c")
# A node's runs are nearly all alike, so their records share one copy of each of these.
SHARED_PARTS = ("gpus", "stack", "measured", "row_names", "on_bus", "board", "load_row", "signature")


class Work(NamedTuple):
    """Rates may be set side by side only if their works are equal."""

    row: str
    unit: str
    key: str
    higher_is_better: bool
    tiny: bool
    follows_card: bool  # False where the slot and the host set the rate
    storage: str | None = None  # the folder that a storage row measured


class Stack(NamedTuple):
    image: str | None
    torch: str | None
    bench: str
    kernel: str | None
    commit: str | None = None
    image_digest: str | None = None
    nccl: str | None = None
    bios: str | None = None


@dataclass(slots=True, kw_only=True)
class RunRecord(Sighting):
    """One node's part of one run."""

    folder: Path
    rank: int
    complete: bool
    row_names: tuple[str, ...]
    stack: Stack
    # For each rate: the work, and the place of its GPU in `gpus`, or None for a job over several.
    measured: tuple[tuple[Work, int | None], ...]
    rates: "array[float]"
    sems_pct: "array[float]"
    alive_s: float = 0  # when the run was last known to be at work, if it says
    run_name: str = ""
    run_nodes: int = 1
    is_import: bool = False
    signature: bytes = b""
    load_row: Work | None = None  # the steady row whose telemetry is followed
    load: "array[float]" = field(default_factory=lambda: array("f"))  # LOAD_FIGURES of each GPU; 0 is unknown
    hottest_c: float = 0  # of any GPU in any row
    hottest_memory_c: float = 0
    on_bus: tuple[str, ...] | None = None  # the PCI addresses of all GPUs, whether or not the run had them
    is_copy: bool = False  # another node's part, in node 0's folder


def read_records(runs: Sequence[Path], spec: Spec) -> Iterator[list[RunRecord] | UnreadRun]:
    """An entry for each run."""
    known: dict[object, object] = {}
    for outcome in map_runs(partial(read_or_unread, partial(_read, spec=spec)), runs, RUNS_PER_PROCESS):
        for record in () if isinstance(outcome, UnreadRun) else outcome:
            for part in SHARED_PARTS:
                value = getattr(record, part)
                setattr(record, part, known.setdefault(value, value))
        yield outcome


def _read(run: Path, spec: Spec) -> list[RunRecord]:
    result = load_brief(run, BriefResult)
    records = records_of(run, result)
    for record, node in zip(records, node_runs(result), strict=True):
        brief = cast(BriefNode, node.stored)
        record.signature = signature_of(brief, result.started, spec)
        _add_load(record, brief)
    return records


def _add_load(record: RunRecord, node: BriefNode) -> None:
    """Adds the telemetry of the burn or, with none, of the first row that the card sets the pace of."""
    steady = {work.row: work for work, place in record.measured if place is not None and work.follows_card}
    record.load_row = work = steady.get("burn") or next((w for w in steady.values() if not w.storage), None)
    each = [(row, worker) for row in node.rows if row.plan != "nodes" for worker in row.devices]
    read = [worker.telemetry for _, worker in each if worker.telemetry]
    record.hottest_c = max((one.get("max_temperature_c") or 0 for one in read), default=0)
    record.hottest_memory_c = max((one.get("max_memory_temperature_c") or 0 for one in read), default=0)
    seen: dict[int, Any] = {w.device: w.telemetry for row, w in each if work and row.name == work.row}
    record.load.extend(
        (seen.get(gpu.index) or {}).get(key) or 0 for gpu in record.gpus for key in LOAD_FIGURES
    )


def records_of(folder: Path, result: Result) -> list[RunRecord]:
    """The node that wrote the result and, in node 0's, all the others."""
    nodes = node_runs(result)
    hosts = sorted(node.machine.hostname or "" for node in nodes)
    signs_of_life = filter(None, [result.finished, *(one.last_reading for one in result.unfinished_soaks)])
    alive_s = max((time.replace(tzinfo=time.tzinfo or UTC).timestamp() for time in signs_of_life), default=0)
    records = []
    for node in nodes:
        gpus = node.devices
        rows = [row for row in node.stored_rows if row.plan != "nodes" or node.rank == 0]
        rates = [rate for row in rows for rate in _rates(row, gpus, hosts, result.settings)]
        bus = node.machine.bus_gpus
        records.append(
            RunRecord(
                folder=folder,
                rank=node.rank,
                started_s=start_s(result),
                hostname=node.machine.hostname,
                complete=node.status == "complete",
                row_names=tuple(planned.name for planned in result.settings.benchmarks),
                stack=_stack(node),
                gpus=tuple(gpus),
                measured=tuple(measured for measured, _, _ in rates),
                rates=array("d", (perf for _, perf, _ in rates)),
                sems_pct=array("f", (sem_pct for _, _, sem_pct in rates)),
                alive_s=alive_s,
                run_name=result.name,
                run_nodes=result.settings.nodes or 1,
                is_import=result.source is not None,
                on_bus=None if bus is None else tuple(gpu.address for gpu in bus),
                is_copy=not node.wrote_result,
                board=node.machine.board,
            )
        )
    return records


def _stack(node: NodeRun) -> Stack:
    software, machine = node.software, node.machine
    return Stack(
        image=software.image,
        torch=software.packages.get("torch"),
        bench=software.bench,
        kernel=machine.kernel,
        commit=software.commit,
        image_digest=software.image_digest,
        nccl=nccl_version(software),
        bios=machine.board.bios,
    )


def _share_of_the_host(row: Row) -> tuple[list[int | None], bool]:
    """The threads that a row had on each NUMA node, and whether its memory fell short."""
    is_limited = any(one.code == WarningCode.HOST_MEMORY_LIMITED for one in row.findings)
    return [dict(case).get("threads") for case in row.cases], is_limited  # a brief row's cases are dicts


def _work(row: Row, hosts: Sequence[str], settings: Settings) -> Work:
    entry, disk = standard.catalog().entries.get(row.name), row.storage
    on_host = BY_NATURE in row.tags or standard.is_host_bound(row)
    key = (
        work(row),
        on_host and row.device_count,  # GPUs share the host's time
        row.plan == "nodes" and hosts,
        bool(entry and entry.soak) and (settings.burn_s, settings.duration_s),  # a card slows as it warms
        standard.tagged(row.name, "host") and _share_of_the_host(row),
        disk and (disk.file_system, disk.past_cache),
    )
    tiny, path = row.size == "tiny", disk.path if disk else None
    return Work(row.name, row.unit, repr(key), row.higher_is_better, tiny, not on_host, path)


def _rates(
    row: Row, gpus: Sequence[Device], hosts: Sequence[str], settings: Settings
) -> Iterator[tuple[tuple[Work, int | None], float, float]]:
    """What was measured, its rate and its standard error. A GPU's launches are averaged."""
    if row.is_pulsed:
        return
    did = _work(row, hosts, settings)
    places = {gpu.index: place for place, gpu in enumerate(gpus)}
    launches = defaultdict(list)
    if row.plan == "each":
        for worker in row.devices:
            if worker.perf and worker.perf > 0 and worker.device in places:
                launches[places[worker.device]].append((worker.perf, worker.sem_pct or 0))
    for place, each in launches.items():
        perfs, sems_pct = zip(*each, strict=True)
        yield (did, place), sum(perfs) / len(perfs), max(sems_pct)
    if not launches and row.status == "ok" and row.perf and row.perf > 0:
        yield (did, None), row.perf, row.sem_pct or 0
