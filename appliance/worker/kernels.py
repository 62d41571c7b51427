"""Which of several kernels a device runs for one part of a model."""

import itertools
import traceback
from collections.abc import Callable, Mapping

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend

from appliance.results.warnings import WarningCode
from appliance.worker.context import Context
from appliance.worker.device import mark
from appliance.worker.graphs import brief_cause, capture

Trial = Callable[[], Tensor]  # runs one kernel on inputs that are the same for all
TOLERANCE = 0.03  # of the norm of each vector of the result; rounding to bf16 gives about a tenth of that
TIMED_REPLAYS = 5
MIN_GAIN = 0.03  # for a later kernel to replace an earlier one, so that noise does not decide
ATTENTION_KERNELS = {
    SDPBackend.CUDNN_ATTENTION: "cudnn",
    SDPBackend.FLASH_ATTENTION: "flash",
    SDPBackend.EFFICIENT_ATTENTION: "memory-efficient",
}


def choose_kernel(ctx: Context, part: str, trials: Mapping[str, Trial], reference: str) -> str:
    """The name of the fastest kernel that agrees with the reference, or else the reference's own.

    `trials` are in order of preference. The row gets a warning if a kernel gives other values, or if the
    first cannot run. The CPU always takes the reference.
    """
    fast = [name for name in trials if name != reference and ctx.device.type == "cuda"]
    expected = trials[reference]().float() if fast else torch.empty(0)
    chosen, best_ms, faults = reference, float("inf"), []
    for name in fast:
        try:
            agrees = _agrees(trials[name](), expected)
            time_ms = _time_ms(ctx.device, trials[name])
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # a compiler, a missing module or an unsupported card can raise anything
            traceback.print_exc()
            if name == fast[0]:
                faults.append(f"the {name} kernel cannot run ({brief_cause(error)})")
            continue
        if not agrees:
            faults.append(f"the {name} kernel's values differ from the {reference} kernel's")
        elif time_ms < (1 - MIN_GAIN) * best_ms:
            chosen, best_ms = name, time_ms
    ctx.note_kernel(part, chosen)
    if faults:
        evidence = f"{' and '.join(faults)}, so {part} ran on the {chosen} kernel"
        ctx.record.findings.append(WarningCode.KERNEL_FALLBACK.found(evidence))
    return chosen


def _agrees(found: Tensor, expected: Tensor) -> bool:
    """NaN counts as a difference."""
    close = (found.float() - expected).norm(dim=-1) <= TOLERANCE * expected.norm(dim=-1)
    return not (~close).any()


def _time_ms(device: torch.device, trial: Trial) -> float:
    """The shortest of a few replays. In a graph, the host's time to launch a kernel does not count."""
    graph, _ = capture(device, trial)
    marks = [mark(device)]
    for _ in range(TIMED_REPLAYS):
        graph.replay()
        marks.append(mark(device))
    marks[-1].synchronize()
    return min(start.elapsed_time(end) for start, end in itertools.pairwise(marks))


def causal_attention_kernel(query: Tensor, key: Tensor) -> str:
    """The kernel that torch picks for causal attention with grouped heads, on inputs like these."""
    choice = torch._fused_sdp_choice(query, key, key, is_causal=True, enable_gqa=True)
    return ATTENTION_KERNELS.get(SDPBackend(choice), "unfused")
