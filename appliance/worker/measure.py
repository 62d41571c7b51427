"""A measuring worker: sets the workload up, steps it as the pacer says, and reports."""

import random
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from appliance.protocol import Finished, Measure, Sampled
from appliance.results.trace import Facts, Sample
from appliance.results.warnings import Caution
from appliance.worker import device as devices
from appliance.worker.channel import Channel
from appliance.worker.failures import UnsoundError
from appliance.worker.loading import load
from appliance.worker.pacer import Order, Pacer
from appliance.worker.precision import Precision
from appliance.worker.sampler import Sampler
from appliance.workload import Context

REPORT_INTERVAL_S = 0.25
MAX_GPU_WORKER_THREADS = 8  # beside a GPU, torch's threads only copy batches


def measure(task: Measure, channel: Channel) -> None:
    ctx = _context(task)
    steps = load(task.benchmark)(ctx)
    if not isinstance(steps, Iterator):
        raise UnsoundError("the workload ended with no samples; `run` must yield Steps for ever")
    pacer = Pacer(task.benchmark.timing, task.duration_s, lambda: all(w.is_warm() for w in ctx.watchers))
    _step(Sampler(steps, lambda: devices.mark(ctx.device)), pacer, ctx, channel)
    peak_memory_mib = devices.peak_memory_mib(ctx.device)
    for watcher in ctx.watchers:
        watcher.end()
    for check in ctx.final_checks:
        check()
    ctx.record.warnings += _doubts(task, ctx, pacer)
    facts = Facts(precision=ctx.precision.applied, peak_memory_mib=peak_memory_mib, **asdict(ctx.record))
    channel.send(Finished(facts=facts))


def _context(task: Measure) -> Context:
    device = devices.open_device(task.kind)
    torch.set_num_threads(task.cpus if device.type == "cpu" else min(task.cpus, MAX_GPU_WORKER_THREADS))
    random.seed(task.seed)
    np.random.seed(task.seed)
    torch.manual_seed(task.seed)
    # Where the CPU stands in fp32 for fp16, the loss scaler stays, so that the same code runs.
    precision = Precision(task.precision, device, scales_loss="fp16" in (task.benchmark.precision or ""))
    precision.set_tf32()
    return Context(
        device=device,
        batch_size=task.benchmark.batch_size or 1,
        precision=precision,
        scratch=Path(task.scratch),
        cpus=task.cpus,
        compile=task.compile,
    )


def _step(sampler: Sampler, pacer: Pacer, ctx: Context, channel: Channel) -> None:
    unsent: list[Sample] = []
    told, due_s, timed = (False, False), 0.0, False

    def report() -> None:
        channel.send(Sampled(started_s=sampler.started_s, samples=unsent, warm=told[0], enough=told[1]))
        unsent.clear()

    order: Order | None = pacer.order
    while order is not None:
        if order.phase == "measure" and not timed:
            timed = True
            devices.reset_peak_memory(ctx.device)
            for watcher in ctx.watchers:
                watcher.begin()
        finished = sampler.run(order)
        pacer.observe(finished)
        unsent += finished
        if told != (pacer.warm, pacer.enough) or time.monotonic() >= due_s:
            told, due_s = (pacer.warm, pacer.enough), time.monotonic() + REPORT_INTERVAL_S
            report()
        channel.listen()
        order = pacer.next(go=channel.go, stop=channel.stop)
    unsent += sampler.drain()
    report()


def _doubts(task: Measure, ctx: Context, pacer: Pacer) -> Iterator[str]:
    asked = task.benchmark.precision
    if asked and ctx.precision.applied is None:
        yield Caution.PRECISION_UNUSED.say(f"{asked} was asked for, but the workload never applied it")
    if asked and asked != task.precision:
        yield Caution.PRECISION_SUBSTITUTED.say(f"{task.precision} in place of {asked}")
    if task.compile and not ctx.record.compiled:
        yield Caution.NOT_COMPILED.say("--compile was given, but the row ran eagerly")
    if not pacer.steady:
        yield Caution.UNSTEADY_WARMUP.say("steps were still getting faster when warm-up reached its limit")
