"""Names the cause when a worker fails, from its last words and the way it ended."""

import re
import signal
from pathlib import Path

from appliance.results.trace import Failure
from appliance.runner.child import Child

# How each library words a failed allocation. torch's own error is known by its type.
OUT_OF_MEMORY = re.compile(
    r"out of memory|OutOfMemory|(CU|HIP)BLAS_STATUS_ALLOC_FAILED|CUDNN_STATUS_\w*ALLOC\w*_FAILED"
    r"|(cusolver|cusparse|cufft)\w*_ALLOC_FAILED|rocblas_status_memory_error|miopenStatusAllocFailed"
    r"|Failed to CUDA \w*alloc|RESOURCE_EXHAUSTED|DefaultCPUAllocator: (can't allocate|not enough) memory",
    re.IGNORECASE,
)
FRAME = re.compile(r'most recent call first\):\s+File "(.+?)", line (\d+) in (\S+)')
CHATTER = re.compile(r"NCCL INFO|^frame #|^\[Gloo\] Rank")
MAX_CHARACTERS = 200


def classified(failure: Failure) -> Failure:
    if failure.kind == "error" and OUT_OF_MEMORY.search(failure.reason):
        return Failure(kind="out-of-memory", reason=failure.reason)
    return failure


def silent_end(child: Child) -> Failure:
    """Why a worker ended without a report."""
    if child.code is None:
        return Failure(reason="the worker was lost: the process that starts workers was killed or stopped")
    if child.code == -signal.SIGKILL:
        return Failure(reason="the worker was killed by SIGKILL, as happens when the host runs out of memory")
    if child.code >= 0:
        reason = f"the worker exited with code {child.code} before its samples were complete"
    elif child.code == -signal.SIGSEGV:
        reason = f"the worker had a segmentation fault (SIGSEGV){whereabouts(child)}"
    else:
        names = {number.value: number.name for number in signal.Signals}
        reason = f"the worker was killed by {names.get(-child.code, -child.code)}{whereabouts(child)}"
    lines = child.log.tail().partition("Fatal Python error")[0].splitlines()
    last = next((line.strip() for line in reversed(lines) if line.strip() and not CHATTER.search(line)), "")
    said = f"; it last said: {last[:MAX_CHARACTERS]}" if last else ""
    return classified(Failure(reason=reason + said))


def innermost_frame(child: Child) -> tuple[str, str, str] | None:
    """The file, line and function in the last stack that the worker dumped."""
    frames = FRAME.findall(child.log.tail())
    return frames[-1] if frames else None


def whereabouts(child: Child) -> str:
    frame = innermost_frame(child)
    return f" in {frame[2]} ({Path(frame[0]).name}:{frame[1]})" if frame else ""
