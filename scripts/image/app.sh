#!/bin/sh
# The last layer of every image: bench itself, with the extras named in the argument.
set -eu
source=$(realpath "$(dirname "$0")/../..")

# With no index, this fails if the pins do not cover pyproject.toml. A nightly torch is outside its range.
pip install --no-cache-dir --no-index --no-build-isolation ${TORCH_NIGHTLY:+--no-deps} "${source}[$1]"
pip check
install -m 755 "$source/entrypoint.sh" /opt/bench/entrypoint.sh
rm -rf "$source"
