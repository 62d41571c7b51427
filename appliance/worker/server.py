"""The fork server: imports the heavy libraries once, then forks a fresh worker for every job.

It must never touch a GPU or run a tensor operation: neither a CUDA context nor a thread pool survives
a fork. Libraries that touch the GPU on import (diffusers, DeepSpeed, JAX) are left to the workers.
"""

import contextlib
import gc
import importlib
import json
import os
import select
import shutil
import signal
import socket
import sys
import tempfile
from collections.abc import Sequence
from typing import Any, NoReturn

import psutil

from appliance.worker.process import adopt_orphans, die_with_parent

HARNESS = ("scipy.special", "appliance.worker.main")
POLL_S = 0.01
MAX_MESSAGE_BYTES = 65536


def preload(names: Sequence[str]) -> None:
    # transformers imports torchao if it finds it. That starts CUDA, which a forked worker then cannot use.
    sys.modules["torchao"] = None  # type: ignore[assignment]
    for name in (*HARNESS, *names):
        # A row that needs a library which is missing or broken says so when it imports it again.
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    del sys.modules["torchao"]
    gc.freeze()  # or each worker's first full collection walks these modules, inside a timed step


def main() -> NoReturn:
    """Arguments: the supervisor's pid, a socket to it, and the modules to import besides torch."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    die_with_parent(int(sys.argv[1]), signal.SIGTERM)
    adopt_orphans()
    control = socket.socket(fileno=int(sys.argv[2]))
    gc.disable()  # importing makes little garbage, and looking for it takes a fifth of the time
    import torch

    scratch = tempfile.mkdtemp(prefix="bench-")
    try:
        hello = {"cuda": torch.version.cuda, "rocm": torch.version.hip, "scratch": scratch}
        preload(sys.argv[3:])
        gc.enable()
        control.send(json.dumps(hello).encode())
        _serve(control)
    except (ConnectionError, SystemExit):
        pass  # the supervisor has gone
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        _kill_descendants()
        shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)  # an orderly exit spends a second unloading libraries


def _serve(control: socket.socket) -> None:
    workers: set[int] = set()
    while True:
        if select.select([control], [], [], POLL_S)[0]:
            message, descriptors, _, _ = socket.recv_fds(control, MAX_MESSAGE_BYTES, 2)
            if not message:
                return
            server = os.getpid()
            if (pid := os.fork()) == 0:
                try:
                    control.close()
                    _become_worker(server, json.loads(message), *descriptors)
                finally:
                    os._exit(1)
            workers.add(pid)
            for descriptor in descriptors:
                os.close(descriptor)
            control.send(json.dumps({"pid": pid}).encode())
        _reap(control, workers)


def _reap(control: socket.socket, workers: set[int]) -> None:
    """Report each worker that has ended, once all that it started has been killed."""
    with contextlib.suppress(ChildProcessError):
        while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            pid = ended.si_pid
            if pid in workers:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(pid, signal.SIGKILL)  # before reaping, while the id cannot be reused
            code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            if pid in workers:
                workers.remove(pid)
                if not workers:
                    _kill_descendants()
                control.send(json.dumps({"ended": pid, "code": code}).encode())


def _kill_descendants() -> None:
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            process.kill()


def _become_worker(server: int, request: dict[str, Any], channel: int, log: int) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.setsid()  # a group of its own, to be killed as one and out of reach of the terminal's Ctrl-C
    die_with_parent(server)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)
    for name, value in request["env"].items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if request["fresh"]:
        os.set_inheritable(channel, True)
        os.execv(request["fresh"][0], [*request["fresh"], str(channel)])
    from appliance.worker.main import work

    work(channel)
