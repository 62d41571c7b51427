"""Options and output that several commands share."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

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


def print_json(document: Any) -> None:
    sys.stdout.write(json.dumps(document, indent=2, allow_nan=False) + "\n")
