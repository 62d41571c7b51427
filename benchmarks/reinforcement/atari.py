"""Many copies of an Atari game on the real emulator, which runs on the host's CPUs."""

import numpy as np
import torch
from ale_py.vector_env import AtariVectorEnv
from gymnasium.vector import AutoresetMode
from torch import Tensor

from appliance.workload import Context, staged

FRAMES_PER_STEP = 4


class Games:
    """Each shows its last four frames, in grey at 84×84, and its rewards are clipped to ±1.

    A restart costs the emulator as much as fifteen steps, so an agent that learnt to survive would speed the
    benchmark up. Instead every game restarts after `episode_steps`, and a lost life ends an episode only for
    the agent.
    """

    def __init__(self, ctx: Context, game: str, count: int, episode_steps: int) -> None:
        self._emulator = AtariVectorEnv(
            game,
            count,
            num_threads=min(ctx.cpus, count),
            frameskip=FRAMES_PER_STEP,
            max_num_frames_per_episode=episode_steps * FRAMES_PER_STEP,
            life_loss_info=True,
            autoreset_mode=AutoresetMode.SAME_STEP,
        )
        self._device = ctx.device
        self.actions = int(self._emulator.single_action_space.n)
        frames, _ = self._emulator.reset(seed=int(np.random.randint(2**30)))
        self._staging = staged(torch.from_numpy(frames), ctx.device)
        self.frames = self._staging.to(ctx.device, non_blocking=True, copy=True)

    def step(self, actions: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rewards and where an episode ended. There, `frames` now has the start of the next."""
        # The host has to wait for the actions, and by then the device has also read the staged frames.
        frames, rewards, terminated, truncated, _ = self._emulator.step(actions.cpu().numpy())
        np.copyto(self._staging.numpy(), frames)  # torch's threads would spin on, against the emulator's
        self.frames = self._staging.to(self._device, non_blocking=True, copy=True)
        return rewards, terminated | truncated
