"""One rank of test_vision_dinov2.py. A new process imports this file, so it imports little."""

import torch
from torch import distributed

from benchmarks.vision.dinov2 import losses


def share_targets(rank, folder, scores):
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    torch.save(losses.targets_from(scores.chunk(2)[rank], across_ranks=True), folder / f"{rank}.pt")
    distributed.destroy_process_group()
