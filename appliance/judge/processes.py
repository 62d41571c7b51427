"""Spreads the reading of many runs over the CPUs."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

from appliance.hardware.limits import usable_cpus

MAX_PROCESSES = 16
CHUNKS_PER_PROCESS = 5  # at least

Given = TypeVar("Given")
Made = TypeVar("Made")


def map_runs(
    function: Callable[[Given], Made], runs: Sequence[Given], runs_per_process: int
) -> Iterator[Made]:
    """The function's values, in order. Fewer than `runs_per_process` runs are not worth a process."""
    processes = min(usable_cpus(), MAX_PROCESSES, len(runs) // runs_per_process)
    gc.disable()  # millions of samples, and no cycles among them
    try:
        if processes < 2:
            yield from map(function, runs)
            return
        with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _prepare) as pool:
            yield from pool.map(function, runs, chunksize=runs_per_process // CHUNKS_PER_PROCESS or 1)
    finally:
        gc.enable()


def _prepare() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers it
    gc.disable()
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """After a SIGKILL, this process would otherwise wait for work for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
