"""The key by which the nodes of a run know each other."""

import contextlib
import os
import secrets
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from platformdirs import user_config_path

from appliance.errors import NotReadyError

KEY_VARIABLE = "BENCH_CLUSTER_KEY"


@dataclass(frozen=True)
class ClusterKey:
    text: str = field(repr=False)
    source: str
    """The variable's name or the file's path, for messages."""


def new_key() -> str:
    return secrets.token_hex(32)


def key_file() -> Path:
    return user_config_path("bench") / "cluster-key"


def given_key() -> ClusterKey | None:
    """The key in the environment. The line break that a file or a Kubernetes Secret adds is no part of it."""
    text = os.environ.get(KEY_VARIABLE, "").strip()
    return ClusterKey(text, KEY_VARIABLE) if text else None


def cluster_key() -> ClusterKey:
    """The key in the environment, or else the one in the user's key file, which is made on first use."""
    return given_key() or _stored_key(key_file())


def _stored_key(path: Path) -> ClusterKey:
    try:
        if not path.exists():
            _make(path)
        text, is_shared = os.fsdecode(path.read_bytes()).strip(), path.stat().st_mode & 0o077
    except OSError as error:
        raise NotReadyError(
            f"Cannot use the key file {path}: {error.strerror}. "
            f"Set {KEY_VARIABLE} to the same value on every node."
        ) from None
    if is_shared:
        raise NotReadyError(f"Other users can open the key file {path}. Run `chmod 600` on it.")
    if not text:
        raise NotReadyError(f"The key file {path} is empty. Remove it, and bench makes a new one.")
    return ClusterKey(text, str(path))


def _make(path: Path) -> None:
    """Make the file. If nodes with a shared home do so at once, one link succeeds and all read that key."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as file:  # which only its owner can read
        print(new_key(), file=file, flush=True)
        os.fsync(file.fileno())
        with contextlib.suppress(FileExistsError):
            os.link(file.name, path)
