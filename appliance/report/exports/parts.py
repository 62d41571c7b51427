"""The work order as CSV: a line for each part that needs work, and then the waivers."""

from collections.abc import Iterator, Mapping, Sequence

from appliance.judge.model import DECIDING, Claim, Fault, Finding, GpuIdentity, ListedWaiver, Subject, Verdict
from appliance.judge.watch.model import ClimbingCounter, Drift, FleetWatch, WatchedNode
from appliance.report.exports.csv import csv_text
from appliance.report.findings import check_names, component, gpu_names, waiver_terms
from appliance.report.sections.fleet import chassis_serials
from appliance.report.watch_notices import climb_text, drift_text

COLUMNS = (
    *("status", "action", "node", "component", "serial", "uuid", "pci_address", "chassis", "checks"),
    *("finding", "next_step", "first_seen", "run", "retest", "waiver"),
)
Line = dict[str, object]


def verdict_csv(verdict: Verdict) -> str:
    claims = {claim.subject: claim for claim in verdict.claims}
    chassis = {node.name: chassis_serials(node.chassis) for node in verdict.nodes}
    lines = [*_open(verdict.findings, verdict.history, claims), *_waived(verdict.history, verdict.waivers)]
    return csv_text(COLUMNS, (line | {"chassis": chassis.get(str(line["node"]))} for line in lines))


def watch_csv(state: FleetWatch) -> str:
    trends = (line for node in state.nodes for line in _trends(node))
    left_out: list[Line] = [
        {"status": "LEFT OUT", "finding": one.reason, "run": one.run} for one in state.lost_runs
    ]
    lines = [*_open(state.all_findings, state.all_faults, {}), *trends, *left_out]
    return csv_text(COLUMNS, [*lines, *_waived(state.all_faults, state.waivers)])


def _open(
    findings: Sequence[Finding], faults: Sequence[Fault], claims: Mapping[Subject, Claim]
) -> Iterator[Line]:
    history = {one.subject: one for one in reversed(faults) if one.state == "open"}
    for one in (one for one in findings if one.status in DECIDING):
        fault, claim = history.get(one.subject), claims.get(one.subject)
        yield _of_finding(one) | (_seen(fault) if fault else {}) | {"retest": claim and claim.retest.command}


def _waived(faults: Sequence[Fault], waivers: Sequence[ListedWaiver]) -> Iterator[Line]:
    """A line for each waived part, and for each waiver that now covers none."""
    for number, waiver in enumerate(waivers, 1):
        terms = waiver_terms(waiver)
        about: Line = {
            "waiver": waiver.reason + f" ({terms})" * bool(terms),
            "action": None,
            "next_step": None,
        }
        covered = [one for one in faults if one.state == "waived" and one.checks[0].waiver == number]
        yield from (_of_finding(one) | _seen(one) | about | {"status": "WAIVED"} for one in covered)
        if not covered:
            where = {"node": " ".join(waiver.node or ()), "component": waiver.component}
            yield (
                about | where | {"status": f"WAIVER {waiver.state.upper()}", "checks": " ".join(waiver.check)}
            )


def _of_finding(one: Finding) -> Line:
    return {
        **_of_cards(one.gpus or [one.gpu]),
        **_job(one),
        "status": one.status,
        "node": one.node,
        "component": component(one),
        "checks": " ".join(check_names(one)),
        "finding": one.cause,
    }


def _job(one: Finding | ClimbingCounter | Drift) -> Line:
    return {"action": one.action, "next_step": one.next_step}


def _of_cards(gpus: Sequence[GpuIdentity | None]) -> Line:
    keys = "serial", "uuid", "pci_address"
    return {key: " ".join(filter(None, (getattr(gpu, key, None) for gpu in gpus))) for key in keys}


def _seen(fault: Fault) -> Line:
    serial = {"serial": fault.serial} if fault.port else {}
    return {
        "first_seen": fault.first_seen and fault.first_seen.date().isoformat(),
        "run": fault.run,
        **serial,
    }


def _trends(node: WatchedNode) -> Iterator[Line]:
    def line(status: str, gpu: GpuIdentity | None, text: str, since: object, port: str | None = None) -> Line:
        where = {"node": node.host, "component": port or gpu_names([gpu]), "run": node.run}
        return _of_cards([gpu]) | where | {"status": status, "finding": text, "first_seen": str(since)}

    worst = {one.gpu: one for one in sorted(node.regressions, key=lambda one: -one.change_pct)}
    for slow in worst.values():
        yield line("SLOWER", slow.gpu, f"{slow.row} by {-slow.change_pct:.0f}%", slow.since)
    for one in node.counters:
        yield line("CLIMBING", one.gpu, climb_text(one), one.since, one.port) | _job(one)
    for drift in node.drifts:
        yield line("DRIFTING", drift.gpu, drift_text(drift), drift.since) | _job(drift)
    if node.silent:
        yield line("SILENT", None, f"no run since {node.night}", node.night)
