"""Watches a worker on the null GPU: its memory, and the kernels and waits of its timed steps."""

import os
import sys
import threading
import traceback
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import torch

from appliance.hardware.sysfs import MIB
from appliance.worker import main, measure, sampler
from appliance.worker.device import allocator_retries, reset_peak_memory
from tests.null_gpu import device
from tests.null_gpu.cards import ROOT
from tests.null_gpu.record import FOLDER_VARIABLE, WorkerRecord

GPU = torch.device("cuda")


class Observer:
    def __init__(self, benchmark, ranks):
        self.record = WorkerRecord(row=benchmark.name, batch_size=benchmark.batch_size, ranks=ranks)
        self._operators = torch.library.Library("aten", "IMPL")
        self._operators.impl("_safe_softmax", self._softmax_of_unfused_attention, "CUDA")

    def note_peak(self):
        self.record.peak_mib = max(self.record.peak_mib, torch.cuda.max_memory_allocated() / MIB)

    @contextmanager
    def watching_for_waits(self):
        waits, retries = Counter(self.record.waits), allocator_retries(GPU)
        with device.on_wait(lambda: waits.update([_place_in_the_code()])):
            yield
        self.record.waits = dict(waits)
        self.record.allocator_retries += allocator_retries(GPU) - retries

    @contextmanager
    def counting(self, steps):
        device.take_kernels()
        before = device.launches()
        yield
        self.record.steps += steps
        self.record.launches += device.launches() - before
        self.record.kernels = dict(Counter(self.record.kernels) + device.take_kernels())

    def _softmax_of_unfused_attention(self, *arguments, **options):
        self.record.unfused_attention = True
        softmax = torch.ops.aten._safe_softmax.default
        return softmax._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *arguments, **options)


def _place_in_the_code():
    """The innermost function that is not plumbing, as `file:function`. For a backward pass, its caller."""
    frames = traceback.extract_stack(sys._current_frames()[threading.main_thread().ident])
    frame = next(one for one in reversed(frames) if not _is_plumbing(one.filename))
    file = frame.filename.rpartition("site-packages/")[2].removeprefix(f"{ROOT}/")
    return f"{file}:{frame.name}"


def _is_plumbing(file):
    return file == __file__ or "/torch/cuda/" in file or file.endswith("/_tensor.py")


def install():
    """With a folder for records, have every measuring worker write one."""
    if FOLDER_VARIABLE in os.environ:
        main.measure = _measure_observed


def _measure_observed(task, channel):
    observer = Observer(task.benchmark, task.place.world_size if task.place else 1)
    _observe_timed_steps(observer)

    def note_and_reset_peak(on):
        observer.note_peak()
        reset_peak_memory(on)

    measure.devices.reset_peak_memory = note_and_reset_peak
    try:
        measure.measure(task, channel)
    finally:
        observer.note_peak()
        Path(os.environ[FOLDER_VARIABLE], f"{os.getpid()}.json").write_text(observer.record.model_dump_json())


def _observe_timed_steps(observer):
    """`_take` runs a sample's steps and nothing else. It gets no `observations` for a case."""
    take = sampler._take

    def take_timed(steps, count, observations):
        with observer.watching_for_waits():
            if observations is None:
                return take(steps, count, observations)
            with observer.counting(count):
                return take(steps, count, observations)

    def by_phase(run):
        def run_order(self, order):
            sampler._take = take_timed if order.phase == "measure" else take
            return run(self, order)

        return run_order

    for kind in (sampler.Sampler, sampler.PassSampler):
        kind.run = by_phase(kind.run)
