"""Runs, verdicts and the watch as Prometheus metrics, for node_exporter's textfile collector.

Each command has a prefix of its own, so that all their files can lie in one folder. No label changes from
night to night, except in the metrics that end in `_info`. What is unknown has no sample.
"""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, time
from typing import Literal, get_args

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from appliance.groups import group_by
from appliance.hardware.model import Device
from appliance.judge.devices import standings
from appliance.judge.faults import fault_label, faults
from appliance.judge.identity import identify, sighting_of
from appliance.judge.model import DECIDING, Finding, GpuIdentity, ListedWaiver, Outcome, Verdict
from appliance.judge.watch.model import FleetWatch
from appliance.report.findings import waiver_subject
from appliance.report.text import visible
from appliance.results.model import Result, Row, start_s
from appliance.results.nodes import NodeRun, node_runs
from appliance.results.store import node_folder
from appliance.words import encodable

# A row's unit, as the end of a metric's name and the factor to that base unit.
BASE_UNITS = {"TFLOP/s": ("flop_per_second", 1e12), "GB/s": ("bytes_per_second", 1e9)}
Labels = dict[str, object]


class Gauges(Collector):
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._families: dict[str, GaugeMetricFamily] = {}
        self._seen: set[object] = set()

    def add(self, name: str, meaning: str, value: float | None, labels: Labels) -> None:
        """Add a sample, unless one has the same labels: node_exporter would refuse the file."""
        texts = {key: "" if text is None else visible(encodable(text)) for key, text in labels.items()}
        if value is None or (key := (name, *texts.values())) in self._seen:
            return
        self._seen.add(key)
        full_name = f"{self._prefix}_{name}"
        family = self._families.setdefault(name, GaugeMetricFamily(full_name, meaning))
        family.add_sample(full_name, texts, float(value))

    def add_outcome(self, name: str, meaning: str, outcome: Outcome, labels: Labels) -> None:
        for one in get_args(Outcome):
            self.add(name, meaning, one == outcome, labels | {"verdict": one})

    def collect(self) -> Iterable[GaugeMetricFamily]:
        return self._families.values()

    def text(self) -> str:
        return generate_latest(self).decode()


def _of_gpu(gpu: Device | GpuIdentity | None) -> Labels:
    return {"gpu": gpu and gpu.index, "uuid": gpu and gpu.uuid}


def runs_prometheus(results: Sequence[Result], unread_runs: int = 0) -> str:
    """The metrics of each host's latest run."""
    gauges = Gauges("bench")
    # Each node may write a file of its own into one folder, and a sample with no labels must be in only one.
    gauges.add("unread_runs", "Runs that could not be read.", unread_runs or None, {})
    of_host = group_by(_latest_of_each_machine(results), lambda node: node.machine.hostname)
    shown = {id(node.result): node.result for nodes in of_host.values() for node in nodes}
    found = {key: faults(result) for key, result in shown.items()}
    # Machines that share a name share its labels, so their faults are added up.
    for nodes in of_host.values():
        own = [
            one
            for node in nodes
            for one in found[id(node.result)]
            if one.node in (None, fault_label(node.rank))
        ]
        _add_node(gauges, nodes[0], own)
    return gauges.text()


def _latest_of_each_machine(results: Sequence[Result]) -> list[NodeRun]:
    """The newest first."""
    folders = {(result.name, result.machine.hostname) for result in results}
    nodes = [
        node
        for result in sorted(results, key=start_s, reverse=True)
        for node in node_runs(result)  # a node's own folder has more than node 0's copy
        if node.wrote_result or (node_folder(result.name, node.rank), node.machine.hostname) not in folders
    ]
    sightings = [sighting_of(node) for node in reversed(nodes)]
    latest: dict[tuple[str | None, str], NodeRun] = {}
    for node, machine in zip(nodes, reversed(identify(sightings).machines), strict=True):
        latest.setdefault((node.machine.hostname, machine), node)
    return list(latest.values())


def _add_node(gauges: Gauges, node: NodeRun, own_faults: Sequence[Finding]) -> None:
    result, software = node.result, node.software
    host: Labels = {"host": node.machine.hostname}
    versions = {"version": software.bench, "image": software.image, "torch": software.packages.get("torch")}
    gauges.add("run_info", "The run's name and software.", 1, host | {"run": result.name} | versions)
    gauges.add("run_start_timestamp_seconds", "When the run started.", start_s(result) or None, host)
    gauges.add("run_complete", "1 if the run reached its end.", node.status == "complete", host)
    gauges.add("run_faults", "Components that fail a check that needs no spec.", len(own_faults), host)
    if node.wrote_result:
        _add_totals(gauges, result, host)
    for gpu in node.machine.gpus:
        facts = {"model": gpu.model, "serial": gpu.serial, "driver": gpu.driver}
        gauges.add("gpu_info", "Each GPU of the run.", 1, host | _of_gpu(gpu) | facts)
    for row in node.stored_rows:
        _add_row(gauges, row, node, host | {"row": row.name, "size": row.size})


def _add_totals(gauges: Gauges, result: Result, host: Labels) -> None:
    suite = host | {"suite": result.settings.suite, "size": result.settings.size}
    gauges.add("run_score", "The Score.", result.score, suite)
    gauges.add("run_score_partial", "1 if some weight has no score.", result.coverage.partial, suite)
    gauges.add("run_failure_ratio", "The share of the jobs that failed.", result.failure_rate, host)


