"""The folder that storage rows write into: checked before the run, and removed after every row."""

import errno
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from appliance.catalog.load import Catalog
from appliance.errors import NotReadyError, UsageError
from appliance.protocol import StorageArea
from appliance.results.model import Result, when
from appliance.runner.options import Options
from appliance.words import encodable, some

SUITE = "storage"
MIN_FREE_BYTES = 16 << 20
NEEDS_FLAG = "needs --storage PATH, a folder on the disk to be measured"


def check_storage(options: Options, catalog: Catalog, selected: Sequence[str]) -> None:
    """Without --storage, storage rows are refused if they were asked for, and otherwise skipped."""
    rows = [name for name in selected if catalog.entries[name].storage]
    if options.storage is None:
        if asked := rows if len(rows) == len(selected) else [name for name in rows if name in options.rows]:
            raise UsageError(
                f"Add --storage PATH, a folder on the disk to be measured, to run {some(asked)}."
            )
        return
    path = options.storage
    if encodable(path.absolute()) != str(path.absolute()):
        raise UsageError(f"--storage {encodable(path)} has a name that is not UTF-8. Use a link to it.")
    if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir can raise)
        cause = "is not a folder" if os.path.lexists(path) else "does not exist"
        raise NotReadyError(
            f"--storage {path} {cause}. Mount the disk, or make the folder; bench does not create it."
        )
    try:
        with tempfile.TemporaryFile(dir=path, buffering=0) as file:
            file.write(b"\0")
        if not options.resume and shutil.disk_usage(path).free < MIN_FREE_BYTES:  # --resume first clears up
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    except OSError as error:
        raise NotReadyError(
            f"Cannot write in --storage {path}, as user {os.getuid()}: {error.strerror}."
        ) from None


def own_folder(result: Result) -> Path | None:
    """Its name follows from the run, so that --resume finds what a kill has left."""
    if result.settings.storage is None:
        return None
    identity = (
        f"{result.name} {when(result).timestamp()} {result.machine.hostname} {result.settings.node_rank}"
    )
    return (
        Path(result.settings.storage) / f"bench-storage-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
    )


def clear(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def storage_area(folder: Path | None, sharers: int) -> Iterator[StorageArea | None]:
    """For one row. If the folder cannot be made, the workers fail with the cause."""
    if folder is None:
        yield None
        return
    with suppress(OSError):
        folder.mkdir(mode=0o700)
    try:
        yield StorageArea(str(folder.parent), str(folder), _file_system(folder), sharers)
    finally:
        clear(folder)


def _file_system(path: Path) -> str | None:
    """Of several mounts on one point, the last hides the others."""
    mounts = [
        one for one in psutil.disk_partitions(all=True) if path.resolve().is_relative_to(one.mountpoint)
    ]
    return max(reversed(mounts), key=lambda one: len(one.mountpoint)).fstype if mounts else None
