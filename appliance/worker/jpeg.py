"""The JPEG pipeline: processes decode, crop and flip, and the device normalises.

The processes write into anonymous shared memory, which /dev/shm's size does not limit. So the loader runs
at the same speed in a container with the default 64 MiB. All of them work on every batch, which keeps the
flow even and the number of prefetched batches small.
"""

import math
import mmap
import multiprocessing
import os
import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from appliance.results.warnings import WarningCode
from appliance.worker.context import Context
from appliance.worker.device import as_images, staged
from appliance.worker.failures import UnsoundError
from appliance.worker.photos import photo_files
from appliance.worker.process import die_with_parent

PREFETCH = 4  # batches
MAX_PROCESSES = 32
MAX_WAITING_SHARE = 0.05  # of the timed window; a loader that keeps up is hardly ever waited for
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's


@dataclass(frozen=True)
class Crop:
    """`count` random crops of each photo, of a share of its area within `scale`, resized to `size`."""

    size: int
    count: int = 1
    scale: tuple[float, float] = (0.08, 1.0)


def jpeg_batches(
    ctx: Context, crops: Sequence[Crop], *, files: int = 512, file_size: int = 384
) -> Iterator[list[Tensor]]:
    """For each of `crops`, an fp32 tensor of `count × batch` images: all first crops first.

    Call it before building the model, so that the processes are forked while the worker is small.
    """
    loader = _JpegLoader(ctx, crops, photo_files(ctx.scratch, files, file_size, ctx.cpus))
    ctx.watchers.append(loader)
    return loader.batches()


class _JpegLoader:
    def __init__(self, ctx: Context, crops: Sequence[Crop], files: list[Path]) -> None:
        self._ctx = ctx
        self._rings = [_shared(PREFETCH, c.count, ctx.batch_size, c.size, c.size, 3) for c in crops]
        self._taken = 0
        self._waited_s = 0.0
        self._begun_s = time.perf_counter()
        self._pipes: list[Connection] = []
        self._processes = []
        count = max(1, min(ctx.cpus - 1, ctx.batch_size, MAX_PROCESSES))  # one CPU drives the device
        for number in range(count):
            ours, theirs = multiprocessing.Pipe()
            rows, seed = range(number, ctx.batch_size, count), int(torch.randint(2**31, (), device="cpu"))
            process = multiprocessing.get_context("fork").Process(
                target=_fill, args=(os.getpid(), theirs, self._rings, crops, rows, files, seed), daemon=True
            )
            process.start()
            theirs.close()
            self._pipes.append(ours)
            self._processes.append(process)
            for _ in range(PREFETCH):
                ours.send_bytes(b"")

    def batches(self) -> Iterator[list[Tensor]]:
        device, dtype = self._ctx.device, self._ctx.precision.weights
        scale = (1 / (255 * torch.tensor(DEVIATION))).to(device)
        shift = (-torch.tensor(MEAN) / torch.tensor(DEVIATION)).to(device)
        try:
            while True:
                views = [
                    as_images(torch.addcmul(shift, pixels.to(device, non_blocking=True), scale))
                    for pixels in self._take()
                ]
                if self._taken == 1:
                    self._ctx.note_inputs(**{f"images{i or ''}": view for i, view in enumerate(views)})
                yield [view.to(dtype) for view in views]
        finally:
            for process in self._processes:
                process.kill()
                process.join()

    def _take(self) -> list[Tensor]:
        try:
            start_s = time.perf_counter()
            for pipe in self._pipes:
                pipe.recv_bytes()
            self._waited_s += time.perf_counter() - start_s
            slots = [torch.from_numpy(ring[self._taken % PREFETCH]).flatten(0, 1) for ring in self._rings]
            copies = [staged(slot, self._ctx.device) for slot in slots]
            for pipe in self._pipes:
                pipe.send_bytes(b"")
        except (EOFError, ConnectionError):
            raise UnsoundError("a data loader process died; the log has what it last said") from None
        self._taken += 1
        return copies

    def is_warm(self) -> bool:
        """Batches that were ready before the first step would flatter a slow loader."""
        return self._taken >= 2 * PREFETCH

    def begin(self) -> None:
        self._waited_s, self._begun_s = 0.0, time.perf_counter()

    def end(self) -> None:
        share = self._waited_s / (time.perf_counter() - self._begun_s)
        if share > MAX_WAITING_SHARE:
            count = len(self._processes)
            evidence = f"waited {share:.0%} of the time for {count} loader process{'es' if count > 1 else ''}"
            self._ctx.record.findings.append(WarningCode.LOADER_BOUND.found(evidence))


def _shared(*shape: int) -> NDArray[np.uint8]:
    return np.frombuffer(mmap.mmap(-1, math.prod(shape)), np.uint8).reshape(shape)


def _fill(
    parent: int,
    pipe: Connection,
    rings: list[NDArray[np.uint8]],
    crops: Sequence[Crop],
    rows: range,
    files: list[Path],
    seed: int,
) -> None:
    """A loader process: on each message, fill its rows of the next slot and answer."""
    die_with_parent(parent)
    chance, slot = random.Random(seed), 0
    while True:
        pipe.recv_bytes()
        for row in rows:
            with Image.open(chance.choice(files), formats=["JPEG"]) as photo:
                for ring, crop in zip(rings, crops, strict=True):
                    for view in ring[slot]:
                        view[row] = np.asarray(_augment(photo, crop, chance))
        pipe.send_bytes(b"")
        slot = (slot + 1) % PREFETCH


def _augment(photo: Image.Image, crop: Crop, chance: random.Random) -> Image.Image:
    """The usual random resized crop, with an aspect ratio from 3:4 to 4:3, and a flip."""
    area = photo.width * photo.height * chance.uniform(*crop.scale)
    aspect = (4 / 3) ** chance.uniform(-1, 1)
    width, height = min(photo.width, math.sqrt(area * aspect)), min(photo.height, math.sqrt(area / aspect))
    left, top = chance.uniform(0, photo.width - width), chance.uniform(0, photo.height - height)
    box = (left, top, min(left + width, photo.width), min(top + height, photo.height))
    image = photo.resize((crop.size, crop.size), Image.Resampling.BILINEAR, box)
    return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if chance.random() < 0.5 else image
