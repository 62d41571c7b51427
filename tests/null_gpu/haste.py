"""Cuts work on the host that changes nothing on the GPU, so that a rehearsal takes minutes."""

import importlib

from ale_py.vector_env import AtariVectorEnv

from appliance.worker import jpeg


def install():
    jpeg.PREFETCH = 1  # a loader is warm after twice this many batches
    AtariVectorEnv.step = _repeating_its_first_answer(AtariVectorEnv.step)


def preload_the_compiler():
    """Every worker that compiles would import Inductor and hash its sources. Here, that is done once."""
    for module in ("compile_fx", "codegen.triton", "fx_passes.post_grad", "runtime.triton_heuristics"):
        importlib.import_module(f"torch._inductor.{module}")
    importlib.import_module(
        "torch._inductor.config"
    ).triton.autotune_pointwise = False  # times mean nothing here
    importlib.import_module("torch._inductor.codecache").torch_key()
    importlib.import_module("triton.runtime.cache").triton_key()


def _repeating_its_first_answer(step):
    def repeated(emulator, actions):
        if not hasattr(emulator, "first_answer"):
            emulator.first_answer = step(emulator, actions)
        return emulator.first_answer

    return repeated
