"""Runs as JUnit XML: a suite for each run and a case for each row."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from appliance.judge.faults import faults
from appliance.report import summary
from appliance.report.faults import component, one_line
from appliance.report.sheet import visible
from appliance.report.text import joined, number
from appliance.results.model import Result, Row

Outcome = Literal["failure", "error", "skipped"]
COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}
OUTCOMES: dict[str, Outcome] = {"failed": "failure", "skipped": "skipped"}


@dataclass(frozen=True)
class Check:
    """One test case. It passed if it has no outcome."""

    name: str
    outcome: Outcome | None = None
    message: str = ""
    output: Sequence[str] = ()
    seconds: float | None = None


def document(suites: Iterable[Element]) -> str:
    root = Element("testsuites", name="bench")
    root.extend(suites)
    _count(root)
    indent(root)
    body = tostring(root, encoding="us-ascii").decode()
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'


def suite(name: str, checks: Iterable[Check], properties: Mapping[str, object]) -> Element:
    made = Element("testsuite", name=visible(name))
    listed = SubElement(made, "properties")
    for key, value in properties.items():
        if value is not None:
            SubElement(listed, "property", name=key, value=visible(value))
    for check in checks:
        case = SubElement(made, "testcase", classname=visible(name), name=visible(check.name))
        if check.seconds is not None:
            case.set("time", f"{check.seconds:.3f}")
        if check.outcome:
            SubElement(case, check.outcome, message=visible(check.message)).text = visible(check.message)
        if check.output:
            SubElement(case, "system-out").text = "\n".join(map(visible, check.output))
    _count(made)
    return made


def run_suites(result: Result, price: float | None = None) -> Iterator[Element]:
    checks = [
        Check(f"health of {joined(fault.node, component(fault))}", "failure", one_line(fault))
        for fault in faults(result)
    ]
    checks += map(_check, result.rows)
    checks += [Check(name, "skipped", "the run ended before it") for name in summary.unfinished(result)]
    properties = {
        "hardware": summary.hardware(result),
        "size": result.settings.size,
        "tool": result.source.tool if result.source else None,
        "score": result.score,
        "coverage": summary.coverage_text(result),
        "score_partial": result.coverage.partial,
        "failure_rate": result.failure_rate,
        "price_per_point": summary.price_per_point(result, price),
    }
    yield suite(result.name, checks + _ending(result.status), properties)
    for node in summary.other_nodes(result):
        checks = [*map(_check, node.rows), *_ending(node.status)]
        yield suite(f"{result.name}.node{node.rank}", checks, {"host": node.machine.hostname})


def runs_junit(results: Sequence[Result], price: float | None = None, unread: Sequence[str] = ()) -> str:
    """`unread` says what was left out, and each of its lines is an error."""
    suites = [made for result in results for made in run_suites(result, price)]
    if unread:
        suites.append(suite("left out", [Check(line, "error", line) for line in unread], {}))
    return document(suites)


def _check(row: Row) -> Check:
    outcome, message = OUTCOMES.get(row.status), row.reason or row.status
    if row.wrong_result and row.status != "failed":
        outcome, message = "failure", "a device computed a wrong result in an earlier attempt"
    figures = [] if row.perf is None else [f"{number(row.perf)} {row.unit}".strip()]
    for name, series in row.series.items():
        figures += [
            f"{name} {key}: {number(getattr(series, key))} {series.unit}" for key in summary.STATISTICS
        ]
    return Check(row.name, outcome, message, figures + row.warnings, row.wall_s)


def _ending(status: str) -> list[Check]:
    """A run that did not finish must not show green."""
    return [] if status == "complete" else [Check("the run finished", "error", f"its status is {status}")]


def _count(element: Element) -> None:
    element.set("tests", str(len(element.findall(".//testcase"))))
    for attribute, tag in COUNTED.items():
        element.set(attribute, str(len(element.findall(f".//testcase/{tag}"))))