def _add_row(gauges: Gauges, row: Row, node: NodeRun, labels: Labels) -> None:
    if row.status == "skipped":
        return
    gauges.add("row_failed", "1 if the row failed.", row.status == "failed", labels)
    ending, factor = BASE_UNITS.get(row.unit, ("items_per_second" if row.higher_is_better else "figure", 1))
    unit = {} if row.unit in BASE_UNITS else {"unit": row.unit}
    if row.status == "ok" and row.perf is not None:
        meaning = "The row's perf: for each GPU under the plan each, else for the whole job."
        gauges.add(f"row_{ending}", meaning, factor * row.perf, labels | unit)
    gpus = {gpu.index: gpu for gpu in node.machine.gpus}
    for index, standing in standings(row, node.machine.gpus, node.stored_rows).items():
        own = labels | _of_gpu(node.device(index))
        perf = standing.perf and factor * standing.perf
        gauges.add(f"gpu_{ending}", "One GPU's perf in the row.", perf, own | unit)
        if standing.perf and not row.is_pulsed:
            gauges.add("gpu_slow", "1 if the GPU is slow against the node's others.", standing.slow, own)
    for worker in row.devices if row.plan != "nodes" else ():
        if not (telemetry := worker.telemetry) or worker.device not in gpus:
            continue
        own = labels | _of_gpu(gpus[worker.device])
        gauges.add("gpu_power_watts", "Mean power in the row's first launch.", telemetry.mean_power_w, own)
        meaning = "The highest temperature in the row's first launch."
        gauges.add("gpu_temperature_celsius", meaning, telemetry.max_temperature_c, own)


def verdict_prometheus(verdict: Verdict, command: Literal["qualify", "check"], now: datetime) -> str:
    gauges = Gauges(f"bench_{command}")
    gauges.add("timestamp_seconds", "When the verdict was given.", now.timestamp(), {})
    gauges.add("trial", "1 if this is a trial, which qualifies no GPU.", verdict.trial, {})
    gauges.add_outcome("overall_verdict", "1 for the verdict on all nodes together.", verdict.verdict, {})
    for node in verdict.nodes:
        gauges.add_outcome("verdict", "1 for the node's verdict.", node.verdict, {"host": node.name})
    _add_findings(gauges, verdict.findings, verdict.waivers, verdict.missing_hosts)
    return gauges.text()


def _add_findings(
    gauges: Gauges, findings: Sequence[Finding], waivers: Sequence[ListedWaiver], missing_hosts: Sequence[str]
) -> None:
    for one in (one for one in findings if one.status in DECIDING):
        labels: Labels = {"host": one.node, "component": one.component, **_of_gpu(one.gpu), "port": one.port}
        labels |= {"switch": one.switch} if one.switch else {}
        labels |= {"status": one.status, "check": one.checks[0].name, "action": one.action}
        gauges.add("finding", "A component that has an open fault, or could not be judged.", 1, labels)
    for number, waiver in enumerate(waivers, 1):
        labels = {"waiver": number, "check": ",".join(waiver.check), "subject": waiver_subject(waiver)}
        labels |= {"state": waiver.state, "reason": waiver.reason}
        gauges.add("waiver_info", "A waiver of the spec: applied, expired or unused.", 1, labels)
    for host in missing_hosts:
        gauges.add("missing_host", "One of the spec's hosts that has no run.", 1, {"host": host})


def watch_prometheus(state: FleetWatch, now: datetime) -> str:
    gauges = Gauges("bench_watch")
    gauges.add("timestamp_seconds", "When the watch ran.", now.timestamp(), {})
    gauges.add("unread_runs", "Runs that could not be read.", len(state.unread), {})
    gauges.add("missing_nodes", "Nodes that the spec orders, and that have no run.", state.missing_nodes, {})
    gauges.add_outcome("overall_verdict", "1 for what the exit code says.", state.outcome, {})
    _add_findings(gauges, state.all_findings, state.waivers, state.missing_hosts)
    for node in state.nodes:
        host: Labels = {"host": node.host}
        gauges.add_outcome("verdict", "1 for the node's verdict, with its open faults.", node.verdict, host)
        started_s = node.started.timestamp()
        gauges.add("last_run_timestamp_seconds", "When its latest run started.", started_s, host)
        gauges.add("silent", "1 if it has stopped reporting while the others go on.", node.silent, host)
        gauges.add("regressions", "Its rates that are lower than they were.", len(node.regressions), host)
        for one in sorted(node.regressions, key=lambda one: one.change_pct):  # two jobs may share labels
            labels = host | {"row": one.row} | _of_gpu(one.gpu)
            ratio, since_s = 1 + one.change_pct / 100, datetime.combine(one.since, time(), UTC).timestamp()
            gauges.add("regression_ratio", "The latest rate over the earlier one.", ratio, labels)
            gauges.add("regression_start_timestamp_seconds", "The night that it began.", since_s, labels)
        for counter in node.counters:
            labels = host | _of_gpu(counter.gpu) | {"port": counter.port, "counter": counter.counter}
            rise = counter.latest - counter.first
            gauges.add("climbing_errors", "The rise of an error counter over the last runs.", rise, labels)
        grave = sum(counter.is_grave for counter in node.counters)
        gauges.add("grave_counters", "Its rising counts of uncorrectable errors and bad memory.", grave, host)
        for drift in node.drifts:
            labels = host | _of_gpu(drift.gpu) | {"quantity": drift.quantity, "unit": drift.unit}
            meaning = "A change in temperature, clock or power under load."
            gauges.add("drift", meaning, drift.latest - drift.before, labels)
    return gauges.text()
