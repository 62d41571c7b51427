"""Cuts work on the host that changes nothing on the GPU, so that a rehearsal takes minutes."""

from importlib import import_module

import numpy as np
from ale_py import vector_env

from appliance.worker import jpeg, photos

PHOTOS = 8
AtariVectorEnv = vector_env.AtariVectorEnv


class StillGames:
    """Any number of Atari games, which all keep showing the first frames of one real game."""

    def __init__(self, game, count, **options):
        one = AtariVectorEnv(game, 1, **options | {"num_threads": 1})
        self.single_action_space = one.single_action_space
        self._frames = one.reset()[0].repeat(count, 0)

    def reset(self, seed):
        return self._frames, {}

    def step(self, actions):
        ended = np.zeros(len(actions), bool)
        return self._frames, np.zeros(len(actions)), ended, ended, {}


def install():
    jpeg.PREFETCH = 1  # a loader is warm after twice this many batches
    jpeg.photo_files = lambda scratch, _, size, threads: photos.photo_files(scratch, PHOTOS, size, threads)
    vector_env.AtariVectorEnv = StillGames
    # Inductor would compile several forms of each kernel, to pick one by times that mean nothing here.
    inductor = import_module("torch._inductor.config")
    inductor.triton.autotune_pointwise = False
    inductor.test_configs.force_filter_reduction_configs = True


def preload_the_compiler():
    """Every worker that compiles would import Inductor and hash its sources. Here, that is done once."""
    for module in ("compile_fx", "codegen.triton", "fx_passes.post_grad", "runtime.triton_heuristics"):
        import_module(f"torch._inductor.{module}")
    import_module("torch._inductor.codecache").torch_key()
    import_module("triton.runtime.cache").triton_key()
