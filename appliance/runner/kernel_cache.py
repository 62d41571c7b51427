"""Whether compiled kernels can be loaded from the folders that they are kept in."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from appliance.errors import NotReadyError
from appliance.words import some


def check_kernel_cache(compiling: Sequence[str]) -> None:
    """Refuse to start the named rows, which compile, if their kernels would lie on a noexec mount.

    The kernels are shared libraries. The rows would otherwise run eagerly, and give lower figures.
    """
    if not compiling:
        return
    inductor = os.environ.get("TORCHINDUCTOR_CACHE_DIR") or tempfile.gettempdir()
    for cache in (inductor, os.environ.get("TRITON_CACHE_DIR") or inductor):
        path = Path(cache).absolute()
        existing = next(folder for folder in (path, *path.parents) if os.path.exists(folder))  # noqa: PTH110
        if os.statvfs(existing).f_flag & os.ST_NOEXEC:
            raise NotReadyError(
                f"Compiled kernels cannot be loaded from {cache}, which is mounted noexec. "
                f"They are needed by {some(compiling)}.\n"
                "Use --tmpfs /tmp:exec, or set TMPDIR to a mount that allows execution."
            )
