"""Runs the parts that PARTS names, each within its time limit. Arguments go to `bench run`."""

import os
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from appliance.errors import BenchError, UsageError
from scripts.gpu_check import first, loopback
from scripts.gpu_check.workspace import Command, Workspace


@dataclass(frozen=True)
class Part:
    limit_s: float
    run: Callable[[Workspace], bool]  # whether it passed


def shown(space: Workspace, name: str, *arguments: str) -> bool:
    """Run a Python module, and show what it prints."""
    return space.run(Command(name, list(arguments)), echo=True) == [0]


def measurement(name: str) -> Callable[[Workspace], bool]:
    return lambda space: shown(space, name.rpartition(":")[2], "scripts.measure", name)


def rows(space: Workspace) -> bool:
    which = ["--select", space.select] if space.select else ["--suite", "all"]
    return shown(space, "rows", *space.bench_run("rows"), *which)


def qualify(space: Workspace) -> bool:
    spec = space.write("order.yaml", f"accept_trial: {str(space.rehearsal).lower()}\n")
    return shown(space, "qualify", "appliance", "qualify", *space.run_flags("qualify"), "--spec", str(spec))


PARTS = {
    "first": Part(440, first.first_part),
    "nodes": Part(480, loopback.nodes_part),
    # Only that folder, since other tests import libraries that a borrowed Python may lack.
    "tests": Part(540, lambda space: shown(space, "tests", "pytest", "tests/gpu")),
    "qualify": Part(540, qualify),
    "peaks": Part(300, measurement("peaks")),
    "serving": Part(580, measurement("llm:serving")),
    "pretraining": Part(540, measurement("llm:pretraining")),
    "info": Part(120, lambda space: shown(space, "info", "appliance", "info")),
    "sweep": Part(540, first.sweep_part),
    "accuracy": Part(1800, measurement("accuracy")),
    "models": Part(7200, measurement("models")),
    "suites": Part(5400, measurement("suites")),
    "rows": Part(7200, rows),
}
USUAL_PARTS = "first nodes tests qualify peaks serving pretraining"


def chosen_parts() -> dict[str, Part]:
    names = (os.environ.get("PARTS") or USUAL_PARTS).replace(",", " ").split()
    if unknown := [name for name in names if name not in PARTS]:
        raise UsageError(f"PARTS takes {', '.join(PARTS)}; not {unknown[0]!r}.")
    limit = os.environ.get("LIMIT")
    if limit and not (limit.isdecimal() and int(limit)):
        raise UsageError(f"LIMIT takes a whole number of seconds above 0, not {limit!r}.")
    return {name: Part(int(limit), PARTS[name].run) if limit else PARTS[name] for name in names}


def main() -> int:
    parts, failed = chosen_parts(), []
    with Workspace(Path(os.environ["OUT"]), sys.argv[1:]) as space:
        for name, part in parts.items():
            print(f"== {name} (at most {part.limit_s:g} s)")
            start_s = time.monotonic()
            space.deadline_s = start_s + part.limit_s
            passed = part.run(space)
            print(f"== {name} {'passed' if passed else 'FAILED'} in {time.monotonic() - start_s:.0f} s\n")
            if not passed:
                failed.append(name)
    outcome = f"failed: {' '.join(failed)}" if failed else f"passed: {' '.join(parts)}"
    print(f"gpu-check{' rehearsal on the CPU' if space.rehearsal else ''}: {outcome}. See {space.archive}")
    return 1 if failed else 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    try:
        sys.exit(main())
    except BenchError as error:
        print(f"gpu-check: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(130)
