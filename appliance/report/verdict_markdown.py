"""A verdict as Markdown, for a ticket or a job summary. It says what the page says, without the charts."""

from collections.abc import Iterable, Iterator

from appliance.judge.model import Verdict
from appliance.report import fleet
from appliance.report.claims import WordedClaim, claims_by_finding, worded
from appliance.report.markdown import bullets, escape, table
from appliance.report.sheet import visible
from appliance.report.verdict_page import MAX_CLAIMS, MAX_FINDINGS

MAX_MESSAGES = 20  # of one kind of NOTE


def verdict_markdown(verdict: Verdict) -> str:
    return "\n\n".join(filter(None, _blocks(verdict))) + "\n"


def _blocks(verdict: Verdict) -> Iterator[str]:
    yield f"## {fleet.opening(verdict)}"
    yield f"**{verdict.verdict}.** {escape(verdict.summary)}"
    yield f"Run on {fleet.dates(verdict)}. Judged by {escape(fleet.judge_name(verdict))}. The spec:"
    yield _verbatim(fleet.spec_lines(verdict))
    yield from ("### Nodes", table(fleet.nodes_sheet(verdict).without_empty("because of")))
    if findings := fleet.deciding_findings(verdict):
        yield from (
            "### Findings",
            table(fleet.findings_sheet(fleet.spread_over_nodes(findings, MAX_FINDINGS))),
        )
        yield _left_out(len(findings) - MAX_FINDINGS)
    for title, status in (("Notes", "NOTE"), ("Not checked", "NOT_CHECKED")):
        yield from bullets(title, [_remark(one, verdict) for one in fleet.remarks(verdict, status)])
    claims = claims_by_finding(verdict)
    yield "### Claims" if claims else ""
    for finding in fleet.spread_over_nodes([one for one in findings if id(one) in claims], MAX_CLAIMS):
        yield from _claim(worded(finding, claims[id(finding)]))
    yield _left_out(len(claims) - MAX_CLAIMS)
    yield from ("### Serial numbers", table(fleet.serials_sheet(verdict)))


def _left_out(count: int) -> str:
    return f"`--format json` has {count} more." if count > 0 else ""


def _verbatim(lines: Iterable[str]) -> str:
    """A fence is longer than any run of backticks within it."""
    text, fence = "\n".join(map(visible, lines)), "```"
    while fence in text:
        fence += "`"
    return f"{fence}\n{text}\n{fence}" if text else ""


def _remark(remark: fleet.Remark, verdict: Verdict) -> str:
    words = f"on {fleet.named(remark.nodes, verdict)}. {remark.next_step or ''}"
    lines = [f"**{remark.name}** {escape(words)}"]
    for message, nodes in list(remark.messages.items())[:MAX_MESSAGES]:
        where = f"{fleet.named(nodes, verdict)}: " if nodes and nodes != remark.nodes else ""
        lines.append(escape(where + message))
    return "\n  - ".join(filter(None, [*lines, _left_out(len(remark.messages) - MAX_MESSAGES)]))


def _claim(claim: WordedClaim) -> Iterator[str]:
    yield f"#### {escape(claim.title)}"
    facts = (f"{name}: {value}" for name, value in claim.facts)
    yield "\n".join(f"- {escape(line)}" for line in (*claim.lines, *facts))
    yield from (table(sheet) for sheet in (claim.xids, claim.counters) if sheet.rows)
    yield escape(" ".join(claim.notes))
    yield _verbatim(claim.kernel_lines)
    yield from (escape(claim.how_to_repeat), _verbatim([claim.command]))
