"""`bench qualify`."""

import os
import sys
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, get_args

import typer

from appliance.cli import run as flags
from appliance.cli.anonymous import Anonymous, AnonymousCommand, fixed
from appliance.cli.common import CHOOSING, Config, Exclude, Verbose, seconds
from appliance.cli.output import REPORT_FILE, JsonFormat, check_target, chosen_format, write, write_pages
from appliance.errors import UsageError
from appliance.words import encodable

if TYPE_CHECKING:
    from appliance.judge.model import Verdict
    from appliance.judge.spec.model import Spec

Format = Literal["table", "html", "markdown", "json", "csv", "junit", "prometheus"]
VERDICT_FILE = "verdict.json"
FOR_A_NEW_RUN = (
    *("burn", "select", "exclude", "config", "gpus", "workers", "nodes", "node_rank", "rendezvous"),
    *("size", "duration", "timeout", "run_name", "resume", "storage"),
)

EXAMPLES = """\b
Exit 0: PASS. Exit 1: FAIL. Exit 4: INCONCLUSIVE.
Examples:
  bench qualify --spec order.yaml                    run the qualify suite, and judge it
  bench qualify --burn 3600                          with a soak of an hour
  bench qualify results/node1 --spec order.yaml      judge a folder again, anywhere
  bench qualify results --output fleet.html          a fleet, with its outliers
  bench qualify results --output work.csv            a line for each part that needs work
  bench qualify results/good --write-spec order.yaml
"""


def qualify(
    context: typer.Context,
    runs: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[RUN]...", help="Runs, or folders of runs. With none, the qualify suite runs first."
        ),
    ] = None,
    spec: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="What was ordered: a file, or a name such as hgx-h100."),
    ] = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="RUN", help="A known-good run to keep up with.")
    ] = None,
    write_spec: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write a starting spec from this run, if it is a good one."),
    ] = None,
    format_: Annotated[Format | None, typer.Option("--format", help="Default: table.")] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="The verdict's file if RUN is given. Otherwise, the results' folder."
        ),
    ] = None,
    json: JsonFormat = False,
    burn: Annotated[
        float | None,
        typer.Option(
            metavar="S",
            help="Seconds that all the burns share. Default: 120.",
            rich_help_panel="How",
            parser=seconds,
        ),
    ] = None,
    exclude: Exclude = None,
    config: Config = None,
    device: flags.Device = "auto",
    gpus: flags.Gpus = None,
    workers: flags.Workers = None,
    nodes: flags.Nodes = None,
    node_rank: flags.NodeRank = None,
    rendezvous: flags.Rendezvous = None,
    size: flags.Size = None,
    duration: flags.Duration = None,
    timeout: flags.Timeout = None,
    run_name: flags.RunName = None,
    resume: flags.Resume = False,
    select: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B", help="Names, tags or globs to run in place of the suite.", rich_help_panel=CHOOSING
        ),
    ] = None,
    verbose: Verbose = False,
    storage: flags.Storage = None,
    topology: flags.Topology = None,
    anonymous: Anonymous = False,
) -> None:
    """Give one verdict on a machine or a fleet: is it as ordered, healthy, and as fast as it should be?"""
    from appliance.anonymous.judging import JudgingInputs
    from appliance.judge.model import EXIT_CODES
    from appliance.judge.spec.model import Spec, load_spec
    from appliance.judge.standard import SUITE, burn_s, rows_for
    from appliance.judge.verdict import qualify as judge
    from appliance.judge.verdict.waivers import check_waivers
    from appliance.results.search import find_runs
    from appliance.results.topology_file import read_topology

    hiding = AnonymousCommand(context) if anonymous else None
    target = output if runs else None
    form = chosen_format(format_, json, target, get_args(Format))
    values = {name: context.params[name] for name in FOR_A_NEW_RUN}
    given = [name for name, value in values.items() if value not in (None, (), []) and value is not False]
    if runs and given:
        raise UsageError(
            f"--{given[0].replace('_', '-')} is for a new run. To judge an existing run, leave it out."
        )
    found = find_runs(runs or [])
    saved = found.runs
    if write_spec and (len(saved) > 1 or os.path.lexists(write_spec)):
        raise UsageError("--write-spec takes one run, and the name of a file that does not exist yet.")
    if write_spec and output and os.path.realpath(write_spec) == os.path.realpath(output):
        raise UsageError(f"--write-spec and --output both name {output}. Give each its own name.")
    if output and not runs and os.path.isfile(output):  # noqa: PTH113 (Path.is_file can raise)
        raise UsageError(f"For a new run, --output is the folder for results, and {output} is a file.")
    check_target(target, [*found.paths, *filter(None, [baseline])], [spec, topology])
    order = load_spec(spec) if spec else Spec()
    check_waivers(order)
    good = None if hiding else judge.load_baseline(baseline, order)
    if hiding:
        target, write_spec = fixed(target), fixed(write_spec)
    if hiding and baseline and not runs:  # a bad one is refused before the run
        judge.load_baseline(hiding.copies_of([baseline])[0], hiding.record(order))

    if runs:
        layout = read_topology(topology) if topology else None
        if hiding:
            verdict, shown = hiding.qualified(JudgingInputs(runs, order, baseline, layout))
            saved, order = find_runs(shown.runs).runs, shown.spec
        else:
            verdict = judge.qualify(runs, order, good, layout=layout)
        unread = {one.run for one in verdict.unread}
        runs = [run for run in saved if encodable(run) not in unread]
        _show(verdict, runs, form, target, verbose=verbose)
    else:
        from appliance.judge.rules.floors import check_before_running
        from appliance.runner.image import default_output
        from appliance.runner.model_rows import catalog_with_models
        from appliance.runner.options import Options
        from appliance.runner.scheduler import find_nodes

        entries = catalog_with_models(config, order.named_rows()).entries
        order.check_rows(entries)
        order.check_units({(name,): entry.unit or "" for name, entry in entries.items()})
        place = find_nodes(nodes, node_rank, rendezvous, os.environ)
        options = Options(
            suite=SUITE,
            rows=[*(select or []), *rows_for(order, between_nodes=place is not None)],
            only_rows=bool(select or order.rows),
            approve=partial(check_before_running, order),
            exclude=exclude or [],
            config=config,
            device=device,
            gpus=gpus,
            workers=workers,
            size=size,
            duration_s=duration,
            timeout_s=timeout,
            burn_s=burn if burn is not None or duration else burn_s(order.min_burn_s),
            nodes=place,
            storage=storage,
            topology=topology,
            output=output or default_output(),
            run_name=run_name,
            resume=resume,
            command=flags.command_line(),
        )
        ran = flags.perform(
            options, sys.stdout if form == "table" else sys.stderr, hiding, verdict_follows=True
        )
        runs, folder = [ran.folder], ran.folder.absolute() if hiding else ran.folder
        if hiding:
            verdict, shown = hiding.qualified(
                JudgingInputs(runs, order, baseline), new_run=True, knows_rows=True
            )
            runs, order = list(shown.runs), shown.spec
        else:
            verdict = judge.qualify(runs, order, good, known_rows=order.named_rows(), new_run=True)
        _keep(verdict, folder, runs[0])
        if form == "table":
            print()
        _show(verdict, runs, form, None, verbose=verbose)
        if ran.result.status == "interrupted":
            raise typer.Exit(ran.exit_code)
    if write_spec and verdict.verdict == "FAIL":
        print("No spec is written from a run that fails.", file=sys.stderr)
    elif write_spec:
        _write_spec(write_spec, runs[0], order, "the file of --write-spec" if hiding else str(write_spec))
    raise typer.Exit(EXIT_CODES[verdict.verdict])


