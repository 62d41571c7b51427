"""A workload that takes a known time, and goes wrong in the way that it is told to."""

import ctypes
import itertools
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import torch

from appliance.worker.jpeg import Crop, jpeg_batches
from appliance.workload import Params, Step, WrongResultError


class Config(Params):
    fault: str | None = None
    at_step: int = 2
    once: str | None = None  # a file: the fault strikes only the worker that creates it
    first_s: list[float] = []
    later_s: list[float] = [0.002]
    rank: int | None = None  # the only one that the fault and `max_batch` strike
    slow_rank_s: float = 0  # added to each step of the last rank
    max_batch: int | None = None
    loader: bool = False
    observe: float | None = None  # each step then observes this, and 100 times as much
    train: bool = False  # `write_config` then takes scripted_training.py
    journal: str | None = None  # a folder, for each worker's own note of when its steps ended


def strike(fault):
    match fault:
        case "raise":
            raise RuntimeError("the [bold]kernel[/bold] broke")
        case "segfault":
            ctypes.string_at(0)
        case "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        case "kill-server":
            server = psutil.Process().parent()
            assert "appliance.worker.server" in " ".join(server.cmdline())
            server.kill()
            time.sleep(600)
        case "stop":
            os.kill(os.getpid(), signal.SIGSTOP)
        case "hang":
            time.sleep(600)
        case "exit":
            sys.exit(0)
        case "quit":
            os._exit(0)
        case "wrong":
            raise WrongResultError("2 + 2 gave 5")
        case "cublas":
            raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`")
        case "no-shm":  # in the words of NCCL 2.30
            print("NCCL WARN Error: failed to extend /dev/shm/nccl-Ab3xQz to 34210180 bytes, error: No space")
            raise RuntimeError("NCCL error: unhandled system error")
        case "last-words":
            print("Error: kernel image was built for a newer toolchain\nclosing down", flush=True)
            os._exit(1)
        case "daemon":
            subprocess.Popen(["sleep", "600"], start_new_session=True)
        case "flood":
            print("x" * 3_000_000, "the last words")


def chosen(config):
    try:
        return config.once is None or Path(config.once).touch(exist_ok=False) is None
    except FileExistsError:
        return False


def run(config, ctx, make_trainer=None):
    struck = config.rank in (None, ctx.rank)
    fault = config.fault if struck and chosen(config) else None
    if struck and config.max_batch is not None and ctx.batch_size > config.max_batch:
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
    photos = jpeg_batches(ctx, [Crop(16)], files=4, file_size=32) if config.loader else None
    trainer = make_trainer() if config.train else None
    if fault == "overflow":
        trainer.model.weight.register_hook(lambda gradient: gradient * float("inf"))
    ctx.note_series("wait <b>", "ms")
    observed = config.observe and {"wait <b>": [config.observe] * 9 + [100 * config.observe]}
    journal = Path(config.journal, str(os.getpid())).open("w", 1) if config.journal else None  # noqa: SIM115
    for step, seconds in enumerate(itertools.chain(config.first_s, itertools.cycle(config.later_s))):
        time.sleep(seconds + config.slow_rank_s * (ctx.rank == ctx.world_size - 1))
        if photos:
            next(photos)
        loss = trainer.update(lambda model, x: model(x).square().mean(), torch.ones(2)) if trainer else None
        if step == config.at_step:
            strike(fault)
            if fault == "return":
                return
        if fault == "nan":
            loss = torch.tensor(float("nan") if step == config.at_step else 1.0)
        if journal:
            print(time.monotonic(), file=journal)
        yield Step(items=0 if fault == "idle" else ctx.batch_size, loss=loss, observations=observed)
