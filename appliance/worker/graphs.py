"""Two ways to take the host out of a step: compiling a function, and capturing a step as a graph."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch

from appliance.results.warnings import WarningCode
from appliance.worker.context import Context
from appliance.worker.failures import describe

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")
WARM_UP_CALLS = 2  # in which kernels are compiled and tuned, and libraries make their workspaces
MAX_CAUSE_CHARACTERS = 200


def compiled(ctx: Context, function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """`function`, compiled for each shape that it meets. If that fails, the row runs eagerly and says so."""
    fast, record = torch.compile(function, dynamic=False, fullgraph=True), ctx.record
    record.compiled = True

    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Returned:
        if record.compiled:
            try:
                return fast(*arguments, **options)
            except (
                torch._dynamo.exc.TorchDynamoException,
                torch._dynamo.exc.FailOnRecompileLimitHit,
            ) as error:
                record.compiled = False
                record.findings.append(
                    WarningCode.NOT_COMPILED.found(f"compiling failed: {brief_cause(error)}")
                )
        return function(*arguments, **options)

    return call


def captured(ctx: Context, step: Callable[[], Returned]) -> Callable[[], Returned]:
    """`step` as one CUDA graph, or as it is on the CPU. If capture fails, the row runs without and says so.

    `step` keeps its state in tensors that it writes in place, and reads no value on the host. On a GPU it is
    called a few times here, and each later call overwrites what the one before returned.
    """
    if ctx.device.type != "cuda":
        return step
    try:
        graph, returned = capture(ctx.device, step)
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        ctx.record.findings.append(WarningCode.NOT_CAPTURED.found(f"capture failed: {brief_cause(error)}"))
        return step
    ctx.record.captured = True

    def replay() -> Returned:
        graph.replay()
        return returned

    return replay


def capture(device: torch.device, step: Callable[[], Returned]) -> tuple[torch.cuda.CUDAGraph, Returned]:
    """The graph of `step`, and the tensors that each replay writes its result to."""
    stream, graph = torch.cuda.Stream(device), torch.cuda.CUDAGraph()
    torch.cuda.synchronize(device)
    try:
        with torch.cuda.stream(stream):
            for _ in range(WARM_UP_CALLS):
                step()
            _refuse_waits(step)
            # NCCL's watchdog thread queries events meanwhile, which the default mode would take as an error.
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                return graph, step()
    finally:
        torch.cuda.synchronize(device)


def _refuse_waits(step: Callable[[], object]) -> None:
    """Raises if the step waits for the device. Finding that out during capture could spoil the stream."""
    before = torch.cuda.get_sync_debug_mode()
    torch.cuda.set_sync_debug_mode("error")
    try:
        step()
    finally:
        torch.cuda.set_sync_debug_mode(before)


def brief_cause(error: Exception) -> str:
    return describe(error)[:MAX_CAUSE_CHARACTERS].rstrip(". ")
