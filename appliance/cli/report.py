"""`bench report`."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import typer

from appliance.cli.common import json_text
from appliance.cli.output import FORMAT_HELP, JsonFormat, Output, check_target, chosen_format, show, write
from appliance.cli.prices import read_prices
from appliance.errors import UsageError

if TYPE_CHECKING:
    from rich.console import Console

    from appliance.results.model import Result

Format = Literal["table", "html", "json", "csv", "markdown", "junit", "prometheus", "multi-gpu"]

EXAMPLES = """\b
Exit 4: an archive or a damaged run was left out.
Examples:
  bench report results/nightly                           the table
  bench report results --output history.html             each row's trend over the runs
  bench report results/nightly --format markdown         for a pull request or a job summary
  bench report results/offer --price 84000               the price per point of the Score
"""


def report(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="Runs, their result.json, or folders of runs.")
    ],
    format_: Annotated[Format | None, typer.Option("--format", help=FORMAT_HELP)] = None,
    output: Output = None,
    price: Annotated[
        str | None, typer.Option(metavar="P", help="The machine's price or rent, in any currency.")
    ] = None,
    json: JsonFormat = False,
) -> None:
    """Show saved runs, or export them."""
    from appliance.judge.model import EXIT_CODES
    from appliance.report.printable import printable
    from appliance.results.search import find_runs, read_or_unread
    from appliance.results.store import load_result, result_path

    form = chosen_format(format_, json, output, get_args(Format))
    amount = None if price is None else read_prices([price], takes_several=False)[0]
    found = find_runs(runs)
    if amount and (len(found.runs) > 1 or form in ("multi-gpu", "prometheus")):
        raise UsageError(
            "--price needs exactly one run. The formats multi-gpu and prometheus do not take it."
        )
    check_target(output, found.runs)
    results, unread = found.keep_readable(map(partial(read_or_unread, load_result), found.runs), runs)
    loaded = [(result_path(run).parent, result) for run, result in results]
    left_out = [f"Left out: {one.reason}" for one in unread]
    if form == "table":
        show(output, lambda out: _tables(out, loaded, amount, left_out))
    else:
        write(output, _export(form, loaded, amount, left_out))
    for line in left_out if output or form != "table" else ():
        print(printable(line), file=sys.stderr)
    raise typer.Exit(EXIT_CODES["INCONCLUSIVE"] if unread else 0)


def _tables(
    out: "Console", runs: Sequence[tuple[Path, "Result"]], price: float | None, left_out: Sequence[str]
) -> None:
    from appliance.report.summary import price_text
    from appliance.report.terminal import show_result
    from appliance.report.text import plain, say

    for place, (folder, result) in enumerate(runs):
        if place:
            say(out)
        show_result(out, result)
        if price:
            say(out, f"\nPrice per point: {price_text(result, price)}", "bold")
        say(out, f"\nResults: {folder}")
    if len(runs) > 1:
        from appliance.report.history import slower_than_before
        from appliance.report.watch import show_paragraphs

        show_paragraphs(out, slower_than_before(runs))
    for line in left_out:
        out.print(plain(line, "yellow"), soft_wrap=True)


def _export(
    form: str, runs: Sequence[tuple[Path, "Result"]], price: float | None, left_out: Sequence[str]
) -> str:
    from appliance.report import junit, markdown, spreadsheet

    results = [result for _, result in runs]
    if form == "html":
        from appliance.report.html import runs_html

        return runs_html(runs, price, left_out)
    if form == "prometheus":
        from appliance.report.prometheus import runs_prometheus

        return runs_prometheus(results, len(left_out))
    if form in ("json", "multi-gpu"):
        documents = [_document(form, result, price) for result in results]
        return json_text(documents if len(runs) > 1 else documents[0])
    if form == "csv":
        return spreadsheet.runs_csv(results, price)
    return (markdown.runs_markdown if form == "markdown" else junit.runs_junit)(results, price, left_out)


def _document(form: str, result: "Result", price: float | None) -> dict[str, Any]:
    from appliance.report.faults import with_faults
    from appliance.report.summary import price_per_point

    if form == "multi-gpu":
        from appliance.report.multi_gpu import multi_gpu_document

        return with_faults(result, multi_gpu_document(result))
    priced = {"price": price, "price_per_point": price_per_point(result, price)} if price else {}
    return with_faults(result, result.model_dump(mode="json") | priced)
