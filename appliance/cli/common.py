"""Options and output that several commands share."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from appliance.decimals import refuse_ambiguous
from appliance.version import __version__

CHOOSING = "What to run"

Suite = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="A suite, such as standard or all.", rich_help_panel=CHOOSING),
]
Select = Annotated[
    list[str] | None,
    typer.Option(
        metavar="A,B",
        help="Names, tags or globs: from the whole catalog, or within --suite.",
        rich_help_panel=CHOOSING,
    ),
]
Exclude = Annotated[
    list[str] | None,
    typer.Option(metavar="A,B", help="Names, tags or globs to leave out.", rich_help_panel=CHOOSING),
]
Config = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="A YAML catalog that adds benchmarks or changes built-in ones. It can run code.",
        rich_help_panel=CHOOSING,
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
Verbose = Annotated[bool, typer.Option("--verbose", help="List every check.")]


def _show_version(context: typer.Context, asked: bool) -> None:
    if asked:
        print(f"{context.info_name} {__version__}")
        raise typer.Exit


Version = Annotated[
    bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
]


def seconds(text: str) -> float:
    """The value of a flag that takes a time."""
    try:
        refuse_ambiguous(text.strip())
        return float(text)
    except ValueError as error:
        raise typer.BadParameter(f"{error}.") from None


def json_text(document: Any) -> str:
    return json.dumps(document, indent=2, allow_nan=False) + "\n"


def print_json(document: Any) -> None:
    sys.stdout.write(json_text(document))
