"""What the runner tells a view while a run is under way."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from appliance.results.model import Result, Row


@dataclass(frozen=True)
class Progress:
    name: str
    position: int  # from 1
    count: int
    phase: str
    fraction: float  # of the whole run
    rate: float | None
    unit: str
    remaining_s: float | None  # of the whole run


class Observer(Protocol):
    def notice(self, text: str) -> None: ...

    def started(self, result: Result, folder: Path) -> None: ...

    def progress(self, progress: Progress) -> None: ...

    def finished(self, row: Row) -> None: ...
