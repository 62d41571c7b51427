"""One of milabench's `.data` files: the events of one process, a JSON object a line."""

import math
import re
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, Field, JsonValue, ValidationError

from appliance.errors import UsageError, explain
from appliance.results.files import parse_json
from appliance.results.imports.lines import filled_lines
from appliance.results.store import LOG_END_LINES

SET_UP = ("remote", "setup")  # the names under which milabench logs its commands to other machines
KEYWORD = re.compile(r"[a-z0-9_]+")  # as milabench writes the name of an event or a task


class Config(BaseModel):
    name: str = Field(min_length=1)
    group: str = ""
    weight: float = Field(0, ge=0, allow_inf_nan=False)
    plan: dict[str, JsonValue] = {}
    tag: list[str | int] = []
    tags: list[str] = []
    device: int | str | None = None
    devices: list[int | str] = []
    num_machines: int = 1
    argv: dict[str, JsonValue] | list[JsonValue] | None = None
    system: dict[str, JsonValue] = {}


@dataclass
class Process:
    file: str
    config: Config
    meta: dict[str, Any] = field(default_factory=dict)
    command: str = ""
    rates: list[float] = field(default_factory=list)
    unit: str = ""
    memory_mib: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))  # by GPU
    nan_loss: bool = False
    stopped: bool = False
    error: str | None = None
    started_s: float | None = None
    ended_s: float | None = None
    return_code: int | None = None
    log: deque[str] = field(default_factory=lambda: deque(maxlen=LOG_END_LINES))

    @property
    def repeat(self) -> int:
        found = re.search(r"\.R(\d{1,6})\b", self.file)
        return int(found[1]) if found else 0

    @property
    def only_assists(self) -> bool:
        """It is another node's part of a job, whose main node reports the rates."""
        return "nolog" in (*self.config.tag, *self.config.tags)

    @property
    def failure(self) -> str | None:
        """Why milabench counts it as failed."""
        if self.stopped or self.only_assists:
            return None
        if self.return_code != 0:
            return f"exit code {self.return_code}" + (f" after {self.error}" if self.error else "")
        if self.nan_loss:
            return "the loss was NaN"
        return None if self.rates else self.error or "it reported no rate"

    def take(self, event: str, data: Any) -> None:
        if event == "data":
            self._measure(data)
        elif event == "meta":
            self.meta = dict(data)
        elif event == "start":
            if self.started_s is not None:
                raise ValueError("a second process starts in the same file")
            self.started_s, self.command = float(data["time"]), " ".join(map(str, data.get("command") or []))
        elif event == "end":
            code = data["return_code"]
            self.ended_s, self.return_code = float(data["time"]), None if code is None else int(code)
        elif event == "stop":
            self.stopped = True
        elif event == "error" and self.error is None:
            words = dict.fromkeys(str(data[key]).strip() for key in ("type", "message") if data.get(key))
            self.error = ": ".join(words)[:500]
        elif event == "line":
            self.log.append(str(data).rstrip())

    def _measure(self, data: dict[str, Any]) -> None:
        if data.get("rate") is not None and not KEYWORD.fullmatch(data.get("task") or "none"):
            raise ValueError(f"milabench logs no task {data['task']!r:.60}")
        if data.get("task") == "train" and data.get("rate") is not None:
            rate = float(data["rate"])
            if not 0 <= rate < math.inf:
                raise ValueError(f"{rate} is not a rate")
            self.rates.append(rate)
            self.unit = str(data.get("units") or "")
        if isinstance(data.get("loss"), float) and math.isnan(data["loss"]):
            self.nan_loss = True
        for gpu, poll in (data.get("gpudata") or {}).items():
            own = self.config.device is None or gpu == str(self.config.device)
            used = poll["memory"][0]
            if own and poll["load"] != 0 and used is not None and used > 1:  # 1 and -1 stand for unknown
                self.memory_mib[gpu].append(float(used))


def _event(line: str, where: str) -> dict[str, Any]:
    """milabench wraps all that it logs in an event, a benchmark's own output included."""
    entry = parse_json(line, where)
    if not isinstance(entry, dict) or not isinstance(entry.get("event"), str):
        raise UsageError(f"{where} is damaged: it names no `event`, as every line of milabench's does.")
    if not KEYWORD.fullmatch(entry["event"]):
        raise UsageError(f"{where} is damaged: milabench logs no event {entry['event']!r:.60}.")
    return entry


def read_process(file: str, text: str, where: str) -> Process | None:
    """None for a file that holds no benchmark: one that milabench did not start, or its own set-up."""
    events = [(number, _event(line, f"{where}, line {number},")) for number, line in filled_lines(text)]
    configs = [entry.get("data") for _, entry in events if entry["event"] == "config"]
    has_rates = any(isinstance(entry.get("data"), dict) and "rate" in entry["data"] for _, entry in events)
    if not configs:
        if has_rates:
            raise UsageError(
                f"{where} has rates but no `config` event to say whose they are: its start is lost. "
                "To import the other benchmarks, move this one's files away."
            )
        return None
    try:
        process = Process(file, Config.model_validate(configs[0]))
    except ValidationError as error:
        raise UsageError(f"{where} has a damaged `config` event: {explain(error)}.") from None
    if process.config.name in SET_UP and not has_rates:
        return None
    for number, entry in events:
        try:
            process.take(entry["event"], entry.get("data"))
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise UsageError(f"{where}, line {number}: damaged `{entry['event']}` event: {cause}.") from None
    if process.ended_s is None:
        raise UsageError(
            f"{where} has no `end` event: it is cut short, or milabench was killed or is still running. "
            "To import the other benchmarks, move this one's files away."
        )
    return process
