#!/usr/bin/env bash
# Lints what is not Python. Run it as `make lint-files`.
set -euo pipefail
cd "$(dirname "$0")/.."
shopt -s nullglob

for tool in actionlint hadolint shellcheck; do
    command -v $tool >/dev/null || { echo "$tool was not found. docs/development.md says where to get it." >&2; exit 1; }
done
compose=(docker compose)
if command -v docker-compose >/dev/null; then compose=(docker-compose); fi

set -x
shellcheck .ci/run .ci/engine entrypoint.sh scripts/*.sh scripts/image/*.sh appliance/host/*.sh compose/*.sbatch
hadolint Dockerfile.*
actionlint .github/workflows/*.yml
set +x

for file in compose/*.yaml; do
    # The Kubernetes manifest lies here too.
    grep -q '^services:' "$file" || continue
    # A variable that a file insists on gets a value that does for a number or a name.
    mapfile -t required < <(grep -oE '\$\{\w+:?\?' "$file" | sed -E 's/\W//g; s/$/=1/')
    echo "+ ${compose[*]} --file $file config" >&2
    env "${required[@]}" "${compose[@]}" --file "$file" --profile '*' config --quiet
done
