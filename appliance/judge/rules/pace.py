"""What a verdict makes of a rate that the host set. It is never held against the GPU, but by a `minimum`."""

from collections.abc import Iterator
from typing import NamedTuple

from appliance.hardware.model import Device
from appliance.judge import standard
from appliance.judge.evidence import NodeEvidence
from appliance.judge.model import Status
from appliance.judge.rules.registry import OURS, Rule, Ruling
from appliance.judge.spec.model import Spec
from appliance.results.model import Row
from appliance.results.pace import idle_gpus
from appliance.words import some

MIN_READINGS = 3
MORE_CPUS = "Give the run more CPUs, and run again."
QUIET_HOST = "The GPU's own speed is unknown. Stop other work on the host, and run again."
SET_A_MINIMUM = "The host's CPU limited this rate. Set a `minimum` for the row if it matters."


class Exemption(NamedTuple):
    """What becomes of a check that a rate would fail, if its GPU waited for the host."""

    best_rate: float  # what the GPU would have reached had it never been idle
    next_step: str | None = None  # set if the row is never excused outright

    def outcome(self, limit: float) -> tuple[Status, str]:
        """The status and next step for a missed limit. The idle time has to explain the whole gap."""
        if self.next_step is None and self.best_rate >= limit:
            return "NOTE", SET_A_MINIMUM
        return "INCONCLUSIVE", self.next_step or QUIET_HOST


def exemption_for(row: Row, gpu: Device | None, perf: float) -> Exemption | None:
    """The exemption of a rate that the host set. `gpu` is None for that of a whole job."""
    if not (idle := standard.host_paced(row, gpu)):
        return None
    worker, idle_pct = max(idle, key=lambda one: one[1])
    waiting = standard.loader_bound(row)
    if waiting and (gpu is None or gpu.index in waiting):
        return Exemption(perf, MORE_CPUS)
    # A GPU that did work and was never seen busy has a driver that does not count.
    believable = idle_pct < 100 and worker.telemetry and worker.telemetry.readings >= MIN_READINGS
    if standard.measures_hardware(row) or not believable:
        return Exemption(perf, QUIET_HOST)
    return Exemption(perf / (1 - idle_pct / 100))


@Rule("host-bound", "node", "load", source=OURS, component="host")
def host_bound(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """A NOTE that names the rows in which a GPU waited for the host."""
    rows = [row for row in node.rows.values() if not standard.is_toy(row)]
    waiting = (row for row in rows if idle_gpus(node.workers(row)))  # a job may have thousands of nodes
    if paced := [row.name for row in waiting if standard.host_paced(row, None)]:
        message = f"a GPU waited for the host for more than a fifth of the time in {some(paced)}"
        yield Ruling("NOTE", message, "Read those rates as the host's, not the GPU's.")
