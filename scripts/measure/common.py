"""What the measurements share."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
import yaml

from appliance.hardware.backend import open_backend
from scripts.kinds import Json
from tests.gpu.device import FLAGS, REHEARSAL
from tests.support.cli import ROOT, Done, bench


def first_gpu() -> tuple[str, int]:
    """The flag for the card that torch calls `cuda`. Its index need not be 0."""
    listed = open_backend("rocm" if torch.version.hip else "cuda").devices()
    return "--gpus", listed[0].index if listed else 0


# A rehearsal takes the GPU's way through each part, on the CPU and with small shapes.
ON_GPU = torch.cuda.is_available()
ONE_GPU = first_gpu() if ON_GPU else FLAGS


def judged(met: bool) -> bool | None:
    """A rehearsal's figures are held to no goal."""
    return None if REHEARSAL else met


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@contextmanager
def finished_run(
    *arguments: object, config: Json | None = None, prefix: Sequence[str] = ()
) -> Iterator[Done]:
    """`bench run` as a user would start it, on the GPUs if there are any."""
    with scratch() as folder:
        if config:
            (folder / "config.yaml").write_text(yaml.safe_dump(config))
            arguments = (*arguments, "--config", "config.yaml")
        done = bench(folder, "run", "--run-name", "run", *arguments, prefix=prefix, quiet_threads=False)
        assert done.code in (0, 1), done.err
        yield done


def run_result(*arguments: object, config: Json | None = None) -> Json:
    with finished_run(*arguments, config=config) as done:
        return done.result


def run_rows(*arguments: object, config: Json | None = None) -> dict[str, Json]:
    return {row["name"]: row for row in run_result(*arguments, config=config)["rows"]}


def wall_s(command: Sequence[str | Path]) -> float:
    """With bytecode kept, as it is in an installed package."""
    env, start_s = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}, time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, cwd=ROOT, env=env)
    return time.perf_counter() - start_s
