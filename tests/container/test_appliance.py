"""The real image, as `bench-host` and a registry see it."""

import json
import os
import socket
import subprocess
import sys

import pytest

from appliance.version import __version__

pytestmark = pytest.mark.container

# It fails until the variable is set, which leaves something to resume.
WORKLOAD = """
import os

import torch

from appliance.workload import Params, Step

class Config(Params):
    pass

def run(config, ctx):
    os.environ["MENDED"]
    while True:
        yield Step(items=len(torch.ones(64, 64) @ torch.ones(64, 64)))
"""
CATALOG = "benchmarks: {mine: {workload: mine.py, unit: rows/s, batch_size: 1}}"


def test_bench_host_runs_and_resumes_a_users_own_workload(engine, image, tmp_path):
    (tmp_path / "mine.py").write_text(WORKLOAD)
    (tmp_path / "mine.yaml").write_text(CATALOG)

    def run(*options, words=()):
        command = [
            sys.executable,
            "-m",
            "appliance.host",
            "run",
            "--image",
            image["Id"],
            "--vendor=cpu",
            *options,
        ]
        command += ["--", "run", "--config", "mine.yaml"]
        command += ["--select=fp32,mine", "--duration=0.2", "--json", *words]
        environment = os.environ | {"DOCKER_HOST": engine.host}
        done = subprocess.run(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE)
        (saved,) = (tmp_path / "results").glob("*/result.json")
        assert json.loads(done.stdout) == json.loads(saved.read_text())
        return done.returncode, json.loads(done.stdout)

    code, first = run()
    assert (code, [row["status"] for row in first["rows"]]) == (1, ["ok", "failed"])
    assert first["machine"]["hostname"] == socket.gethostname()
    assert first["software"]["image_digest"] in [image["Id"], *image["RepoDigests"]]
    assert first["software"]["bench"] == __version__
    assert first["software"]["packages"]["torch"]

    code, second = run("--env=MENDED=1", words=["--resume"])
    assert (code, [row["status"] for row in second["rows"]]) == (0, ["ok", "ok"])
    assert second["rows"][0] == first["rows"][0]


def test_the_labels_say_what_it_is_and_come_last(engine, image):
    labels = image["Config"]["Labels"]
    assert labels["org.opencontainers.image.version"] == __version__
    assert f"BENCH_COMMIT={labels['org.opencontainers.image.revision']}" in image["Config"]["Env"]
    steps = engine("history", "--no-trunc", "--format", "{{.CreatedBy}}", image["Id"]).splitlines()
    assert f"bench.variant={labels['bench.variant']}" in steps[0]


def test_the_code_is_in_small_layers_after_all_the_others(engine, image):
    lines = engine(
        "history", "--no-trunc", "--human=false", "--format", "{{.Size}} {{.CreatedBy}}", image["Id"]
    )
    steps = lines.splitlines()
    copied = next(number for number, step in enumerate(steps) if "/opt/build/source " in step)
    assert 0 < sum(int(step.split()[0]) for step in steps[: copied + 1]) < 20_000_000


def test_it_holds_what_infiniband_deepspeed_and_jax_load_at_run_time(start):
    script = """
        set -e; g++ --version; ninja --version; test -e /etc/libibverbs.d/mlx5.driver
        python -c 'import ctypes; ctypes.CDLL("libibverbs.so.1"); ctypes.CDLL("librdmacm.so.1")'
        cd /opt/bench/lib/python3*/site-packages
        ls jax_plugins/xla_cuda1?/xla_cuda_plugin.so nvidia/*/bin/ptxas nvidia/*/nvvm/libdevice/libdevice*.bc
    """
    assert start("-c", script, options=["--entrypoint", "sh"]).wait().code == 0
