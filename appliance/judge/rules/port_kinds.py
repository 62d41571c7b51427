"""Which RDMA ports count, and which of them should be alike."""

from collections.abc import Sequence

from appliance.hardware.health import Port
from appliance.judge.evidence import NodeEvidence
from appliance.judge.identity import card_count
from appliance.judge.spec.model import Infiniband, Spec


def orders_of(spec: Spec) -> list[Infiniband]:
    return [order for order in (spec.infiniband, spec.rdma) if order]


def named_devices(spec: Spec) -> list[str]:
    return [name for order in orders_of(spec) for name in order.devices or ()]


def is_wanted(port: Port, names: Sequence[str] | None) -> bool:
    """Whether the names have the port or its adapter, as sysfs or NCCL writes it. No names stand for all."""
    return not names or any(name.replace(":", "/") in (port.name, port.adapter) for name in names)


def is_in_use(port: Port, spec: Spec, *, even_if_down: bool = False) -> bool:
    """Whether it is active, and the spec does not leave it out."""
    return bool(port.active or even_if_down) and is_wanted(port, named_devices(spec))


def model_of(port: Port) -> tuple[str | None, str | int]:
    """A key that is equal for ports of one kind. Without a board id, the PCIe link tells models apart."""
    return port.link_layer, port.board_id or round(port.pcie_gbit_s or 0)


def alike(node: NodeEvidence, port: Port) -> list[Port]:
    """The node's ports of its kind that were active in the run, itself included."""
    return [other for other in node.ports_as_used if other.active and model_of(other) == model_of(port)]


def fastest_ports(ports: Sequence[Port]) -> list[Port]:
    """The active ports of the highest rate. Any others are taken to be for storage or management."""
    active = [port for port in ports if port.active]
    top = max((port.rate_gbit_s or 0 for port in active), default=0)
    return [port for port in active if (port.rate_gbit_s or 0) == top]


def installed_gpus(node: NodeEvidence) -> int:
    """How many GPUs share the node's adapters, whether the run has them or not."""
    models = {gpu.pci_id for gpu in node.devices}
    on_bus = sum(gpu.pci_id in models for gpu in node.machine.bus_gpus or ())
    return max(on_bus, card_count(node.machine.gpus), 1)
