"""`make measure`: bench against its baselines. Name parts to run only those. Leave the machine idle."""

import importlib
import sys

PARTS = ("accuracy", "overhead", "supervisor", "loader", "intervals", "recorded")
ON_REQUEST = ("peaks", "models", "suites")  # `make gpu-check` runs these


def main(parts):
    if unknown := set(parts) - {*PARTS, *ON_REQUEST}:
        sys.exit(f"There is no part {unknown.pop()!r}. The parts are {', '.join(PARTS + ON_REQUEST)}.")
    missed = False
    for part in parts or PARTS:
        print(f"== {part}", flush=True)
        for what, ours, baseline, met in importlib.import_module(f"tests.measure.{part}").measure():
            verdict = {True: "met", False: "MISSED", None: "-"}[met if met is None else bool(met)]
            print(f"{verdict:6} {what}: {ours}" + f" ({baseline})" * bool(baseline), flush=True)
            missed |= verdict == "MISSED"
    sys.exit(missed)


main(sys.argv[1:])
