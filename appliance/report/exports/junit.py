"""Runs and verdicts as JUnit XML."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from appliance.judge.faults import faults
from appliance.judge.model import Check, Finding, ListedWaiver, Verdict
from appliance.judge.watch.model import FleetWatch
from appliance.report import summary
from appliance.report.document import Notice
from appliance.report.findings import (
    card_lines,
    cause_lines,
    component,
    fault_line,
    finding_notices,
    waiver_subject,
    waiver_terms,
)
from appliance.report.sections.fleet import judge_name
from appliance.report.text import joined, number, visible
from appliance.report.watch_notices import node_notices
from appliance.results.model import Result, Row
from appliance.results.nodes import node_runs

COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}
OUTCOMES = {  # by the status of a row, or of a check
    "failed": "failure",
    "skipped": "skipped",
    "FAIL": "failure",
    "INCONCLUSIVE": "error",  # a CI shows `skipped` as green
    "NOT_CHECKED": "skipped",
    "NOT_APPLICABLE": "skipped",
}


def _case(
    name: str, outcome: str | None, message: str, output: Sequence[str] = (), seconds: float | None = None
) -> Element:
    """One test case. It passed if it has no outcome."""
    case = Element("testcase", classname="", name=visible(name))
    if seconds is not None:
        case.set("time", f"{seconds:.3f}")
    if outcome:
        SubElement(case, outcome, message=visible(message)).text = visible(message)
    if output:
        SubElement(case, "system-out").text = "\n".join(map(visible, output))
    return case


def _document(suites: Iterable[Element]) -> str:
    root = Element("testsuites", name="bench")
    root.extend(suites)
    _count(root)
    indent(root)
    body = tostring(root, encoding="us-ascii").decode()
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'


def _suite(name: str, cases: Iterable[Element], properties: Mapping[str, object]) -> Element:
    made = Element("testsuite", name=visible(name))
    listed = SubElement(made, "properties")
    for key, value in properties.items():
        if value is not None:
            SubElement(listed, "property", name=key, value=visible(value))
    for case in cases:
        case.set("classname", visible(name))
        made.append(case)
    _count(made)
    return made


def _run_suites(result: Result, price: float | None) -> Iterator[Element]:
    checks = [
        _case(f"health of {joined(fault.node, component(fault))}", "failure", fault_line(fault))
        for fault in faults(result)
    ]
    checks += map(_row_case, result.rows)
    checks += [_case(name, "skipped", "the run ended before it") for name in summary.unreached_rows(result)]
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
    yield _suite(result.name, checks + _ending(result.status), properties)
    for node in node_runs(result)[1:]:
        checks = [*map(_row_case, node.stored_rows), *_ending(node.status)]
        yield _suite(f"{result.name}.node{node.rank}", checks, {"host": node.machine.hostname})


def runs_junit(results: Sequence[Result], price: float | None = None, unread: Sequence[str] = ()) -> str:
    """A suite for each run and node, with a case for each fault and row. Each `unread` line is an error."""
    suites = [made for result in results for made in _run_suites(result, price)]
    if unread:
        suites.append(_suite("left out", [_case(line, "error", line) for line in unread], {}))
    return _document(suites)


def _row_case(row: Row) -> Element:
    outcome, message = OUTCOMES.get(row.status), row.reason or row.status
    if row.wrong_result and row.status != "failed":
        outcome, message = "failure", "a device computed a wrong result in an earlier attempt"
    figures = [] if row.perf is None else [f"{number(row.perf)} {row.unit}".strip()]
    for name, series in row.series.items():
        figures += [
            f"{name} {key}: {number(getattr(series, key))} {series.unit}" for key in summary.SERIES_STATISTICS
        ]
    return _case(row.name, outcome, message, figures + row.warnings, row.wall_s)


def _ending(status: str) -> list[Element]:
    """An error if the run did not finish, so that it does not show green."""
    return [] if status == "complete" else [_case("the run finished", "error", f"its status is {status}")]


def _count(element: Element) -> None:
    element.set("tests", str(len(element.findall(".//testcase"))))
    for attribute, tag in COUNTED.items():
        element.set(attribute, str(len(element.findall(f".//testcase/{tag}"))))


def verdict_junit(verdict: Verdict) -> str:
    """A suite for the verdict and one for each node, with a case for each check."""
    of_all = [one for one in verdict.checks if one.node is None] if len(verdict.nodes) > 1 else []
    message = f"{verdict.verdict}. {verdict.summary}"
    overall = _case("verdict", OUTCOMES.get(verdict.verdict), message, [verdict.summary])
    properties = {"verdict": verdict.verdict, "trial": verdict.trial, "judged_by": judge_name(verdict)}
    suites = [
        _suite("qualify", [overall, *_check_cases(of_all), *_waiver_cases(verdict.waivers)], properties)
    ]
    whole = {one.node: one for one in verdict.findings if one.gpus}
    for node in verdict.nodes:
        properties = {"verdict": node.verdict, "hardware": node.hardware, "run": node.run}
        checks = _as_one(whole[node.name], node.checks) if node.name in whole else node.checks
        suites.append(_suite(node.name, _check_cases(checks), properties))
    return _document(suites)


def _as_one(fault: Finding, checks: Sequence[Check]) -> list[Check]:
    """A node's checks, with one in place of all those of a fault that its GPUs have alike."""
    own = {one for one in fault.checks if one.gpu}
    changes = {"gpu": None, "row": None, "message": fault_line(fault), "cause": None, "next_step": None}
    return [fault.checks[0].model_copy(update=changes), *(one for one in checks if one not in own)]


def _waiver_cases(waivers: Sequence[ListedWaiver]) -> Iterator[Element]:
    for place, one in enumerate(waivers, 1):
        name = f"waiver {place}: {joined(*one.check, waiver_subject(one))}"
        yield _case(name, "skipped", f"{joined(one.state, waiver_terms(one))}: {one.reason}")


def watch_junit(state: FleetWatch) -> str:
    """A suite for the fleet and one for each node, with a case for each thing that needs attention."""

    def cases(notices: Iterable[Notice]) -> Iterator[Element]:
        for one in notices:
            yield _case(one.title, "failure" if one.tone == "bad" else "error", one.title, one.lines)

    of_all = [_case("watch", OUTCOMES.get(state.outcome), state.outcome), *_waiver_cases(state.waivers)]
    of_all += cases(finding_notices(state.findings, name_nodes=True))
    of_all += [_case(one.reason, "error", one.reason) for one in state.lost_runs]
    suites = [_suite("watch", of_all, {"verdict": state.outcome})]
    for node in state.nodes:
        own = list(cases(node_notices(node))) or [_case("steady", None, "")]
        suites.append(_suite(node.host, own, {"verdict": node.verdict, "run": node.run}))
    return _document(suites)


def _check_cases(checks: Sequence[Check]) -> Iterator[Element]:
    """A case for each check. Each has a name of its own, since a CI keeps one case of each name."""
    seen = Counter[str]()
    for one in checks:
        name = joined(one.name, one.row, one.gpu and f"device {one.gpu.index}")
        seen[name] += 1
        name += f" ({seen[name]})" * (seen[name] > 1)
        output = [one.message, *card_lines(one.gpu), *cause_lines(one), *filter(None, [one.next_step])]
        yield _case(name, "skipped" if one.waiver else OUTCOMES.get(one.status), one.message, output)
