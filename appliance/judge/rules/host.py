"""Checks of the host: that every GPU on its bus is there, and the settings that can slow a link."""

from collections.abc import Iterator

from appliance.hardware.model import Device
from appliance.hardware.peaks import table
from appliance.judge.evidence import NodeEvidence
from appliance.judge.model import Check, check
from appliance.results.model import Row
from appliance.words import some

REMEDIES = {
    "acs": "Turn ACS off in the BIOS, unless virtual machines need it.",
    "iommu": "Boot with iommu=pt.",
    "gpu-direct": "Load nvidia-peermem, or use the open kernel driver, which has dma-buf.",
    "governor": "Set the CPUs' governor to performance.",
}
UNUSABLE_DRIVERS = (None, "nouveau")


def presence_checks(node: NodeEvidence) -> Iterator[Check]:
    """A GPU that this container was not given, or that is bound to vfio, is no fault."""
    lost = [absent for absent in node.machine.left_out_gpus if absent.cause == "lost"]
    for absent in lost:
        yield check("lost", "FAIL", "it had fallen off the bus before the run", on=node.device(absent.index))
    for absent in node.machine.left_out_gpus:
        if absent.cause == "error":
            message, next_step = "the driver counts it and cannot open it", "Read the host's `dmesg`."
            yield check("lost", "INCONCLUSIVE", message, next_step, on=node.device(absent.index))
        elif absent.cause == "no-mig-slice":
            message, next_step = "it is in MIG mode with no slice, so no row ran on it", "Turn MIG off."
            yield check("lost", "NOTE", message, next_step, on=node.device(absent.index), action="configure")
    listed = {gpu.pci_address for gpu in node.devices}
    # Any other chip may be there only to drive a screen.
    compute = {gpu.pci_id for gpu in node.devices} | {
        key for key, card in table().cards.items() if card.datacentre
    }
    for gpu in () if node.on_cpu else node.machine.bus_gpus or ():
        if gpu.address in listed or (node.devices and gpu.pci_id not in compute):
            continue
        if gpu.driver in UNUSABLE_DRIVERS:
            bound = f"is bound to {gpu.driver}" if gpu.driver else "has no driver"
            next_step = "Read the host's `dmesg` to see why the driver did not load for it."
            yield check("lost", "FAIL", f"the GPU at {gpu.address} {bound}", next_step, measured=gpu.address)
        elif gpu.answers is False and not lost and not gpu.driver.startswith("vfio"):
            yield check(
                "lost", "FAIL", f"the GPU at {gpu.address} has fallen off the bus", measured=gpu.address
            )


def setting_checks(node: NodeEvidence) -> Iterator[Check]:
    for name, message in _settings(node).items():
        yield check(name, "NOTE", message, REMEDIES[name], action="configure")


def slow_link_settings(node: NodeEvidence, row: Row) -> list[str]:
    """Those that could have slowed the row."""
    names = ("gpu-direct", "acs", "iommu", "governor") if row.plan == "nodes" else ("acs", "iommu")
    found = _settings(node) if "communication" in row.tags else {}
    return [found[name] for name in names if name in found]


def _settings(node: NodeEvidence) -> dict[str, str]:
    settings, found = node.machine.host_settings, {}
    if node.on_cpu:
        return {}
    has_adapter = any(port.active for segment in node.health for port in segment.before.ports)
    has_peers = has_adapter or len(node.devices) > 1
    if settings.acs_bridges and has_peers:
        found["acs"] = f"ACS redirects peer traffic at {some(settings.acs_bridges)}"
    if settings.iommu == "translated" and has_peers:
        found["iommu"] = "the IOMMU translates the GPUs' addresses"
    if settings.gpu_direct == "none" and has_adapter:
        found["gpu-direct"] = "the RDMA adapters cannot reach GPU memory: there is no peermem or dma-buf"
    if settings.governor == "powersave":
        found["governor"] = "the CPUs' governor is powersave"
    return found


def path_kind(node: NodeEvidence, first: Device, second: Device) -> tuple[str, int] | None:
    """What joins two GPUs, with the number of links if they have any. None if that was not recorded."""
    bus = {gpu.address: gpu for gpu in node.machine.bus_gpus or ()}
    one, other = bus.get(first.pci_address or ""), bus.get(second.pci_address or "")
    if first.linked_to and (links := first.linked_to.count(second.pci_address or "")):
        return "link", links
    if not (one and other and one.bridges and other.bridges):
        return None
    if one.bridges[:2] == other.bridges[:2]:
        return "switch", 0
    if one.bridges[0] == other.bridges[0]:
        return "root complex", 0
    if one.numa_node is None or other.numa_node is None:
        return None
    return ("socket" if one.numa_node == other.numa_node else "sockets"), 0
