"""Which run `--resume` continues, and whether it may."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from appliance.catalog.params import is_masked
from appliance.errors import UsageError
from appliance.hardware.machine import describe_machine
from appliance.hardware.model import Machine
from appliance.results.model import Result, Row, Settings, Software
from appliance.results.store import RESULT_FILE, check_name, latest_run, own_name
from appliance.results.warnings import WarningCode, finding_keys
from appliance.runner.options import Options
from appliance.runner.plan import Plan


def named_folder(options: Options) -> str | None:
    """This node's folder for --run-name."""
    if options.run_name is None:
        return None
    check_name(options.run_name)
    if options.nodes:
        return options.folder_name(options.run_name)
    return own_name(options.output, options.run_name, describe_machine([]).hostname)


def run_to_resume(options: Options) -> Path:
    """The named run, or the one that this host wrote last."""
    name = named_folder(options)
    path = options.output / name if name else latest_run(options.output, describe_machine([]).hostname)
    if path is None or not (path / RESULT_FILE).is_file():
        raise UsageError(f"There is no run to resume in {path or options.output}.")
    return path


def check_resumable(earlier: Result, plan: Plan) -> None:
    """Rows from two machines or two sets of settings must never stand under one Score."""
    if differences := earlier.machine.differences(plan.machine):
        raise UsageError(f"Cannot resume {earlier.name}: it ran on another machine. {' '.join(differences)}")
    check_gpu_numbers(earlier, plan.machine)
    changes = list(_settings(earlier.settings, plan.settings))
    changes += changes_between(_versions(earlier.software), _versions(plan.software))
    now = {job.benchmark.name: job.fingerprint for job in plan.jobs}
    # A workload's file may be mended, as long as no figure of the old one is kept.
    kept = [row for row in earlier.rows if row.status == "ok"]
    changes = changes or [
        f"the workload of {row.name} was edited"
        + ", or a masked value of its params" * is_masked(row.definition)
        for row in kept
        if now[row.name] != row.fingerprint
    ]
    if changes:
        raise UsageError(f"Cannot resume {earlier.name} with other settings: {'; '.join(changes)}.")


def check_gpu_numbers(earlier: Result, machine: Machine) -> None:
    """A result has one inventory, and its rows and counters know a GPU only by its number."""
    now = {gpu.index: gpu for gpu in machine.gpus}
    for old in earlier.machine.gpus:
        new = now.get(old.index, old)  # other numbers are other settings
        for was, is_now in ((old.uuid, new.uuid), (old.serial, new.serial)):
            if was and is_now and was != is_now:
                raise UsageError(
                    f"Cannot resume {earlier.name}: its GPUs have other numbers now. {old.label} was {was}, "
                    f"and is now {is_now}. Give the GPUs their earlier order, or start a new run."
                )


def superseding(row: Row, earlier: Row) -> Row:
    """`row`, holding every attempt before it."""
    values: dict[str, object] = {"attempts": [*earlier.attempts, earlier.model_copy(update={"attempts": []})]}
    if earlier.wrong_result:
        wrong = [
            w.device
            for one in (*earlier.attempts, earlier)
            for w in one.devices
            if w.failure_kind == "wrong-result"
        ]
        finding = WarningCode.EARLIER_WRONG_RESULT.found("an earlier attempt computed a wrong result", wrong)
        values |= {"wrong_result": True, **finding_keys([*row.findings, finding])}
    return row.model_copy(update=values)


def _settings(before: Settings, now: Settings) -> Iterator[str]:
    yield from changes_between(before.by_flag(), now.by_flag())
    old, new = ({planned.name: planned for planned in settings.benchmarks} for settings in (before, now))
    if dropped := [name for name in old if name not in new]:
        yield f"the selection now lacks {', '.join(dropped)}"
    if added := [name for name in new if name not in old]:
        yield f"the selection now adds {', '.join(added)}"
    if (before.size, before.batch_size) == (now.size, now.batch_size):
        yield from (
            f"{name} is defined or weighted otherwise"
            for name in old
            if new.get(name, old[name]) != old[name]
        )


def _versions(software: Software) -> dict[str, str]:
    return {"bench": software.bench} | software.packages


def changes_between(before: Mapping[str, object], now: Mapping[str, object]) -> Iterator[str]:
    for what, old in before.items():
        if (new := now.get(what, old)) != old:
            was, is_now = ("not given" if value is None else value for value in (old, new))
            yield f"{what} was {was}, now {is_now}"
