"""A rank's folder in the storage: how much it may hold, and how its files are written and read."""

import errno
import os
import queue
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch
import torch.distributed as dist

from appliance.workload import Context, UnsoundError, WrongResultError, note_storage
from benchmarks.storage.blocks import PAGE, Blocks

# These accept direct I/O, and may answer from memory all the same.
CACHING_FILE_SYSTEMS = ("tmpfs", "ramfs", "zfs")
Task = TypeVar("Task")


class Area:
    def __init__(
        self, ctx: Context, wanted_bytes: int, least_bytes: int, block_bytes: int, threads: int
    ) -> None:
        """`wanted_bytes` is for each rank."""
        assert ctx.storage
        self._ctx, self._area, self._folder = ctx, ctx.storage, f"{ctx.storage.folder}/rank{ctx.rank}"
        self._pool = ThreadPoolExecutor(threads)
        self._buffers = [Blocks(block_bytes, seed=ctx.rank) for _ in range(threads)]
        with self.explained():
            shutil.rmtree(self._folder, ignore_errors=True)  # an earlier launch's
            os.mkdir(self._folder)  # noqa: PTH102 (names are plain text here, since a Path is slow)
            dist.barrier()
            room = torch.tensor(shutil.disk_usage(self._folder).free // 2 // ctx.storage.sharers)
            self._direct = self._direct_flag()
        dist.all_reduce(room, dist.ReduceOp.MIN)
        self.size_bytes, self._wanted_bytes = min(wanted_bytes, int(room)), wanted_bytes
        if self.size_bytes < min(least_bytes, wanted_bytes):
            raise UnsoundError(f"{ctx.storage.path} is too full: the row uses at most half of the free space")

    def note_size(self, used_bytes: int) -> None:
        """What each rank really uses."""
        past_cache = bool(self._direct) and self._area.file_system not in CACHING_FILE_SYSTEMS
        is_cut = self.size_bytes < self._wanted_bytes
        note_storage(self._ctx, used_bytes * self._ctx.world_size, past_cache=past_cache, is_cut=is_cut)

    def _direct_flag(self) -> int:
        name = self.name("direct")
        try:
            with closing(os.open(name, os.O_CREAT | os.O_WRONLY | os.O_DIRECT, 0o600)) as file:
                os.write(file, self._buffers[0].data(0, 0, PAGE))
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            return 0
        return os.O_DIRECT

    def name(self, stem: object) -> str:
        return f"{self._folder}/{stem}"

    def create(self, name: str) -> int:
        return os.open(name, os.O_CREAT | os.O_EXCL | os.O_WRONLY | self._direct, 0o600)

    def open_to_read(self, name: str) -> int:
        file = os.open(name, os.O_RDONLY | self._direct)
        self.drop_cache(file)
        return file

    def drop_cache(self, file: int) -> None:
        """The next best thing to direct I/O."""
        if not self._direct:
            os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)

    def each(self, work: Callable[[Blocks, Task], object], tasks: Sequence[Task]) -> None:
        """Every thread takes the next task when it is free."""
        waiting: queue.SimpleQueue[Task] = queue.SimpleQueue()
        for task in tasks:
            waiting.put(task)

        def drain(blocks: Blocks) -> None:
            while True:
                try:
                    task = waiting.get_nowait()
                except queue.Empty:
                    return
                work(blocks, task)

        with self.explained():
            list(self._pool.map(drain, self._buffers))

    @contextmanager
    def explained(self) -> Iterator[None]:
        """A full or broken disk ends the row with the system's own words."""
        try:
            yield
        except OSError as error:
            raise UnsoundError(f"cannot use {self._area.path}: {error.strerror}") from None


@contextmanager
def closing(file: int) -> Iterator[int]:
    try:
        yield file
    finally:
        os.close(file)


def write(file: int, blocks: Blocks, file_number: int, offset: int, size: int) -> None:
    data, done = blocks.data(file_number, offset, size), 0
    while done < size:  # after a short write, the next one gives the cause
        done += os.pwrite(file, data[done:], offset + done)


def read(file: int, blocks: Blocks, name: str, file_number: int, offset: int, size: int) -> None:
    read_unchecked(file, blocks, name, offset, size)
    blocks.check(name, file_number, offset, size)


def read_unchecked(file: int, blocks: Blocks, name: str, offset: int, size: int) -> None:
    room, done = blocks.room(size), 0
    while done < size:
        count = os.preadv(file, [room[done:]], offset + done)
        done += count
        if count % PAGE or not count:
            raise WrongResultError(f"{name} ends at {offset + done:,} bytes, and more were written")
