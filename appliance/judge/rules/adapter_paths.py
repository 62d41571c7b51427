"""Rules on the PCIe path of each RDMA adapter."""

from appliance.hardware.health import Port, Snapshot
from appliance.hardware.model import PcieHop
from appliance.hardware.pci import carried_gbit_s
from appliance.judge.evidence import NodeEvidence
from appliance.judge.model import Status
from appliance.judge.rules.gpu_links import aer
from appliance.judge.rules.port_kinds import is_in_use
from appliance.judge.rules.registry import OURS, Rule, Ruling
from appliance.judge.rules.remedies import RESEAT_ADAPTER
from appliance.judge.spec.model import Spec
from appliance.words import counted

# A ConnectX-8 is faster than the Gen5 x16 of its CPU. It has a second path to its GPU.
FASTEST_UPLINK_GBIT_S = carried_gbit_s(5, 16) or 0


@Rule(
    "adapter-pcie",
    "port",
    "snapshot",
    "Reseat the adapter, or move it to a slot with more lanes.",
    "cabling",
    source=OURS,
    component="network",
    is_silent_if_unread=True,
)
def narrow_adapter(node: NodeEvidence, spec: Spec, port: Port) -> Ruling | None:
    """FAIL if an adapter's PCIe link cannot carry its line rate, or a link on its way to the nearest GPU
    cannot. A virtual machine's links may be made up, so there only its own is judged, and that is a NOTE.
    """
    rate, carried = port.rate_gbit_s or 0, port.pcie_gbit_s
    if not (carried and is_in_use(port, spec)):
        return None
    where = "its PCIe link"
    if not node.machine.is_guest and (uplink := _narrow_uplink(node, port)):
        # A card in two slots has two paths, and each carries its share.
        carried *= _gbit_s(uplink) / _gbit_s(port.pcie_path[-1])
        where = f"the PCIe link above it at {uplink.address}, Gen{uplink.generation} x{uplink.width},"
    if carried >= rate:
        return Ruling("PASS", f"{port.name}'s PCIe path carries its line rate", port=port.name)
    status: Status = "NOTE" if node.machine.is_guest else "FAIL"
    message = f"{port.name} runs at {rate:g} Gbit/s, and {where} carries {carried:.0f}"
    return Ruling(
        status, message, narrow_adapter.remedy, port=port.name, measured=carried, limit=rate, action="cabling"
    )


def _narrow_uplink(node: NodeEvidence, port: Port) -> PcieHop | None:
    """The slowest link between an adapter and its nearest GPU, if it is slower than the adapter's own."""
    if not port.pcie_path:
        return None
    bridges = {bridge for gpu in node.machine.bus_gpus or () for bridge in gpu.bridges}
    limit = min(_gbit_s(port.pcie_path[-1]), FASTEST_UPLINK_GBIT_S)
    hops = [hop for hop in port.pcie_path if hop.address not in bridges and 0 < _gbit_s(hop) < limit]
    return min(hops, key=_gbit_s, default=None)


def _gbit_s(hop: PcieHop) -> float:
    return carried_gbit_s(hop.generation, hop.width) or 0


@aer.also("port", "snapshot")
def adapter_aer(node: NodeEvidence, spec: Spec, port: Port) -> Ruling | None:
    if not is_in_use(port, spec):
        return None
    pairs = [(_aer_in(one.before, port), _aer_in(one.after, port)) for one in node.health]
    read = (counts for pair in pairs for counts in pair)  # a reboot between two segments clears them
    uncorrectable = max(one.get("uncorrectable", 0) + one.get("uncorrectable_above", 0) for one in read)
    rise = sum(
        max(0, after[key] - before[key])
        for before, after in pairs
        for key in before.keys() & after.keys() & {"corrected", "corrected_above"}
    )
    if uncorrectable:
        message = f"{counted(uncorrectable, 'uncorrectable PCIe error')} on {port.name}'s path since boot"
        return Ruling("FAIL", message, RESEAT_ADAPTER, port=port.name, measured=uncorrectable, limit=0)
    if rise > 0:
        message = f"{counted(rise, 'corrected PCIe error')} on {port.name}'s path during the run"
        return Ruling("NOTE", message, RESEAT_ADAPTER, port=port.name, measured=rise, action="cabling")
    message = f"no PCIe error on {port.name}'s path"
    return Ruling("PASS", message, port=port.name, measured=0, limit=0) if port.aer else None


def _aer_in(snapshot: Snapshot | None, port: Port) -> dict[str, int]:
    return next((one.aer for one in (snapshot.ports if snapshot else ()) if one.name == port.name), {})
