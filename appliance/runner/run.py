"""A whole run: one row after another, with the result saved after each."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from appliance.errors import Interrupted
from appliance.results.model import Result, Row
from appliance.results.progress import Observer
from appliance.results.score import failure_rate, total_score
from appliance.results.store import RunFolder, load_result
from appliance.runner.forecast import Forecast
from appliance.runner.options import Options
from appliance.runner.plan import Plan, make_plan
from appliance.runner.pool import Pool
from appliance.runner.resume import check_resumable, run_to_resume, superseding
from appliance.runner.row import RowRunner, planned_row
from appliance.runner.signals import Signals


@dataclass(frozen=True)
class Outcome:
    result: Result
    folder: Path
    exit_code: int


def dry_run(options: Options) -> Plan:
    """All of a run's checks, with nothing measured or written."""
    with Signals() as signals, Pool(signals) as pool:
        plan = make_plan(pool, options)
    if options.resume:
        check_resumable(load_result(run_to_resume(options)), plan)
    return plan


def run(options: Options, observer: Observer) -> Outcome:
    resumed = run_to_resume(options) if options.resume else None
    with Signals() as signals, Pool(signals) as pool:
        plan = make_plan(pool, options)
        with RunFolder(resumed) if resumed else RunFolder.create(options.output, options.run_name) as folder:
            result = load_result(folder.path) if resumed else _new_result(plan, folder)
            if resumed:
                check_resumable(result, plan)
            book = _Book(plan, folder, result)
            book.save("running")
            observer.started(book.result, folder.path)
            try:
                _run_rows(pool, plan, book, observer, signals)
            except Interrupted as interruption:
                book.save("interrupted")
                return Outcome(book.result, folder.path, interruption.exit_code)
            book.save("complete")
    return Outcome(book.result, folder.path, int(any(row.status == "failed" for row in book.result.rows)))


def _new_result(plan: Plan, folder: RunFolder) -> Result:
    return Result(
        name=folder.path.name,
        status="running",
        started=datetime.now(UTC),
        command=plan.options.command,
        settings=plan.settings,
        machine=plan.machine,
        software=plan.software,
        notes=plan.rig.notes,
    )


class _Book:
    """The result so far."""

    def __init__(self, plan: Plan, folder: RunFolder, result: Result) -> None:
        self.folder = folder
        self.result = result
        self.rows = {row.name: row for row in result.rows}
        self._backend = plan.rig.backend

    def add(self, row: Row) -> Row:
        self.rows[row.name] = superseding(row, self.rows[row.name]) if row.name in self.rows else row
        self.save("running")
        return self.rows[row.name]

    def save(self, status: str) -> None:
        planned = self.result.settings.benchmarks
        rows = [self.rows[entry.name] for entry in planned if entry.name in self.rows]
        scores = {row.name: row.score for row in rows}
        score, coverage = total_score((scores.get(entry.name), entry.weight) for entry in planned)
        notes = list(dict.fromkeys([*self.result.machine.notes, *self._backend.notes]))
        self.result = self.result.model_copy(
            update={
                "status": status,
                "finished": None if status == "running" else datetime.now(UTC),
                "machine": self.result.machine.model_copy(update={"notes": notes}),
                "rows": rows,
                "score": score,
                "coverage": coverage,
                "failure_rate": failure_rate(rows),
            }
        )
        self.folder.save(self.result)


def _run_rows(pool: Pool, plan: Plan, book: _Book, observer: Observer, signals: Signals) -> None:
    done = {name for name, row in book.rows.items() if row.status != "failed"}
    jobs = [job for job in plan.jobs if job.benchmark.name not in done]
    forecast = Forecast(plan, jobs, observer)
    for job in jobs:
        signals.check()
        forecast.begin(job)
        if job.skip:
            row = planned_row(job)
        else:
            earlier = book.rows.get(job.benchmark.name)
            attempt = len(earlier.attempts) + 2 if earlier else 1
            row = RowRunner(pool, plan, job, book.folder, attempt, forecast.show).run()
        forecast.end(row)
        observer.finished(book.add(row))
    signals.check()
