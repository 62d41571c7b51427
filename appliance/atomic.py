"""Replaces a file so that a reader sees the old one or the new one, and never a part."""

import errno
import os
import re
import secrets
import shutil
from pathlib import Path

# The file may be writable where it cannot be replaced: mounted by itself, or in a folder that is not ours.
ONLY_IN_PLACE = (errno.EBUSY, errno.EACCES, errno.EPERM, errno.EROFS)


def is_descriptor(path: Path) -> bool:
    """Whether the path names a stream that the shell has opened, such as /dev/stdout."""
    return bool(re.fullmatch(r"/dev/(stdout|stderr)|/(dev|proc/self)/fd/\d+", str(path.absolute())))


def replace_file(path: Path, data: bytes) -> None:
    """A link is followed, and the file keeps its mode. A device or a pipe is simply written to."""
    if is_descriptor(path):
        with path.open("ab") as stream:  # it may lead to a log that the shell has opened with >>
            stream.write(data)
        return
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        path.write_bytes(data)
        return
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        if error.errno not in ONLY_IN_PLACE or not target.exists():
            raise
        target.write_bytes(data)
    finally:
        if os.path.lexists(partial):
            partial.unlink()
