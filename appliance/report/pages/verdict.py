"""The page of a verdict, on one node or on a fleet."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import yaml

from appliance.judge.model import DECIDING, Check, Claim, Finding, Subject, Verdict
from appliance.judge.overview import overview_of
from appliance.judge.rules.floors import known_rate
from appliance.report.document import (
    Answer,
    Block,
    Depth,
    Detail,
    Document,
    FactList,
    Notice,
    Prose,
    Section,
    Total,
    Totals,
)
from appliance.report.findings import STATUS_TONES, alike_findings, finding_notice, part_names
from appliance.report.pages.run import run_intro, run_sections
from appliance.report.sections import fleet
from appliance.report.sections.attention import attention
from appliance.report.sections.checks import check_sections
from appliance.report.sections.claims import claim_lines, claim_links, claims_section
from appliance.report.sections.network import network_section
from appliance.report.sections.repairs import figures_section, repairs_section, waivers_section
from appliance.report.sections.standing import standing_sections
from appliance.report.text import span
from appliance.report.work_order import tally
from appliance.results.store import load_result, result_path
from appliance.words import counted, some

MAX_NOTICES = 50  # of a fleet's findings, in brief


def verdict_page(
    verdict: Verdict, runs: Sequence[Path] = (), *, verbose: bool = False, with_report: bool = False
) -> Document:
    """A verdict on `runs`. The report of a single run follows it, for one node or `with_report`."""
    first, many, tone = verdict.nodes[0], len(verdict.nodes) > 1, STATUS_TONES[verdict.verdict]
    findings = [one for one in verdict.findings if one.status in DECIDING]
    claims = {claim.subject: claim for claim in verdict.claims}
    links = claim_links(verdict, claims)
    total = Total("Verdict", verdict.verdict, verdict.summary, tone, ["TRIAL"] * verdict.trial, "verdict")
    told = list(_notices(findings, claims, many=many, verbose=verbose))
    if many:
        told = [Detail(Depth.FULL, lambda: fleet.findings_table(findings, links), told)]
    work, passes = tally(findings), verdict.verdict == "PASS"
    figures = figures_section(verdict.figures)
    blocks: list[Block] = [
        Detail(Depth.FULL, lambda: [] if many else [_answer(verdict)]),  # a fleet's title is its answer
        Section("", [Totals([total])], is_answer=True),
        Notice(tone, "Work order:", f"{work}.") if work else Prose(""),
        _facts(verdict),
        *([figures] if passes else []),
        waivers_section(verdict.waivers),
        *([fleet.nodes_section(verdict, findings, links, verbose=verbose)] if many else []),
        Section("Findings", told, "findings"),
        Detail(Depth.EXHAUSTIVE, lambda: [network_section(verdict.link_maps)]),
        repairs_section([one for one in verdict.history if one.is_earlier], name_nodes=many),
        Detail(Depth.FULL, lambda: [] if passes else [figures]),
        *check_sections(verdict, verbose=verbose),
        Detail(Depth.FULL, lambda: [claims_section(verdict, claims, links, runs)]),
        Detail(Depth.FULL, lambda: [fleet.serials_section(verdict)]),
    ]
    if len(runs) == 1 and (with_report or not many):
        blocks.append(Detail(Depth.EXHAUSTIVE, lambda: _report(runs[0])))
    title = opening(verdict) if many else f"{first.name} ({first.hardware})"
    if order := verdict.spec.get("title"):
        title = f"{order}: {title}"
    return Document(title, blocks, tone=tone if many else "", name=f"{verdict.verdict}: {title}")


def _answer(verdict: Verdict) -> Answer:
    tone, faults = STATUS_TONES[verdict.verdict], [one for one in verdict.findings if one.is_fault]
    if verdict.verdict == "FAIL":
        failed = {one.component for one in verdict.findings if one.status == "FAIL"}
        where = "Some tests failed." if "run" in failed else "The order asks for other machines, or for more."
        where = f"The trouble is with {part_names(faults)}." if faults else where
        return Answer(tone, "This machine fails.", where, "Do what the work order says, and test again.")
    if verdict.verdict == "INCONCLUSIVE":
        title = "It is not known whether this machine is sound."
        return Answer(tone, title, "Some evidence is missing or unclear.", "Read below what to repeat.")
    if verdict.trial:
        return Answer(
            "", "bench works on this machine.", "These were not the full tests, so they prove no GPU sound."
        )
    order = ", and it meets the order" * bool(verdict.spec.keys() - {"title", "waivers"})
    is_waived = any(one.state == "applied" for one in verdict.waivers)
    accepted = " but what the order accepts" * (is_waived or any(map(_is_too_slow, verdict.nodes[0].checks)))
    return Answer(tone, "This machine passes.", f"Nothing was found wrong with it{accepted}{order}.")


def _is_too_slow(one: Check) -> bool:
    """Whether a rate is below its floor. That passes if the spec's minimum is lower still."""
    measured, floor = one.measured, one.limit
    return (
        one.name == known_rate.name
        and isinstance(measured, float)
        and isinstance(floor, float)
        and measured < floor
    )


