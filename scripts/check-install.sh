#!/usr/bin/env bash
# check-install.sh WHEEL PYTHON IMAGE: installs the wheel, then HEAD through git, and runs each from outside
# the checkout. PYTHON is one that has torch. Run it as `make check-install`.
set -euo pipefail
[ $# -eq 3 ] || { echo "usage: check-install.sh WHEEL PYTHON IMAGE" >&2; exit 2; }
checkout=$(realpath "$(dirname "$0")/..")
wheel=$(realpath "$1") python=$(realpath --no-symlinks "$2") image=$3
packages='import sysconfig; print(sysconfig.get_path("purelib"))'
rows=(--select 'fp32,resnet50' --duration 0.2)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH

for source in "$wheel" "git+file://$checkout"; do
    echo "== $source"
    rm -rf results
    "$python" -m venv --clear venv
    venv/bin/pip install --quiet --constraint "$checkout/requirements/core.txt" "$source"
    venv/bin/python -c 'import importlib.util; assert not importlib.util.find_spec("torch")'
    venv/bin/bench-host run --image "$image" --vendor cpu -- run "${rows[@]}" --run-name in-image
    venv/bin/bench report results/in-image --format html --output results/again.html

    # torch is borrowed, to save installing its gigabytes twice more. Our own packages stay the new ones.
    "$python" -c "$packages" >"$(venv/bin/python -c "$packages")/borrowed.pth"
    venv/bin/python -c 'import appliance, benchmarks, sys
assert all(package.__file__.startswith(sys.prefix) for package in (appliance, benchmarks))'
    venv/bin/bench run --device cpu "${rows[@]}" --run-name installed
done
