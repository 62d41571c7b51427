"""The JPEG loader on one core, against the stock pipeline on the same files."""

import itertools
import os
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median

import torch
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from appliance.worker.jpeg import DEVIATION, MEAN, PREFETCH, Crop, jpeg_batches
from scripts.kinds import Figure
from scripts.measure.common import scratch
from tests.support.context import context

BATCH, BATCHES, ROUNDS = 64, 40, 3


def rate(batches: Iterator[object]) -> float:
    """Batches that were ready beforehand are left out."""
    for _ in itertools.islice(batches, 2 * PREFETCH):
        pass
    start_s = time.perf_counter()
    return BATCH * sum(1 for _ in itertools.islice(batches, BATCHES)) / (time.perf_counter() - start_s)


def ours(folder: Path) -> float:
    """Normalising is the GPU's work, so the device is `meta`. The copy for it counts."""
    with closing(jpeg_batches(context(folder, device="meta", batch_size=BATCH), [Crop(224)])) as batches:
        return rate(batches)


def stock(folder: Path) -> float:
    steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    photos = datasets.ImageFolder(folder, transforms.Compose([*steps, transforms.Normalize(MEAN, DEVIATION)]))
    return rate(itertools.chain.from_iterable(itertools.repeat(DataLoader(photos, BATCH, shuffle=True))))


def measure() -> Iterator[Figure]:
    cores, threads = os.sched_getaffinity(0), torch.get_num_threads()
    os.sched_setaffinity(0, {min(cores)})
    torch.set_num_threads(1)
    try:
        with scratch() as folder:
            mine, theirs = map(
                median, zip(*((ours(folder), stock(folder)) for _ in range(ROUNDS)), strict=True)
            )
    finally:
        os.sched_setaffinity(0, cores)
        torch.set_num_threads(threads)
    yield (
        "The JPEG loader, per core",
        f"{mine:.0f} images/s, {mine / theirs:.1f} times",
        f"ImageFolder: {theirs:.0f}",
        mine >= 1.5 * theirs,
    )
