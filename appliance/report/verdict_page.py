"""What the HTML of a verdict shows. The limits keep a page of a thousand failing nodes fit to mail."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from appliance.errors import UsageError
from appliance.judge.model import Claim, Verdict
from appliance.report import fleet
from appliance.report.claims import WordedClaim, claims_by_finding, worded
from appliance.report.plot import Chart
from appliance.report.timeline import timeline
from appliance.results.model import Row
from appliance.results.store import load_traces, result_path
from appliance.words import encodable

MAX_FINDINGS = 1000
MAX_CLAIMS = 500
MAX_CHARTED = 150  # claims
MAX_OPEN = 20  # with more claims than this, all are folded at first
MAX_MESSAGES = 500  # of one kind of NOTE
FEW_NODES = 40  # in a larger fleet, the nodes that pass are folded away
CHART_POINTS = 40


@dataclass(frozen=True)
class ShownClaim:
    anchor: str
    words: WordedClaim
    charts: list[Chart]
    chart_note: str | None


def claim_values(verdict: Verdict, runs: Sequence[Path]) -> dict[str, Any]:
    """What `claims.html.j2` shows, and `links`: each claim's id, by the `id` of its finding."""
    claims, folders = claims_by_finding(verdict), {encodable(run): result_path(run).parent for run in runs}
    findings = fleet.spread_over_nodes([one for one in verdict.findings if id(one) in claims], MAX_CLAIMS)
    with_rows = [one for one in findings if claims[id(one)].row]
    charted = set(map(id, fleet.spread_over_nodes(with_rows, MAX_CHARTED)))
    shown, links = [], {}
    for number, finding in enumerate(findings, 1):
        claim, links[id(finding)] = claims[id(finding)], f"claim-{number}"
        charts: list[Chart] = []
        note = "The chart is in this run's own report." if claim.row else None
        if id(finding) in charted and claim.run in folders:
            charts, note = _charts(claim, folders[claim.run])
        shown.append(ShownClaim(links[id(finding)], worded(finding, claim), charts, note))
    return {
        "claims": shown,
        "claims_left_out": len(claims) - len(shown),
        "claims_open": len(shown) <= MAX_OPEN,
        "links": links,
    }


def _charts(claim: Claim, folder: Path) -> tuple[list[Chart], str | None]:
    """The failing row over time, with the GPU at fault set against the node's others."""
    if not (claim.row and claim.row.samples_file):
        return [], None
    try:
        traces = load_traces(folder, claim.row.samples_file).workers
    except UsageError as error:
        return [], f"No chart: {error}"
    focus = claim.gpu.index if claim.gpu else None
    own = [trace for trace in traces if claim.row.plan != "nodes" or trace.node == claim.rank]
    launch = next((trace.launch for trace in own if trace.failure), 0)
    row = Row(
        name=claim.row.name, unit=claim.row.unit, plan=claim.row.plan, status="ok", weight=0, size="full"
    )
    kind = claim.gpu.kind if claim.gpu else "GPU"
    limit = claim.row.limit if row.plan == "each" else None  # a job's chart has each rank's share
    charts = timeline(
        row, [t for t in own if t.launch == launch], f"{kind} {{}}".format, CHART_POINTS, focus, limit
    )
    titled = [replace(chart, title=f"{row.name}: {chart.title}") for chart in charts]
    return titled, None if charts else f"{row.name} has no samples to chart."


def fleet_values(verdict: Verdict, links: dict[int, str]) -> dict[str, Any]:
    """What `nodes.html.j2` shows."""
    findings = fleet.deciding_findings(verdict)
    shown = fleet.spread_over_nodes(findings, MAX_FINDINGS)
    first_claims = {one.node or "": links[id(one)] for one in reversed(findings) if id(one) in links}
    nodes, passing = fleet.nodes_sheet(verdict, first_claims), sum(n.verdict == "PASS" for n in verdict.nodes)
    cut = len(nodes.rows) - passing if len(nodes.rows) > FEW_NODES else len(nodes.rows)
    return {
        "fleet": fleet,
        "node_sheet": replace(nodes, rows=nodes.rows[:cut]).without_empty("because of"),
        "passing_sheet": replace(nodes, rows=nodes.rows[cut:]).without_empty("because of"),
        "finding_sheet": fleet.findings_sheet(shown, links),
        "findings_left_out": len(findings) - len(shown),
        "max_messages": MAX_MESSAGES,
    }
