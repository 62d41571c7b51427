#!/bin/sh
# Gives bench a private, writable home, whatever the user id and with a read-only root, then becomes bench.
set -eu

if [ "${1:-}" = bench ]; then shift; fi

# Take the first place that is writable and allows execution; failing that, the first that is writable.
home=
executable=no
for place in "${TMPDIR:-/tmp}" /tmp /var/tmp; do
    folder=$(mktemp -d "$place/bench.XXXXXX" 2>/dev/null) || continue
    if install -m 700 /dev/null "$folder/probe" && [ -x "$folder/probe" ]; then executable=yes; fi
    rm -f "$folder/probe"
    if [ -z "$home" ] || [ $executable = yes ]; then
        [ -z "$home" ] || rmdir "$home"
        home=$folder
    else
        rmdir "$folder"
    fi
    [ $executable = no ] || break
done

if [ -z "$home" ]; then
    echo "bench: there is no writable folder for caches and temporary files." >&2
    echo "Add --tmpfs /tmp:exec to docker run, or set TMPDIR to a writable mount." >&2
    exit 3
fi

# Compiled kernels are shared libraries, which cannot be loaded from a noexec mount. Docker's --tmpfs is one.
# bench then refuses every row that compiles. Other rows run, once torch uses no Triton for its own operators.
if [ $executable = no ]; then export TORCH_DISABLE_NATIVE_JIT=1; fi

cache=$home/.cache
# A user id with no entry in /etc/passwd has no name, and some libraries ask for one.
USER=$(id -un 2>/dev/null) || USER=bench
export USER \
    HOME="$home" \
    TMPDIR="${home%/*}" \
    XDG_CACHE_HOME="$cache" \
    CUDA_CACHE_PATH="$cache/cuda" \
    HF_HOME="$cache/huggingface" \
    MIOPEN_CUSTOM_CACHE_DIR="$cache/miopen" \
    MIOPEN_USER_DB_PATH="$cache/miopen-db" \
    TORCH_EXTENSIONS_DIR="$cache/torch-extensions" \
    TORCHINDUCTOR_CACHE_DIR="$cache/inductor" \
    TRITON_CACHE_DIR="$cache/triton"
mkdir "$cache"

exec bench "$@"
