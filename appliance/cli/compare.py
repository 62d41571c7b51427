"""`bench compare`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, get_args

import typer

from appliance.cli.anonymous import Anonymous, AnonymousCommand, fixed
from appliance.cli.common import json_text
from appliance.cli.output import (
    FORMAT_HELP,
    JsonFormat,
    Output,
    check_target,
    chosen_format,
    write,
    write_pages,
)
from appliance.errors import UsageError
from appliance.words import encodable

if TYPE_CHECKING:
    from appliance.judge.comparison import Comparison

Format = Literal["table", "markdown", "html", "json"]

EXAMPLES = """\b
Exit 1: a row is slower, or was ok and now fails or is missing. On the same machine, that is a regression.
Exit 4: no row is comparable.
Examples:
  bench compare results/before results/after
  bench compare results/ours results/offer-* --output offers.html
  bench compare results/ours --reference h100
  bench compare results/before results/after --select 'serve-*,pretraining'
"""


def compare(
    context: typer.Context,
    base: Annotated[Path, typer.Argument(metavar="BASE", help="The run to measure the others against.")],
    others: Annotated[
        list[Path] | None, typer.Argument(metavar="[OTHER]...", help="Run folders, or their result.json.")
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(
            metavar="CARD", help="Measure all the runs against published figures: l40s, h100, h200 or mi325x."
        ),
    ] = None,
    margin: Annotated[float, typer.Option(metavar="PCT", help="A change within it counts as none.")] = 2.0,
    format_: Annotated[Format | None, typer.Option("--format", help=FORMAT_HELP)] = None,
    output: Output = None,
    json: JsonFormat = False,
    select: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Only the rows with these names, tags or globs.")
    ] = None,
    anonymous: Anonymous = False,
) -> None:
    """Say which rows are faster or slower than in a base run, and how sure that is."""
    from appliance.judge.compare import compare_folders
    from appliance.judge.comparison import exit_code
    from appliance.report.exports.json import comparisons_json
    from appliance.report.pages.comparison import comparison_page

    hiding = AnonymousCommand(context) if anonymous else None
    form = chosen_format(format_, json, output, get_args(Format))
    if not 0 <= margin < 100:
        raise UsageError(f"--margin is a percentage from 0 to below 100, not {margin:g}.")
    words = [word.strip() for option in select or () for word in option.split(",") if word.strip()]
    if select and not words:
        raise UsageError("--select needs a name, a tag or a glob.")
    runs = [base, *(others or ())]
    if reference is None and not others:
        raise UsageError("Name a second run to compare with, or published figures, as in --reference h100.")
    check_target(output, runs)
    if hiding:
        output, runs = fixed(output), hiding.copies(runs, in_full=False, searched=False)
        words = list(map(hiding.anonymizer.label, words))
    if reference is None:
        found = _told_apart(compare_folders(runs[0], runs[1:], margin, words), runs[0], runs[1:])
    else:
        found = _told_apart(_against_published(reference, runs, margin, words), None, runs)
    if form == "json":
        write(output, json_text(comparisons_json(found)))
    else:
        write_pages(output, form, comparison_page(*found))
    raise typer.Exit(exit_code(found))


def _against_published(
    card: str, runs: Sequence[Path], margin_pct: float, select: Sequence[str]
) -> list["Comparison"]:
    from appliance.judge.published import published_key
    from appliance.judge.reference import compare_to_published
    from appliance.results.store import load_result

    return compare_to_published(published_key(card), list(map(load_result, runs)), margin_pct, select)


def _told_apart(
    found: Sequence["Comparison"], base: Path | None, others: Sequence[Path]
) -> list["Comparison"]:
    """Label runs by their paths if they share a name."""
    names = Counter([found[0].base, *(comparison.run for comparison in found)])

    def label(name: str, path: Path | None) -> str:
        return name if names[name] == 1 or path is None else encodable(path)

    return [
        comparison.model_copy(
            update={"base": label(comparison.base, base), "run": label(comparison.run, path)}
        )
        for comparison, path in zip(found, others, strict=True)
    ]
