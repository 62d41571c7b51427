"""A whole run against a server: one load after another, with the result saved after each."""

import time
from dataclasses import replace
from datetime import UTC, datetime

from appliance.catalog.model import Timing
from appliance.errors import Interrupted, NotReadyError, UsageError
from appliance.hardware.telemetry import Recorder
from appliance.judge.serving import meets
from appliance.masking import masked_text
from appliance.results.figures import fill_row
from appliance.results.model import Result, Row
from appliance.results.progress import Observer, Progress
from appliance.results.store import RunFolder, load_result
from appliance.results.trace import Trace, Traces
from appliance.runner.endpoint.launch import Load, LoadLaunch
from appliance.runner.endpoint.plan import EndpointPlan, plan_endpoint, planned
from appliance.runner.endpoint.search import highest_within_limits
from appliance.runner.endpoint.traces import traces_of
from appliance.runner.options import Options
from appliance.runner.result_writer import ResultWriter
from appliance.runner.resume import changes_between, check_gpu_numbers, run_to_resume
from appliance.runner.run import Outcome, check_name_is_free
from appliance.runner.signals import Signals
from appliance.runner.software import describe_software

# A window holds a few whole requests of each user, so it has few independent samples.
TIMING = Timing(min_effective_samples=1, target_ci_pct=10)


def dry_run(options: Options) -> EndpointPlan:
    """All of a run's checks, with nothing measured or written. The server gets a few short requests."""
    check_name_is_free(options)
    with Signals() as signals:
        return plan_endpoint(options, signals)


def run(options: Options, observer: Observer) -> Outcome:
    check_name_is_free(options)
    resumed = run_to_resume(options) if options.resume else None
    with Signals() as signals:
        plan = plan_endpoint(options, signals)
        with RunFolder(resumed) if resumed else RunFolder.create(options.output, options.run_name) as folder:
            result = _resumable(load_result(folder.path), plan) if resumed else _new_result(plan, folder)
            writer = ResultWriter(plan.backend, plan.machine.gpus, plan.machine, folder, result)
            writer.save("running")
            observer.started(writer.result, folder.path)
            try:
                _LoadRunner(plan, writer, observer, signals).run()
            except Interrupted as interruption:
                writer.save("interrupted")
                return Outcome(writer.result, folder.path, interruption.exit_code)
            writer.save("complete")
    failed = any(row.status == "failed" for row in writer.result.rows)
    return Outcome(writer.result, folder.path, NotReadyError.exit_code if writer.lost else int(failed))


def _new_result(plan: EndpointPlan, folder: RunFolder) -> Result:
    rows = [planned(plan.row(load)) for load in plan.loads]
    return Result(
        name=folder.path.name,
        status="running",
        started=datetime.now(UTC),
        command=[masked_text(word) for word in plan.options.command],
        settings=plan.settings.model_copy(update={"benchmarks": rows}),
        machine=plan.machine,
        software=describe_software(None).model_copy(update={"packages": {}}),  # the server has its own
        notes=plan.notes,
    )


def _resumable(earlier: Result, plan: EndpointPlan) -> Result:
    changes = list(changes_between(earlier.settings.by_flag(), plan.settings.by_flag()))
    changes += earlier.machine.differences(plan.machine)
    before = earlier.settings.benchmarks
    counts = [one.definition.get("batch_size") for one in before]
    loads = plan.loads or [Load(count) for count in counts if isinstance(count, int)]
    if before != [planned(plan.row(load)) for load in loads]:
        changes.append("the model, the lengths or the loads differ")
    if changes:
        raise UsageError(f"Cannot resume {earlier.name} with other settings: {'; '.join(changes)}.")
    check_gpu_numbers(earlier, plan.machine)
    return earlier


class _LoadRunner:
    def __init__(
        self, plan: EndpointPlan, writer: ResultWriter, observer: Observer, signals: Signals
    ) -> None:
        self._plan, self._writer, self._observer, self._signals = plan, writer, observer, signals
        self._position = 0

    def run(self) -> None:
        for load in self._plan.loads:
            self._row(load)
        if not self._plan.loads:
            highest_within_limits(lambda users: meets(self._row(Load(users)), self._plan.limits))

    def _row(self, load: Load) -> Row:
        """The row of a load. One that an earlier sitting finished is not measured again."""
        self._signals.check()
        self._position += 1
        asked = self._plan.row(load)
        earlier = self._writer.rows.get(asked.name)
        if earlier and earlier.status == "ok":
            return earlier
        self._add_to_plan(asked)
        self._writer.begin(asked.name)
        samples_file = f"samples/{asked.name}.a{len(earlier.attempts) + 2 if earlier else 1}.json"
        started, started_s = datetime.now(UTC), time.monotonic()
        traces = [
            trace for launch in range(self._plan.options.repeat) for trace in self._launch(load, launch)
        ]
        self._writer.folder.write(
            samples_file, Traces(unit=asked.unit, batch_size=asked.batch_size, workers=traces)
        )
        as_run = {
            "device_count": len({trace.device for trace in traces if trace.rank is not None}) or None,
            "timing": TIMING,
            "started": started,
            "wall_s": time.monotonic() - started_s,
            "samples_file": samples_file,
        }
        row = fill_row(asked.model_copy(update=as_run), traces, "GPU {}".format)
        self._observer.finished(row := self._writer.add(row))
        return row

    def _add_to_plan(self, row: Row) -> None:
        """A search plans its rows as it goes, and keeps them in the order of their loads."""
        result = self._writer.result
        if row.name not in (one.name for one in result.settings.benchmarks):
            rows = [*result.settings.benchmarks, planned(row)]
            rows.sort(key=lambda one: int(str(one.definition["batch_size"])))
            settings = result.settings.model_copy(update={"benchmarks": rows})
            self._writer.result = result.model_copy(update={"settings": settings})

    def _launch(self, load: Load, launch: int) -> list[Trace]:
        plan, options, gpus = self._plan, self._plan.options, self._plan.machine.gpus
        row, count = plan.row(load), len(plan.loads) or self._position + 1
        progress = Progress(
            row.name, self._position, count, "", (self._position - 1) / count, None, row.unit, None
        )
        repeat = f" {launch + 1}/{options.repeat}" if options.repeat > 1 else ""

        def show(phase: str, rate: float | None) -> None:
            self._signals.check()
            self._observer.progress(replace(progress, phase=phase + repeat, rate=rate))

        sender = LoadLaunch(plan.prompting, load, plan.output_tokens, options.duration_s, options.timeout_s)
        with Recorder(plan.backend, gpus, TIMING.telemetry_interval_s) as recorder:
            record = sender.run(launch, show)
        readings = {gpu.index: recorder.readings(gpu) for gpu in gpus}
        return traces_of(record, plan, load, launch, readings)
