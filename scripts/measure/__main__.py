"""`make measure`: bench against its baselines. Name parts to run only those. Leave the machine idle."""

import importlib
import sys

PARTS = ("accuracy", "overhead", "supervisor", "loader", "intervals", "recorded", "storage")
ON_REQUEST = ("peaks", "models", "suites", "llm:serving", "llm:pretraining")  # `make gpu-check` runs these


def main(parts: list[str]) -> None:
    if unknown := set(parts) - {*PARTS, *ON_REQUEST}:
        sys.exit(f"There is no part {unknown.pop()!r}. The parts are {', '.join(PARTS + ON_REQUEST)}.")
    missed = False
    for part in parts or PARTS:
        print(f"== {part}", flush=True)
        module, _, function = part.partition(":")
        for what, ours, baseline, met in getattr(
            importlib.import_module(f"scripts.measure.{module}"), function or "measure"
        )():
            verdict = {True: "met", False: "MISSED", None: "-"}[met if met is None else bool(met)]
            print(f"{verdict:6} {what}: {ours}" + f" ({baseline})" * bool(baseline), flush=True)
            missed |= verdict == "MISSED"
    sys.exit(missed)


main(sys.argv[1:])
