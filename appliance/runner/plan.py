"""Everything that is settled, and can be refused, before the first benchmark starts."""

import signal
from dataclasses import dataclass, field, replace

from appliance.catalog.load import Catalog, load_catalog
from appliance.catalog.model import Benchmark, Timing
from appliance.catalog.select import Selection, select, select_own, suite_changes
from appliance.errors import NotReadyError, UsageError
from appliance.hardware.machine import describe_machine
from appliance.hardware.model import Machine
from appliance.protocol import Validate, Validated
from appliance.results.layout import Layout
from appliance.results.model import Planned, Settings, SkipCode, Software
from appliance.results.store import check_output
from appliance.results.topology_file import read_topology
from appliance.runner import storage
from appliance.runner.causes import silent_end
from appliance.runner.devices import DeviceSet, find_devices
from appliance.runner.fit import Skip, SmallerBatch, precision_for, smaller_batch, why_skipped
from appliance.runner.kernel_cache import check_kernel_cache
from appliance.runner.link_ends import loopback_skip
from appliance.runner.model_rows import OwnModel, model_rows, own_models
from appliance.runner.options import Options
from appliance.runner.pool import Pool
from appliance.runner.preloads import FOR_MODELS, preloads_for
from appliance.runner.shared_memory import jobs_without_room
from appliance.runner.software import describe_software

VALIDATE_LIMIT_S = 600


@dataclass(frozen=True)
class Job:
    """A benchmark as these devices will run it."""

    benchmark: Benchmark
    fingerprint: str
    precision: str | None
    skip: str | None  # the reason
    skip_code: SkipCode | None = None
    smaller: SmallerBatch | None = None

    @property
    def batch_size(self) -> int | None:
        """That of its first launch."""
        return self.smaller.batch_size if self.smaller else self.benchmark.batch_size


@dataclass(frozen=True)
class Plan:
    options: Options
    rig: DeviceSet
    jobs: list[Job]
    settings: Settings
    machine: Machine
    software: Software
    layout: Layout | None = None  # of `--topology`
    models: dict[str, OwnModel] = field(default_factory=dict)


def make_plan(pool: Pool, options: Options) -> Plan:
    """The quick checks come first, so that a typo does not wait for torch to load."""
    words = [*options.select, *options.exclude, *options.rows]
    needs_gpu, pool.preloads = True, FOR_MODELS
    if not (models := own_models(options)):  # a model's rows are known only once torch has loaded
        catalog = load_catalog(options.config, named=words)
        names = list(_selected(catalog, options).weights)
        pool.preloads = preloads_for(catalog.benchmark(name, "full") for name in names)
        needs_gpu = not all(catalog.entries[name].storage for name in names)
        storage.check_storage(options, catalog, names)
    check_output(options.output, options.folder_name(options.run_name), new=False)
    layout = read_topology(options.topology) if options.topology else None
    rig = find_devices(pool, options, needs_gpu=needs_gpu)
    nodes = options.nodes.count if options.nodes else 1
    size = options.size or ("tiny" if rig.kind == "cpu" else "full")
    made = model_rows(pool, models, rig, size, nodes)
    rig.notes.extend(made.notes)
    catalog = load_catalog(options.config, len(rig.seats), words, made.file)
    selection = _selected(catalog, options)
    if models:
        storage.check_storage(options, catalog, list(selection.weights))

    if options.approve:
        options.approve([seat.device for seat in rig.seats], size)
    benchmarks = [catalog.benchmark(name, size, weight) for name, weight in selection.weights.items()]
    if options.batch_size:
        batch = {"batch_size": options.batch_size}
        benchmarks = [
            b if b.batch_size is None or b.fixed_batch else b.model_copy(update=batch) for b in benchmarks
        ]
    validated = _validate(pool, rig, benchmarks)
    machine = machine_of(rig)
    cramped = jobs_without_room(benchmarks, rig, machine)

    jobs = []
    for benchmark in benchmarks:
        fitted = benchmark.model_copy(update={"fixed_batch": True}) if options.batch_size else benchmark
        skip = why_skipped(fitted, rig, nodes, compile=options.compile)
        if module := validated[benchmark.name].missing:
            skip = Skip("missing-library", f"needs the Python module {module}, which is not installed")
        if benchmark.storage and options.storage is None:
            skip = Skip("no-storage", storage.NEEDS_FLAG)
        skip = skip or loopback_skip(benchmark, rig, machine)
        if skip is None and benchmark.name in cramped:
            skip = Skip("too-little-shm", cramped[benchmark.name])
        code, reason = skip or (None, None)
        smaller = None if skip else smaller_batch(fitted, rig, nodes, compile=options.compile)
        precision = precision_for(benchmark, rig)
        jobs.append(Job(benchmark, benchmark.fingerprint(), precision, reason, code, smaller))
    if all(job.skip for job in jobs):
        reasons = "".join(f"\n  {job.benchmark.name}: {job.skip}" for job in jobs)
        raise NotReadyError(f"Nothing that was selected can run here.{reasons}")
    running = [job.benchmark.name for job in jobs if not job.skip]
    check_kernel_cache([name for name in running if options.compile or validated[name].compiles])
    if options.burn_s:
        jobs = sharing_the_burn(jobs, options.burn_s)

    settled = {
        "device": rig.kind,
        "devices": [seat.device.index for seat in rig.seats],
        "size": size,
        "suite": selection.suite,
        "suite_changes": suite_changes(selection.suite, benchmarks, catalog, len(rig.seats)),
        "storage": options.storage and str(options.storage.absolute()),
        "nodes": nodes,
        "node_rank": options.nodes.rank if options.nodes else 0,
        "benchmarks": [Planned(name=b.name, weight=b.weight, definition=b.definition()) for b in benchmarks],
    }
    settings = Settings.model_validate(vars(options) | settled)
    return Plan(options, rig, jobs, settings, machine, describe_software(pool.ready()), layout, models)