def _write_spec(file: Path, run: Path, given: "Spec", name: str) -> None:
    from appliance.judge.recomputed import read_nodes
    from appliance.judge.spec.starting import starting_spec
    from appliance.report.text import visible

    first, *others = read_nodes(run)
    text = starting_spec(first, given, others)
    if os.path.lexists(file):  # a run takes minutes, and its other nodes may share the folder
        print(visible(f"No spec is written, as {name} has appeared since the start."), file=sys.stderr)
        return
    write(file, text)
    print(visible(f"The spec is written to {name}. Read the comments at its top."), file=sys.stderr)


def _show(
    verdict: "Verdict", runs: list[Path], form: str, target: Path | None, *, verbose: bool = False
) -> None:
    from appliance.report.pages.verdict import verdict_page

    if form == "json":
        write(target, verdict.model_dump_json(indent=2) + "\n")
    elif form == "prometheus":
        from appliance.report.exports.prometheus import verdict_prometheus

        write(target, verdict_prometheus(verdict, "qualify", datetime.now(UTC)))
    elif form == "csv":
        from appliance.report.exports.parts import verdict_csv

        write(target, verdict_csv(verdict))
    elif form == "junit":
        from appliance.report.exports.junit import verdict_junit

        write(target, verdict_junit(verdict))
    else:
        write_pages(target, form, verdict_page(verdict, runs, verbose=verbose))


def _keep(verdict: "Verdict", folder: Path, run: Path) -> None:
    """Save the verdict on `run` in `folder`, as JSON and HTML. Judging it again ignores both files."""
    from appliance.report.pages.verdict import verdict_page

    _show(verdict, [run], "json", folder / VERDICT_FILE)
    write_pages(folder / REPORT_FILE, "html", verdict_page(verdict, [run], with_report=True))
