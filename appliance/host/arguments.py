"""The words that go to bench, and the files and variables that go with them."""

import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from appliance.cli.main import app
from appliance.errors import UsageError
from appliance.host.container import RESULTS

MEASURING = ("run", "qualify")
# Results record these to say which image made them, so --env may not set them.
RESERVED = ("BENCH_COMMIT", "BENCH_IMAGE", "BENCH_IMAGE_DIGEST")


@cache
def _bench() -> TyperGroup:
    bench = typer.main.get_command(app)
    assert isinstance(bench, TyperGroup)
    return bench


@cache
def _bench_command() -> TyperCommand:
    """The flags of all bench's commands in one, which can also read a command that a newer image adds."""
    commands = (_bench(), *_bench().commands.values())
    parameters = [one for command in commands for one in command.params]
    options = {one.name: one for one in parameters if isinstance(one, TyperOption)}
    return TyperCommand("bench", params=list(options.values()))


def _read(words: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    """The known flags with their values as typed, and the other words. Mistakes are left for bench."""
    command = _bench_command()
    context = typer.Context(command, ignore_unknown_options=True, resilient_parsing=True)
    values, others, given = command.make_parser(context).parse_args(list(words))
    return {flag: values[str(option.name)] for option in given for flag in option.opts}, others


@dataclass(frozen=True)
class Arguments:
    words: tuple[str, ...]

    @classmethod
    def parse(cls, given: Sequence[str]) -> "Arguments":
        words = list(given[1:] if given and given[0] == "bench" else given)
        if not words or (words[0].startswith("-") and words[0] not in ("--help", "--version")):
            words.insert(0, "run")
        made = cls(tuple(words))
        output = made.value("--output")
        if output is not None and not PurePosixPath(os.path.normpath(output)).is_relative_to(RESULTS):
            # Of another command it is not known whether it writes a file or a folder.
            command = _bench().commands.get(words[0])
            is_known = command and any("--output" in one.opts for one in command.params)
            if not is_known or PurePosixPath(output).is_relative_to(RESULTS):
                raise UsageError(
                    f"bench's `--output {output}` would be lost: of the container, only {RESULTS} is kept. "
                    f"Give --output to bench-host, before the `--`, or give bench a path under {RESULTS}."
                )
        return made

    @property
    def measures(self) -> bool:
        return self.words[0] in MEASURING and not self.has("--help") and not self._judges_saved_runs

    @property
    def writes_runs(self) -> bool:
        """Whether bench's --output is a folder for runs. Otherwise it is one file."""
        return self.words[0] in (*MEASURING, "import") and not self._judges_saved_runs

    @property
    def _judges_saved_runs(self) -> bool:
        """Whether it is `qualify RUN`. A word after an unknown flag is taken for that flag's value."""
        pairs = itertools.pairwise(_read(self.words)[1])
        return self.words[0] == "qualify" and any(
            not word.startswith("-") and (not before.startswith("-") or "=" in before)
            for before, word in pairs
        )

    @property
    def subfolder(self) -> PurePosixPath:
        """Where bench writes, within the results."""
        return PurePosixPath(os.path.normpath(self.value("--output") or RESULTS)).relative_to(RESULTS)

    def has(self, flag: str) -> bool:
        return flag in _read(self.words)[0]

    def value(self, flag: str) -> str | None:
        """The last value given to the flag."""
        found = _read(self.words)[0].get(flag)
        if isinstance(found, list):  # a flag that may be repeated
            return found[-1]
        return found if isinstance(found, str) else None

    def with_flags(self, *flags: str) -> "Arguments":
        """They go last, unless there is a `--`: bench reads no flags after that."""
        place = 1 if "--" in self.words else len(self.words)
        return Arguments((*self.words[:place], *flags, *self.words[place:]))

    def with_default(self, flag: str, value: str) -> "Arguments":
        return self if self.has(flag) else self.with_flags(flag, value)

    def with_value(self, flag: str, value: str) -> "Arguments":
        """Change the last value given to the flag."""
        for place, word in reversed(list(enumerate(self.words))):
            new = f"{flag}={value}" if word.startswith(f"{flag}=") else value
            changed = Arguments((*self.words[:place], new, *self.words[place + 1 :]))
            if (new != value or self.words[place - 1] == flag) and changed.value(flag) == value:
                return changed
        return self.with_flags(flag, value)

    def with_inputs(self, given: Sequence[str], names: Sequence[str]) -> "Arguments":
        """Replace each --input path among the words, and any path under it, with its container path."""
        places = sorted(zip(map(PurePosixPath, given), names, strict=True), key=lambda p: -len(p[0].parts))

        def moved(word: str) -> str:
            flag, equals, value = word.partition("=") if word.startswith("--") else ("", "", word)
            for path, name in places:
                inside = path.parts and PurePosixPath(value).is_relative_to(path)
                if inside and str(path) != name and (flag or not value.startswith("-")):
                    return f"{flag}{equals}{name / PurePosixPath(value).relative_to(path)}"
            return word

        changed = Arguments((self.words[0], *map(moved, self.words[1:])))
        storage = self.value("--storage")  # it is the host's own folder, even where an input holds it
        return changed if storage is None else changed.with_value("--storage", storage)


def name_inputs(given: Sequence[str]) -> list[tuple[str, Path]]:
    """Each input keeps its file name in the container. If that name is taken, it goes into a subfolder."""
    named: list[tuple[str, Path]] = []
    for text in given:
        path = Path(os.path.abspath(text))  # noqa: PTH100 (a link keeps its own name)
        if not (text and path.name and (os.path.isfile(path) or os.path.isdir(path))):  # noqa: PTH112, PTH113
            raise UsageError(f"--input {text!r} is not a file or a folder that can be read.")
        taken = dict(named).get(path.name, path) != path
        named.append((f"input-{len(named) + 1}/{path.name}" if taken else path.name, path))
    return named


def variables(given: Sequence[str]) -> dict[str, str]:
    """`K=V`, or a bare `K` for its value here."""
    found = {}
    for text in given:
        name, equals, value = text.partition("=")
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise UsageError(f"--env takes NAME=VALUE or NAME, and {name!r} is not a variable's name.")
        if name in RESERVED:
            raise UsageError(f"--env cannot set {name}: results record it from the image.")
        if not equals and name not in os.environ:
            raise UsageError(f"--env {name} gives no value, and {name} is not set here.")
        found[name] = value if equals else os.environ[name]
    return found
