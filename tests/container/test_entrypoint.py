"""What the entrypoint hands to bench, seen by a shell script that stands in for it."""

from pathlib import PurePosixPath

import pytest

pytestmark = pytest.mark.container

LOCKED_DOWN = ["--read-only", "--user", "54321"]
CACHES = [
    "XDG_CACHE_HOME",
    "CUDA_CACHE_PATH",
    "HF_HOME",
    "MIOPEN_CUSTOM_CACHE_DIR",
    "MIOPEN_USER_DB_PATH",
    "TORCH_EXTENSIONS_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
]


@pytest.fixture
def as_bench(start, tmp_path):
    def as_bench(script, *arguments, options=()):
        stand_in = tmp_path / "bench"
        stand_in.write_text(f"#!/bin/sh -e\n{script}\n")
        stand_in.chmod(0o755)
        mount = ["--volume", f"{stand_in}:/opt/bench/bin/bench:ro"]
        done = start(*arguments, options=[*mount, *options]).wait()
        assert done.code == 0
        return done.stdout.splitlines()

    return as_bench


def test_a_user_with_no_account_gets_a_name_and_a_private_home_that_holds_every_cache(as_bench):
    folders = " ".join(f'"${name}"' for name in CACHES)
    script = f'mkdir -p {folders}; stat -c "%a %u" "$HOME"; env'
    owner, *lines = as_bench(script, options=[*LOCKED_DOWN, "--tmpfs", "/tmp", "--env", "HF_HOME=/elsewhere"])
    environment = dict(line.split("=", 1) for line in lines)
    assert owner == "700 54321"
    assert environment["USER"] == "bench"
    assert [name for name in CACHES if not environment[name].startswith(environment["HOME"] + "/")] == []
    assert environment["TORCH_DISABLE_NATIVE_JIT"] == "1"


def test_arguments_arrive_as_given(as_bench):
    arguments = ["run", "--run-name", "two words", "--select", "*", "", "bench"]
    assert as_bench('printf "%s\\n" "$@"', "bench", *arguments) == arguments


def test_a_place_that_allows_execution_is_preferred(as_bench):
    options = [*LOCKED_DOWN, "--tmpfs", "/tmp", "--tmpfs", "/var/tmp:exec"]
    script = 'echo "$HOME"; echo "$TMPDIR"; echo "${TORCH_DISABLE_NATIVE_JIT-unset}"; ls -A /tmp'
    home, *rest = as_bench(script, options=options)
    assert PurePosixPath(home).parent == PurePosixPath("/var/tmp")
    assert rest == ["/var/tmp", "unset"]


def test_an_extension_can_be_compiled_into_the_cache_and_loaded(as_bench):
    script = """
        mkdir "$TRITON_CACHE_DIR" && cd "$TRITON_CACHE_DIR"
        printf '#include <Python.h>\\nint answer(void) { return PY_MINOR_VERSION; }' > kernel.c
        include=$(python -c 'import sysconfig; print(sysconfig.get_path("include"))')
        g++ -fsyntax-only -I"$include" kernel.c
        gcc -shared -fPIC -I"$include" kernel.c -o kernel.so
        python -c 'import ctypes; print(ctypes.CDLL("./kernel.so").answer())'
    """
    assert as_bench(script, "run", "--compile", options=[*LOCKED_DOWN, "--tmpfs", "/tmp:exec"]) == ["11"]


def test_a_driver_that_is_mounted_where_gke_puts_it_is_found(as_bench):
    script = """
        echo 'int cuInit() { return 42; }' | gcc -shared -xc - -o /usr/local/nvidia/lib64/libcuda.so.1
        python -c 'import ctypes; print(ctypes.CDLL("libcuda.so.1").cuInit(0))'
    """
    assert as_bench(script, options=["--tmpfs", "/usr/local/nvidia/lib64:exec"]) == ["42"]


def test_bytecode_is_there_for_everything_that_starts_a_run(as_bench):
    script = """python -c '
import os, sys, appliance.cli.main, timm, torch, transformers
cached = [getattr(module.__spec__, "cached", None) for module in list(sys.modules.values())
          if "__spec__" in vars(module)]
print([path for path in cached if path and path.startswith(("/opt", "/usr")) and not os.path.exists(path)])'
    """
    assert as_bench(script, options=[*LOCKED_DOWN, "--tmpfs", "/tmp"]) == ["[]"]


@pytest.mark.parametrize("rows", [("bert-fp32", "--compile"), ("serve-1b-c1", "--size", "full")])
def test_compiling_is_refused_where_its_kernels_could_not_be_loaded(start, rows):
    locked_down = [*LOCKED_DOWN, "--tmpfs", "/tmp"]
    done = start(
        "run", "--device", "cpu", "--select", *rows, "--output", "/tmp/results", options=locked_down
    ).wait()
    assert done.code == 3
    assert "noexec" in done.said and rows[0] in done.said
    assert "--tmpfs /tmp:exec" in done.said


def test_no_writable_place_is_exit_3_with_the_remedy(start):
    done = start("run", "--device", "cpu", options=LOCKED_DOWN).wait()
    assert done.code == 3
    assert "--tmpfs /tmp" in done.said
