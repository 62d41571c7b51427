"""What the measurements share."""

import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import torch
import yaml

from tests.support.cli import ROOT, bench

ONE_GPU = ("--gpus", 0) * torch.cuda.is_available()


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def run_result(*arguments, config=None):
    """`bench run` as a user would start it, on the GPUs if there are any."""
    with scratch() as folder:
        if config:
            (folder / "config.yaml").write_text(yaml.safe_dump(config))
            arguments = (*arguments, "--config", "config.yaml")
        done = bench(folder, "run", "--run-name", "run", *arguments, quiet_threads=False)
        assert done.code in (0, 1), done.err
        return done.result


def run_rows(*arguments, config=None):
    return {row["name"]: row for row in run_result(*arguments, config=config)["rows"]}


def wall_s(command):
    """With bytecode kept, as it is in an installed package."""
    env, start_s = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}, time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, cwd=ROOT, env=env)
    return time.perf_counter() - start_s
