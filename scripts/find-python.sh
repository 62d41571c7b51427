#!/usr/bin/env bash
# Prints the path of a Python that the pins install on: $PYTHON if that is set, else the first of the usual names.
set -euo pipefail

candidates=(python3 python3.11 python3.12 python /usr/bin/python3 /usr/bin/python3.11 /usr/bin/python3.12)
[ -z "${PYTHON:-}" ] || candidates=("$PYTHON")

without_venv=
for python in "${candidates[@]}"; do
    "$python" -c 'import sys; sys.exit(sys.version_info[:2] not in [(3, 11), (3, 12)])' 2>/dev/null || continue
    if "$python" -c 'import ensurepip, sys, venv; print(sys.executable)' 2>/dev/null; then exit; fi
    without_venv=$python
done

if [ -n "$without_venv" ]; then
    version=$("$without_venv" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
    echo "$without_venv cannot make a virtual environment. On Debian or Ubuntu: apt-get install python$version-venv"
else
    echo "Python 3.11 or 3.12 is needed, and is not among: ${candidates[*]}"
    echo "Install one and name it with PYTHON=/path/to/python, or use the image: make image"
fi >&2
exit 1
