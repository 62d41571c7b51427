"""The verdict of `bench qualify`: in the terminal, as HTML and as JUnit XML."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from rich.console import Console

from appliance.judge.model import DECIDING, Check, NodeVerdict, Verdict
from appliance.report import junit
from appliance.report.claims import brief_lines, claims_by_finding
from appliance.report.faults import paragraphs
from appliance.report.fleet import (
    dates,
    deciding_findings,
    each_check,
    judge_name,
    named,
    nodes_sheet,
    opening,
    power_line,
    remarks,
    spec_lines,
    tone,
)
from appliance.report.sheet import STYLES, Cell, Sheet, show_sheet
from appliance.report.text import WIDTH, joined, plain, say
from appliance.results.store import load_result, result_path
from appliance.words import some

OUTCOMES: dict[str, junit.Outcome] = {
    "FAIL": "failure",
    "INCONCLUSIVE": "error",  # a CI shows `skipped` as green
    "NOT_CHECKED": "skipped",
    "NOT_APPLICABLE": "skipped",
}
MAX_LINES = 50  # of a fleet's nodes, and of its findings, in the terminal
MAX_NOTES = 12  # in the terminal, so that a healthy node takes 25 lines at most
MAX_NAMED_NODES = 16  # for one kind of NOTE, in the terminal


def headline(one: Check) -> str:
    return f"{one.node}: {one.message}" if one.node else one.message


def particulars(one: Check) -> list[str]:
    """Which card it is, why, and what to do."""
    gpu = one.gpu
    card = gpu and joined(
        gpu.uuid, gpu.serial and f"serial {gpu.serial}", gpu.pci_address and f"PCI {gpu.pci_address}"
    )
    lines = card and f"Card: {card}.", one.cause and f"Likely cause: {one.cause}.", one.next_step
    return [line for line in lines if line]


def findings(verdict: Verdict) -> list[Check]:
    return [one for one in verdict.checks if one.status in DECIDING]


def checks_sheet(verdict: Verdict, *, deciding: bool = False) -> Sheet:
    """The checks that decided nothing, and any `deciding`. Of a fleet, also what its nodes left unchecked."""
    rest = [
        (one.status, one.name, joined(headline(one), one.cause))
        for one in verdict.checks
        if deciding or one.status not in DECIDING
    ]
    if len(verdict.nodes) > 1:
        rest += [
            (status, one.name, f"on {named(one.nodes, verdict)}")
            for status in ("NOTE", "NOT_CHECKED")
            for one in remarks(verdict, status)
            if one.nodes
        ]
    lines = [
        {"status": Cell(status.replace("_", " "), tone=tone(status)), "check": name, "finding": text}
        for status, name, text in rest
    ]
    return Sheet.of(lines)


def subject(verdict: Verdict) -> str:
    first = verdict.nodes[0]
    return f"{len(verdict.nodes)} nodes" if len(verdict.nodes) > 1 else f"{first.name} ({first.hardware})"


def show_verdict(out: Console, verdict: Verdict, *, verbose: bool = False, verb: str = "Qualifying") -> None:
    """What matters most comes last, where it stays on the screen."""
    out.print(plain(f"{verb} {subject(verdict)}, with {judge_name(verdict)}", "bold"), soft_wrap=True)
    many = len(verdict.nodes) > 1
    if many:
        say(out, f"{opening(verdict)}. Run on {dates(verdict)}.", f"bold {STYLES[tone(verdict.verdict)]}")
        out.print(plain(f"Spec: {'; '.join(spec_lines(verdict))}"), soft_wrap=True)
        show_sheet(out, nodes_sheet(verdict).without_empty("because of"), None if verbose else MAX_LINES)
    elif power := power_line(verdict.nodes[0]):
        out.print(plain(power), soft_wrap=True)
    if verbose:
        show_sheet(out, _every_check(verdict))
    else:
        _show_briefly(out, verdict)
    found = paragraphs(deciding_findings(verdict), name_nodes=many)
    claims = claims_by_finding(verdict)
    shown = found if verbose else found[:MAX_LINES]
    for one in shown:
        say(out)
        out.print(plain(one.title, STYLES[tone(one.status)]), soft_wrap=True)
        claim, one_node = claims.get(id(one.findings[0])), len({each.node for each in one.findings}) == 1
        for line in [*one.lines, *(brief_lines(claim, one_node=one_node) if claim else ())]:
            out.print(plain(f"  {line}"), soft_wrap=True)
    if len(found) > len(shown):
        say(out, f"\n--verbose shows {len(found) - len(shown)} more findings.", "dim")
    say(out, f"\nVerdict: {verdict.verdict}. {verdict.summary}", f"bold {STYLES[tone(verdict.verdict)]}")


def _every_check(verdict: Verdict) -> Sheet:
    lines = [
        {
            "status": Cell(one.status.replace("_", " "), tone=tone(one.status)),
            "node": node,
            "check": one.name,
            "finding": joined(one.message, one.cause),
        }
        for node, one in each_check(verdict)
    ]
    return Sheet.of(lines).without_empty("node")


def _show_briefly(out: Console, verdict: Verdict) -> None:
    """The names of the checks that passed or were not made, and a line for each kind of NOTE."""
    checks = each_check(verdict)
    troubled = {one.name for _, one in checks if one.status in DECIDING}
    say(out)
    for title, status in (("Passed", "PASS"), ("Not checked", "NOT_CHECKED")):
        names = dict.fromkeys(
            one.name for _, one in checks if one.status == status and one.name not in troubled
        )
        if names:
            text = f"{title}: {', '.join(names)}"
            say(out, textwrap.fill(text, WIDTH, subsequent_indent="  ", break_on_hyphens=False), "dim")
    notes = _fleet_notes(verdict) if len(verdict.nodes) > 1 else _node_notes(verdict)
    for note in notes[:MAX_NOTES]:
        out.print(plain(f"NOTE {note}"), soft_wrap=True)
    more = f"{len(notes) - MAX_NOTES} more kinds of NOTE, and " if len(notes) > MAX_NOTES else ""
    say(out, f"--verbose shows {more}every check.", "dim")


def _fleet_notes(verdict: Verdict) -> list[str]:
    notes = []
    for one in remarks(verdict, "NOTE"):
        (message, nodes), *others = one.messages.items()
        text = f"{nodes[0]}: {message}" if nodes and nodes != one.nodes else message
        text += f" (and {len(others)} more)" if others else ""
        where = named(one.nodes, verdict, MAX_NAMED_NODES)
        notes.append(f"{one.name} on {where}: {text}. {one.next_step or ''}".strip())
    return notes


def _node_notes(verdict: Verdict) -> list[str]:
    """A NOTE on a component that fails is told with its finding."""
    told = {id(one) for finding in deciding_findings(verdict) for one in finding.checks}
    kinds = defaultdict(list)
    for one in verdict.checks:
        if one.status == "NOTE" and id(one) not in told:
            kinds[one.name].append(one)
    notes = []
    for first, *others in sorted(kinds.values(), key=lambda each: not each[0].action):
        text = f"{first.name}: {first.message}"
        if others:
            ports = list(dict.fromkeys(one.port for one in others if one.port))
            text += f" (also {some(ports)})" if ports else f" (and {len(others)} more)"
        notes.append(f"{text}. {first.next_step}" if first.action and first.next_step else f"{text}.")
    return notes


def verdict_html(verdict: Verdict, runs: Sequence[Path], *, as_report: bool = False) -> str:
    """A fleet's page, or one node's report with the verdict at its head. `as_report` asks for the latter."""
    from appliance.report.html import run_values
    from appliance.report.page import render
    from appliance.report.verdict_page import claim_values, fleet_values

    values: dict[str, Any] = {
        "verdict": verdict,
        "tone": tone,
        "judge": judge_name(verdict),
        **claim_values(verdict, runs),
    }
    many = len(verdict.nodes) > 1
    if many or len(runs) > 1:
        values |= fleet_values(verdict, values["links"])
    if len(runs) > 1 or (many and not as_report):
        return render("fleet.html.j2", title=f"{verdict.verdict}: {opening(verdict)}", **values)
    values |= {
        "paragraphs": paragraphs(verdict.findings, name_nodes=False),
        "checks": checks_sheet(verdict, deciding=True),
        "spec_lines": spec_lines(verdict),
        "power": power_line(verdict.nodes[0]),
    }
    own = run_values(load_result(runs[0]), result_path(runs[0]).parent, None)
    # The verdict has judged that, by the spec's margin.
    own["findings"] = [one for one in own["findings"] if not one.about_speed]
    return render("qualified.html.j2", **own, **values, history=None, earlier=[], left_out=0)


def verdict_junit(verdict: Verdict) -> str:
    of_all = [one for one in verdict.checks if one.node is None] if len(verdict.nodes) > 1 else []
    overall = junit.Check(
        "verdict", OUTCOMES.get(verdict.verdict), f"{verdict.verdict}. {verdict.summary}", [verdict.summary]
    )
    head = junit.suite(
        "qualify",
        [overall, *_cases(of_all)],
        {"verdict": verdict.verdict, "trial": verdict.trial, "judged_by": judge_name(verdict)},
    )
    return junit.document([head, *map(_node_suite, verdict.nodes)])


def _node_suite(node: NodeVerdict) -> Element:
    return junit.suite(
        node.name, _cases(node.checks), {"verdict": node.verdict, "hardware": node.hardware, "run": node.run}
    )


def _cases(checks: Sequence[Check]) -> Iterator[junit.Check]:
    """A CI keeps one case of each name."""
    seen = Counter[str]()
    for one in checks:
        name = joined(one.name, one.row, one.gpu and f"device {one.gpu.index}")
        seen[name] += 1
        name += f" ({seen[name]})" * (seen[name] > 1)
        yield junit.Check(name, OUTCOMES.get(one.status), one.message, [one.message, *particulars(one)])
