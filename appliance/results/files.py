"""Reads other people's files within limits, or says why not."""

import json
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from appliance.errors import UsageError

MAX_DEPTH = 64  # a result is nested about ten deep
MAX_WHOLE = 2**64 - 1  # no counter is larger, and far larger ones overflow a float


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            size = path.stat().st_size
            wanted = -1 if size and path.is_file() else limit + 1  # a pipe's size is known only by reading it
            if size <= limit and len(data := file.read(wanted)) <= limit:
                return data
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    raise UsageError(f"{path} is larger than {limit >> 20} MiB.")


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32 as text. A stray byte becomes U+FFFD, which is no part of any number."""
    return data.decode(json.detect_encoding(data), errors="replace")


def _loads(text: str | bytes) -> Any:
    try:
        return from_json(text)
    except (ValueError, TypeError):  # `json` is slower, but reads UTF-16 and has the plainer errors
        return json.loads(text)


def parse_json(text: str | bytes, where: object) -> Any:
    too_deep = UsageError(f"{where} is nested more than {MAX_DEPTH} deep.")
    try:
        data = _loads(text)
    except RecursionError:
        raise too_deep from None
    except UnicodeError as error:
        raise UsageError(f"{where} is cut short, or is not UTF-8 or UTF-16 text: {error}.") from None
    except ValueError as error:
        raise UsageError(f"{where} is cut short or is not JSON: {error}.") from None
    level = [data] if isinstance(data, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if (kind := type(child)) is dict or kind is list or (kind is int and abs(child) > MAX_WHOLE)
        ]
        if int in map(type, level):
            raise UsageError(f"{where} is damaged: it has a whole number of more than 64 bits.")
        if not level:
            return data
    raise too_deep


def file_within(folder: Path, name: str) -> Path:
    """A file that a result names. A result from a stranger must not pull other files into a report."""
    try:
        path = (folder / name).resolve(strict=True)
        if path.is_relative_to(folder.resolve()) and path.is_file():
            return path
    except (OSError, ValueError, RuntimeError):  # missing, a NUL in the name, or a loop of links
        pass
    raise UsageError(f"{name} is not a file in the run folder.")
