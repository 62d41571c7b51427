"""What programs can be written against. `python -m` checks the record; `--record` adds what is new to it.

A model's arguments are its JSON or YAML keys. In a line, `=` marks a default and `*` starts the keywords.
"""

import inspect
import pkgutil
import re
import sys
from collections.abc import Iterable, Iterator
from types import ModuleType

from typer.main import get_command

import appliance
from appliance import workload
from appliance.catalog.load import load_catalog
from appliance.cli.main import app as bench
from appliance.host.cli import app as bench_host
from appliance.judge.rules.engine import RULES
from appliance.report.exports.csv import runs_csv
from appliance.results.warnings import WarningCode
from scripts.interface import releases
from tests.support.cli import ROOT

RECORD = ROOT / "tests" / "interface" / "released.txt"


def arguments(thing: object) -> list[str]:
    try:
        parameters = inspect.signature(thing).parameters.values()
    except (TypeError, ValueError):  # a property, or a class with a built-in constructor
        return []
    words = []
    for one in parameters:
        if one.kind == one.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
            words.append(one.name + "=" * (one.default is not one.empty))
    return words


def definitions(module: ModuleType) -> Iterator[tuple[str, object]]:
    for name in module.__all__:
        thing = getattr(module, name)
        yield name, thing
        for key, member in vars(thing).items() if inspect.isclass(thing) and name != "Tensors" else ():
            if not key.startswith(("_", "model_")) and (
                inspect.isroutine(member) or isinstance(member, property)
            ):
                yield f"{name}.{key}", getattr(thing, key)


def code() -> Iterator[str]:
    """The public names, with their arguments."""
    names = [
        f"{module.__name__}:{name}" for module in (appliance, workload) for name, _ in definitions(module)
    ]
    for name in names:
        yield " ".join([name, *arguments(pkgutil.resolve_name(name))])


def variables() -> Iterator[str]:
    for path in [*ROOT.glob("appliance/**/*.py"), *ROOT.glob("compose/**/*.*")]:
        yield from re.findall(r"\bBENCH_[A-Z_]+\b", path.read_text())


def words() -> Iterator[str]:
    """Flags, the names that `--select` and `--suite` take, and the names in results and the environment."""
    for program, app in (("bench", bench), ("bench-host", bench_host)):
        for name, command in get_command(app).commands.items():
            yield from (f"{program} {name} {flag}" for option in command.params for flag in option.opts)
    catalog = load_catalog()
    yield from (f"suite {name}" for name in catalog.suites)
    yield from (f"row {name}" for name in catalog.entries)
    yield from (f"tag {tag}" for entry in catalog.entries.values() for tag in entry.tags)
    yield from (f"finding {code}" for code in WarningCode)
    yield from (f"check {name}" for name in RULES)
    yield from (f"column {name}" for name in runs_csv([]).strip().split(","))
    yield from (f"variable {name}" for name in variables())


def accepts(now: list[str], before: list[str]) -> bool:
    """Whether every call that fitted the arguments `before` fits those of `now`."""

    def names(listed: list[str]) -> list[str]:
        return [word.rstrip("=") for word in listed]

    by_place = names(before[: before.index("*")] if "*" in before else before)
    required = {word for word in now if word != "*" and not word.endswith("=")}
    return (
        names(now)[: len(by_place)] == by_place
        and set(names(before)) - {"*"} <= set(names(now))
        and required <= set(before)
    )


def broken(lines: Iterable[str]) -> Iterator[str]:
    offered = set(words())
    for line in lines:
        name, *before = line.split()
        try:
            kept = accepts(arguments(pkgutil.resolve_name(name)), before) if ":" in name else line in offered
        except (ImportError, AttributeError):
            kept = False
        if not kept:
            yield line


if __name__ == "__main__":
    recorded = RECORD.read_text().splitlines()
    if lost := list(broken(recorded)):
        raise SystemExit("These no longer work:\n" + "\n".join(lost))
    if sys.argv[1:] == ["--record"]:
        latest = {line.split()[0]: line for line in [*recorded, *code()] if ":" in line}
        RECORD.write_text("\n".join(sorted({*latest.values(), *words()})) + "\n")
        releases.record()
