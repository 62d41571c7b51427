"""Runs one benchmark to its row: every repeat, and a smaller batch after out-of-memory."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from statistics import fmean

from appliance.errors import Interrupted
from appliance.hardware.limits import usable_cpus
from appliance.hardware.telemetry import Recorder
from appliance.protocol import Measure
from appliance.results.figures import fill_row
from appliance.results.model import Row
from appliance.results.store import RunFolder
from appliance.results.trace import Failure, Trace, Traces
from appliance.results.warnings import Caution
from appliance.runner.launch import Worker, watch
from appliance.runner.plan import Job, Plan
from appliance.runner.pool import Pool

Show = Callable[[str, float | None], None]  # the phase, and the current rate


def planned_row(job: Job) -> Row:
    """The row of a job that has not run."""
    benchmark = job.benchmark
    return Row(
        name=benchmark.name,
        status="skipped",
        reason=job.skip,
        unit=benchmark.unit,
        weight=benchmark.weight,
        size=benchmark.size,
        plan=benchmark.plan,
        requested_batch_size=benchmark.batch_size,
        requested_precision=benchmark.precision,
        definition=benchmark.definition(),
        fingerprint=job.fingerprint,
    )


class RowRunner:
    def __init__(self, pool: Pool, plan: Plan, job: Job, folder: RunFolder, attempt: int, show: Show) -> None:
        self._pool, self._job, self._folder, self._show = pool, job, folder, show
        self._options, self._rig = plan.options, plan.rig
        self._seats = plan.rig.seats[: job.benchmark.devices]
        self._stem = f"{job.benchmark.name}.a{attempt}"
        self._batch_size = job.benchmark.batch_size
        self._traces: list[Trace] = []
        self._started, self._started_s = datetime.now(UTC), time.monotonic()

    def run(self) -> Row:
        launch = 0
        while launch < self._options.repeat and not self._went_wrong():
            try:
                self._launch(launch)
            except Interrupted:
                if not self._went_wrong():
                    raise
                # That finding has to be saved. The interruption is raised again before the next row.
            launch += 1
            if self._batch_size and self._should_halve([trace.failure for trace in self._traces]):
                # Every repeat starts again, since a row has one batch size.
                self._batch_size, self._traces, launch = self._batch_size // 2, [], 0
        return self._row()

    def _went_wrong(self) -> bool:
        return any(trace.failure and trace.failure.kind == "wrong-result" for trace in self._traces)

    def _should_halve(self, failures: list[Failure | None]) -> bool:
        kinds = {failure.kind for failure in failures if failure}
        may_halve = self._options.batch_size is None and (self._batch_size or 1) > 1
        return may_halve and "out-of-memory" in kinds and "wrong-result" not in kinds

    def _launch(self, launch: int) -> None:
        timing, timeout_s = self._job.benchmark.timing, self._options.timeout_s
        scratch = self._pool.ready().scratch
        limit_s = timeout_s or timing.timeout_s + (self._options.duration_s or timing.max_s)
        deadline_s = (self._started_s if timeout_s else time.monotonic()) + limit_s
        devices = [seat.device for seat in self._seats]
        workers = [self._start(number, launch, scratch) for number in range(len(devices))]

        def show(phase: str) -> None:
            rates = [rate for worker in workers if worker.busy and (rate := worker.rate()) is not None]
            repeat = f" {launch + 1}/{self._options.repeat}" if self._options.repeat > 1 else ""
            self._show(phase + repeat, fmean(rates) if rates else None)

        def give_up() -> bool:
            return self._should_halve([worker.failure for worker in workers])

        with Recorder(self._rig.backend, devices, timing.telemetry_interval_s) as recorder:
            try:
                watch(self._pool, workers, deadline_s=deadline_s, limit_s=limit_s, give_up=give_up, show=show)
            finally:
                self._traces += [w.trace(launch, recorder.readings(w.device)) for w in workers if not w.busy]

    def _start(self, number: int, launch: int, scratch: str) -> Worker:
        seat, benchmark = self._seats[number], self._job.benchmark
        task = Measure(
            benchmark=benchmark.model_copy(update={"batch_size": self._batch_size}),
            kind=self._rig.kind,
            precision=self._job.precision,
            duration_s=self._options.duration_s,
            compile=self._options.compile,
            cpus=max(1, usable_cpus() // len(self._seats)),
            seed=0,  # the same work on every device and in every launch
            scratch=scratch,
        )
        batch = f".b{self._batch_size}" if self._batch_size != benchmark.batch_size else ""
        log = f"logs/{self._stem}{batch}.r{launch}.d{seat.device.index}.log"
        child = self._pool.start(task, self._rig.backend.worker_env([seat.selector]), self._folder.path / log)
        return Worker(seat.device, child, log)

    def _row(self) -> Row:
        benchmark, samples_file = self._job.benchmark, f"samples/{self._stem}.json"
        self._folder.write(samples_file, Traces(workers=self._traces))
        warnings = []
        if self._batch_size != benchmark.batch_size:
            evidence = f"out of memory at batch {benchmark.batch_size}, so it was cut to {self._batch_size}"
            warnings.append(Caution.BATCH_REDUCED.say(evidence))
        asked = planned_row(self._job).model_copy(
            update={
                "batch_size": self._batch_size,
                "warnings": warnings,
                "timing": benchmark.timing,
                "started": self._started,
                "wall_s": time.monotonic() - self._started_s,
                "samples_file": samples_file,
            }
        )
        row = fill_row(asked, self._traces, self._rig.label)
        if row.perf is not None and benchmark.gflop_per_item:
            return row.model_copy(update={"model_tflop_s": row.perf * benchmark.gflop_per_item / 1000})
        return row
