"""Generates JPEG files that cost as much to decode as photographs."""

import fcntl
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

QUALITY = 88
# Detail at every scale, weaker as it gets finer, as in nature. Tuned to give 30 kB at 384 pixels.
OCTAVES = ((64, 55.0), (16, 22.0), (4, 8.0), (2, 3.0))  # (pixels a cell, strength)


def photo_files(scratch: Path, count: int, size: int, threads: int) -> list[Path]:
    """The same files on every machine. The first worker that needs them makes them for the whole run."""
    folder = scratch / f"photos-{count}-{size}"
    folder.mkdir(exist_ok=True)
    files = [folder / f"{number}.jpg" for number in range(count)]
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(lambda n: _photo(n, size).save(files[n], quality=QUALITY), range(count)))
            (folder / "complete").touch()
    return files


def _photo(seed: int, size: int) -> Image.Image:
    random = np.random.default_rng(seed)
    pixels = np.zeros((size, size, 3), np.float32)
    for cell, strength in OCTAVES:
        side = max(2, size // cell)
        light, tint = random.normal(size=(side, side, 1)), random.normal(size=(side, side, 3))
        noise = np.clip(128 + strength * (light + 0.4 * tint), 0, 255).astype(np.uint8)
        pixels += np.asarray(Image.fromarray(noise).resize((size, size), Image.Resampling.BICUBIC))
    return Image.fromarray(np.clip(pixels - 128 * (len(OCTAVES) - 1), 0, 255).astype(np.uint8))
