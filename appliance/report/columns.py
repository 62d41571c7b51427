"""The columns of a run's table of rows. Each is declared once, for every format."""

from collections.abc import Callable
from dataclasses import dataclass

from appliance.hardware.model import Machine
from appliance.judge.peak import share_of_peak_pct
from appliance.report.summary import star, warning_codes
from appliance.report.text import joined
from appliance.results.model import Row


@dataclass(frozen=True)
class Column:
    heading: str
    value: Callable[[Row, Machine], float | str | None]  # None is unknown
    form: str | None = None  # formats a number
    csv: str | None = None  # its heading in CSV, which has the value unrounded
    always: bool = False  # shown even if no row has a value
    brief: bool = True  # shown in the terminal too


def _unit(row: Row, _: Machine) -> str:
    return row.unit if row.higher_is_better else f"{row.unit} (lower is better)"


def _notes(row: Row, _: Machine) -> str:
    failed_in_part = row.status == "failed" and row.perf is not None
    return joined(failed_in_part and "failed", *warning_codes(row))


ROW_COLUMNS = [
    Column("bench", lambda row, _: row.name + star(row), always=True),
    Column("fail", lambda row, _: row.fail, "{}", csv="fail"),
    Column("n", lambda row, _: row.n, "{}", csv="n"),
    Column("perf", lambda row, _: row.status if row.perf is None else row.perf),
    Column("unit", _unit),
    Column("plan", lambda row, _: row.plan, csv="plan", brief=False),
    Column("sem%", lambda row, _: row.sem_pct, "{:.1f}%", csv="sem_pct", always=True),
    Column("std%", lambda row, _: row.std_pct, "{:.1f}%", csv="std_pct", always=True),
    Column("peak_memory", lambda row, _: row.peak_memory_mib, "{:.0f}", csv="peak_memory_mib", always=True),
    Column("J/item", lambda row, _: row.energy_per_item_j, csv="energy_per_item_j", brief=False),
    Column("score", lambda row, _: row.score, csv="score", always=True),
    Column("weight", lambda row, _: row.weight, "{:.2f}", csv="weight"),
    Column("busy%", lambda row, _: row.gpu_busy_pct, "{:.0f}%", csv="gpu_busy_pct"),
    Column("mfu%", lambda row, _: row.mfu_pct, "{:.0f}%", csv="mfu_pct"),
    Column("of peak", share_of_peak_pct, "{:.0f}%", csv="share_of_peak_pct"),
    Column("notes", _notes, brief=False),
]