def opening(verdict: Verdict) -> str:
    """Such as "6 of 16 machines fail"."""
    total, counts = len(verdict.nodes), Counter(node.verdict for node in verdict.nodes)
    failing, unsure = counts["FAIL"], counts["INCONCLUSIVE"]
    in_doubt = f"{'is' if unsure == 1 else 'are'} inconclusive"
    if failing:
        text = f"{failing} of {counted(total, 'machine')} {'fails' if failing == 1 else 'fail'}"
        return f"{text}, and {unsure} {in_doubt}" if unsure else text
    if unsure:
        text = f"{unsure} of {counted(total, 'machine')} {in_doubt}"
    else:
        text = "1 machine passes" if total == 1 else f"{total} of {total} machines pass"
    if verdict.verdict == "FAIL":
        return f"The fleet fails as a whole; {text}"
    return text if unsure or verdict.verdict == "PASS" else f"The fleet is inconclusive as a whole; {text}"


def _facts(verdict: Verdict) -> FactList:
    days = sorted({f"{node.started:%Y-%m-%d}" for node in verdict.nodes if node.started})
    power = verdict.nodes[0].power if len(verdict.nodes) == 1 else []
    facts = {
        "Run on": days and f"{span(days[0], days[-1])} (UTC)",
        "Spec": "; ".join(_spec_lines(verdict)) or "none, so only the built-in rules apply",
        "Judged by": fleet.judge_name(verdict),
        "Share of the power limit reached": ", ".join(f"GPU {one.gpu} {one.share_pct:.0f}%" for one in power),
    }
    return FactList.known(facts)


def _spec_lines(verdict: Verdict) -> Iterator[str]:
    """Each section of the spec, as one line of YAML."""
    for key, value in verdict.spec.items():
        if key in ("title", "waivers"):  # the page has these elsewhere
            continue
        if isinstance(value, list) and key in ("hosts", "serials"):
            yield f"{key}: {some([str(name) for name in value])}"
            continue
        line = yaml.safe_dump(
            [value], default_flow_style=True, sort_keys=False, allow_unicode=True, width=1 << 30
        )
        yield f"{key}: {line.strip()[1:-1]}"


def _notices(
    findings: Sequence[Finding], claims: Mapping[Subject, Claim], *, many: bool, verbose: bool
) -> Iterator[Block]:
    """The findings in words. Past the limit, the table of nodes names a node's own."""
    groups = alike_findings(findings)
    limit = MAX_NOTICES if many and not verbose else len(groups)
    shown = [group for place, group in enumerate(groups) if place < limit or group[0].node is None]
    for group in shown:
        notice, claim = finding_notice(group, name_nodes=many), claims.get(group[0].subject)
        brief = claim_lines(claim, one_node=len({one.node for one in group}) == 1) if claim else []
        yield replace(notice, lines=[*notice.lines, *brief])
    if rest := len(groups) - len(shown):
        yield Prose(f"--verbose spells out {rest} more findings.", "dim")


def _report(run: Path) -> Iterator[Block]:
    result = load_result(run)
    yield Section("The run", run_intro(result), "run")
    yield from standing_sections(overview_of(result))
    yield Section("Needs attention", attention(result), "attention")
    yield from run_sections(result, result_path(run).parent)