def sharing_the_burn(jobs: list[Job], burn_s: float) -> list[Job]:
    """The soaks that can run share the time, in proportion to their usual lengths."""
    usual_s = {
        job.benchmark.name: job.benchmark.timing.min_s for job in jobs if job.benchmark.soak and not job.skip
    }

    def lengthened(benchmark: Benchmark) -> Benchmark:
        share_s = burn_s * usual_s[benchmark.name] / sum(usual_s.values())
        timing = benchmark.timing.overlaid(Timing(min_s=share_s, max_s=share_s))
        return benchmark.model_copy(update={"timing": timing})

    return [
        replace(job, benchmark=lengthened(job.benchmark)) if job.benchmark.name in usual_s else job
        for job in jobs
    ]


def _selected(catalog: Catalog, options: Options) -> Selection:
    """--storage adds the storage rows, unless some were chosen."""
    chosen = _chosen(catalog, options)
    if options.storage is None or any(catalog.entries[name].storage for name in chosen.weights):
        return chosen
    added = select(catalog, storage.SUITE, exclude=options.exclude).weights
    return Selection(chosen.suite, chosen.weights | added)


def _chosen(catalog: Catalog, options: Options) -> Selection:
    if options.model is not None:
        return select_own(catalog, options.select, options.exclude)
    if not options.rows:
        return select(catalog, options.suite, options.select, options.exclude)
    usual = [] if options.only_rows else select(catalog, options.suite, options.select).weights
    weights = select(catalog, None, [*usual, *options.rows], options.exclude).weights
    in_suite = {
        name: weight
        for name, weight in catalog.suites.get(options.suite or "", {}).items()
        if name in weights
    }
    return Selection(
        options.suite, in_suite | {name: weights[name] for name in weights if name not in in_suite}
    )


def machine_of(rig: DeviceSet) -> Machine:
    gpus = [seat.device for seat in rig.seats if rig.kind != "cpu"]
    return describe_machine(gpus, rig.backend.notes, rig.backend.left_out)


def _validate(pool: Pool, rig: DeviceSet, benchmarks: list[Benchmark]) -> dict[str, Validated]:
    """What a worker says of each benchmark. A workload or parameters that are wrong are refused."""
    env = rig.backend.worker_env([rig.seats[0].selector])
    [child] = pool.run([(Validate(benchmarks=benchmarks), env)], VALIDATE_LIMIT_S)
    answers = [event for event in child.events if isinstance(event, Validated)]
    if errors := [f"{answer.name}: {answer.error}." for answer in answers if answer.error]:
        raise UsageError("\n".join(errors))
    if len(answers) < len(benchmarks):
        culprit = benchmarks[len(answers)]
        from_outside = child.code in (None, -signal.SIGKILL, -signal.SIGTERM)  # no fault of the file
        kind = NotReadyError if from_outside else UsageError
        raise kind(f"{culprit.name}: cannot import {culprit.workload}: {silent_end(child).reason}.")
    return {answer.name: answer for answer in answers}
