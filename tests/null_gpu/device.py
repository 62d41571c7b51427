"""What the null GPU's library tells of itself, in a process that has it loaded."""

import ctypes
from collections import Counter
from contextlib import contextmanager

from tests.null_gpu.cards import LIBRARY

_library = ctypes.CDLL(str(LIBRARY))
_library.null_gpu_launches.restype = ctypes.c_long


def launches():
    """The kernels, copies and graphs that the host has launched so far."""
    return _library.null_gpu_launches()


def take_kernels():
    """How often each kernel has run since the last call. Those inside a graph count too."""
    ran = Counter()

    @ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_long)
    def add(name, times):
        ran[name.decode()] = times

    _library.null_gpu_take_kernels(add)
    return ran


@contextmanager
def on_wait(callback):
    """Call `callback` whenever the host waits for the device."""
    held = ctypes.CFUNCTYPE(None)(callback)
    _library.null_gpu_on_wait(held)
    try:
        yield
    finally:
        _library.null_gpu_on_wait(None)
