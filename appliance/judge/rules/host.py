"""Rules on the host: its settings that can slow a link, its memory and its storage."""

from collections.abc import Iterator

from appliance.judge import standard
from appliance.judge.evidence import NodeEvidence
from appliance.judge.kinds import form_of
from appliance.judge.model import amount
from appliance.judge.rules.registry import GPUS, OURS, Rule, Ruling
from appliance.judge.rules.remedies import DIMMS
from appliance.judge.spec.model import Spec
from appliance.results.measures import CaseResult
from appliance.results.model import Row
from appliance.results.warnings import NEXT_STEP, WarningCode
from appliance.words import some

NUMA_SHARE = 0.7  # of the fastest NUMA node. One with half of its channels has a half.
FLATTERING = (WarningCode.CACHED_READS, WarningCode.STORAGE_REDUCED)


@Rule("acs", "node", "snapshot", component="host", vendors=GPUS)
def acs(node: NodeEvidence, spec: Spec) -> Ruling | None:
    """A NOTE if ACS redirects the traffic of a GPU's bridges. Only root can read it."""
    if not ((bridges := node.machine.host_settings.acs_bridges) and _has_peers(node)):
        return None
    next_step = "Turn ACS off in the BIOS, unless virtual machines need it."
    return Ruling("NOTE", f"ACS redirects peer traffic at {some(bridges)}", next_step, action="configure")


@Rule("iommu", "node", "snapshot", component="host", vendors=GPUS)
def iommu(node: NodeEvidence, spec: Spec) -> Ruling | None:
    """A NOTE if the IOMMU translates the GPUs' addresses. A superchip's GPUs get none, as their traffic
    does not cross PCIe.
    """
    if any(gpu.kind == "cuda" and form_of(gpu) == "superchip" for gpu in node.devices):
        return None
    if node.machine.host_settings.iommu != "translated" or not _has_peers(node):
        return None
    return Ruling(
        "NOTE", "the IOMMU translates the GPUs' addresses", "Boot with iommu=pt.", action="configure"
    )


@Rule("gpu-direct", "node", "snapshot", component="host", vendors=GPUS)
def gpu_direct(node: NodeEvidence, spec: Spec) -> Ruling | None:
    """A NOTE if there is an RDMA adapter, and neither peermem nor dma-buf."""
    if node.machine.host_settings.gpu_direct != "none" or not _has_adapter(node):
        return None
    message = "the RDMA adapters cannot reach GPU memory: there is no peermem or dma-buf"
    next_step = "Load nvidia-peermem, or use the open kernel driver, which has dma-buf."
    return Ruling("NOTE", message, next_step, action="configure")


@Rule("governor", "node", "snapshot", component="host", vendors=GPUS)
def governor(node: NodeEvidence, spec: Spec) -> Ruling | None:
    """A NOTE if the CPUs' governor is `powersave`."""
    if node.machine.host_settings.governor != "powersave":
        return None
    next_step = "Set the CPUs' governor to performance."
    return Ruling("NOTE", "the CPUs' governor is powersave", next_step, action="configure")


def slow_link_settings(node: NodeEvidence, row: Row) -> list[str]:
    """The settings that could have slowed a row, in words, the likeliest first."""
    if node.on_cpu or "communication" not in row.tags:
        return []
    suspects = (gpu_direct, acs, iommu, governor) if row.plan == "nodes" else (acs, iommu)
    return [found.message for rule in suspects if (found := rule.function(node, Spec()))]


def _has_adapter(node: NodeEvidence) -> bool:
    return any(port.active for segment in node.health for port in node.network_ports(segment.before))


def _has_peers(node: NodeEvidence) -> bool:
    return len(node.devices) > 1 or _has_adapter(node)


@Rule("numa-balance", "node", "load", source=OURS, component="host")
def numa_balance(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """A NOTE if a NUMA node has under 70% of the memory bandwidth of another with as many CPUs. NOT_CHECKED
    unless the run [had the whole host](qualify.md#the-hosts-memory).
    """
    for row in node.rows.values():
        if not row.host_only or len(row.cases) < 2 or standard.is_toy(row):
            continue
        if why := standard.lacked_the_host(node, row):
            yield Ruling("NOT_CHECKED", f"{row.name} {why}", row=row.name)
        else:
            yield from _compared(row)


def _compared(row: Row) -> list[Ruling]:
    def fastest_like(case: CaseResult) -> CaseResult | None:
        others = (one for one in row.cases if one.threads == case.threads and one is not case)
        return max(others, key=lambda one: one.perf, default=None)

    pairs = [(case, best) for case in row.cases if (best := fastest_like(case))]
    if not pairs:
        return [Ruling("NOT_CHECKED", "no two NUMA nodes have as many CPUs", row=row.name)]
    notes = [
        Ruling(
            "NOTE",
            f"{case.name} moves {amount(case.perf)} {row.unit}, and {best.name} {amount(best.perf)}",
            DIMMS,
            row=row.name,
            measured=case.perf,
            limit=NUMA_SHARE * best.perf,
            action="configure",
        )
        for case, best in pairs
        if case.perf < NUMA_SHARE * best.perf
    ]
    return notes or [Ruling("PASS", "no NUMA node's memory is far slower than another's", row=row.name)]


@Rule("storage", "node", "load", component="storage")
def flattered_storage(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """A NOTE if a storage row had no direct I/O, or was cut to fit the free space."""
    for name, row in node.rows.items():
        for one in row.findings:
            if one.code in FLATTERING:
                yield Ruling(
                    "NOTE", f"{name}: {one.evidence}", NEXT_STEP[one.code], row=name, action="configure"
                )
