"""What changes when bench runs inside one of its images."""

import os
from pathlib import Path

# An image cannot know its own digest, so whatever starts it passes that in.
DIGEST_VARIABLE = "BENCH_IMAGE_DIGEST"


def image_kind() -> str | None:
    return os.environ.get("BENCH_IMAGE") or None


def image_digest() -> str | None:
    return (os.environ.get(DIGEST_VARIABLE) or None) if image_kind() else None


def default_output() -> Path:
    return Path("/results" if image_kind() else "results")


def dies_with_container(folder: Path) -> bool:
    """Whether the folder lies in the container's own file system, and not in something mounted."""
    path = folder.resolve()
    return image_kind() is not None and not any(map(os.path.ismount, (path, *path.parents[:-1])))
