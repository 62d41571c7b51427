"""What every importer makes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from appliance.hardware.model import Kind, Machine
from appliance.results.model import Planned, Result, Row, Settings, Software, Source
from appliance.results.score import failure_rate, total_score
from appliance.version import __version__
from appliance.words import some

MAX_DEVICES = 1024
MAX_ROWS = 10_000
MAX_RUNS = 1000


@dataclass(frozen=True)
class Imported:
    result: Result
    logs: dict[str, str] = field(default_factory=dict)  # by path in the run folder


def folder_name(text: str) -> str:
    """`text` as a file name, with room left for a suffix."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", text).lstrip("-._")[:80].rstrip("-.") or "imported"


def line_numbers(numbers: Sequence[int]) -> str:
    return ("line " if len(numbers) == 1 else "lines ") + some([str(number) for number in numbers])


def imported_result(
    name: str,
    source: Source,
    rows: Sequence[Row],
    *,
    machine: Machine,
    kind: Kind | None,
    devices: Sequence[int],
    notes: Sequence[str],
    started: datetime | None = None,
    finished: datetime | None = None,
    packages: dict[str, str] | None = None,
    nodes: int | None = 1,
) -> Result:
    if len(rows) > MAX_ROWS:
        raise ValueError(f"it has more than {MAX_ROWS:,} rows")
    score, coverage = total_score((row.score, row.weight) for row in rows)
    planned = [Planned(name=row.name, weight=row.weight) for row in rows]
    whose = f"{source.tool}'" if source.tool.endswith("s") else f"{source.tool}'s"
    origin = f"Imported from {source.file}: the figures are {whose}, by its own arithmetic."
    return Result(
        name=folder_name(name),
        status="complete",
        started=started,
        finished=finished,
        settings=Settings(device=kind, devices=list(devices), size="full", nodes=nodes, benchmarks=planned),
        machine=machine,
        software=Software(bench=__version__, packages=packages or {}),
        score=score,
        coverage=coverage,
        failure_rate=failure_rate(rows),
        notes=[origin, *notes],
        rows=list(rows),
        source=source,
    )


def kind_of(model: str | None) -> Kind | None:
    """The kind of a GPU that is known only by name."""
    if re.search(r"NVIDIA|Tesla|Quadro|GeForce", model or "", re.IGNORECASE):
        return "cuda"
    return "rocm" if re.search(r"AMD|Instinct|Radeon", model or "", re.IGNORECASE) else None
