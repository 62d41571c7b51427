"""Errors that end a command with a message and a documented exit code, and never a traceback."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

from appliance.masking import masked_data, masked_text

if TYPE_CHECKING:
    from pydantic import ValidationError


CRASHED = 70  # EX_SOFTWARE of sysexits.h


class BenchError(Exception):
    exit_code = 1


class UsageError(BenchError):
    """Bad usage or a bad input file."""

    exit_code = 2


class NotReadyError(BenchError):
    """The machine cannot do what was asked. The message gives the cause and the remedy."""

    exit_code = 3


class Interrupted(BaseException):
    """A signal asked for the end."""

    def __init__(self, number: int) -> None:
        self.exit_code = 128 + number


def explain(error: ValidationError, limit: int = 5) -> str:
    """Name each wrong key or value of a document, without pydantic's type names and links."""
    problems = []
    for problem in error.errors()[:limit]:
        where = ".".join(str(part) for part in problem["loc"])
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            message = "unknown key"
        elif problem["type"] != "missing" and not isinstance(problem["input"], dict | list):
            given = masked_data(problem["input"], *map(str, problem["loc"][-1:]))
            message += f" (got {masked_text(repr(given)):.60})"
        problems.append(f"{where}: {message}" if where else message)
    if error.error_count() > limit:
        problems.append(f"and {error.error_count() - limit} more")
    return "; ".join(problems)


def nearest(word: str, names: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the names closest to a wrong one."""
    close = get_close_matches(word.lower(), list(names), n=3, cutoff=0.5)
    return f" Did you mean {', '.join(close)}?" if close else ""
