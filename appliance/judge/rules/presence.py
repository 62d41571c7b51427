"""Checks that every GPU is there: each one on the host's bus, and each one of its board."""

from collections.abc import Iterator

from appliance.hardware.model import BusGpu, Device
from appliance.hardware.peaks import card_of, table
from appliance.judge.claim_evidence import ClaimEvidence, flag_value
from appliance.judge.evidence import NodeEvidence
from appliance.judge.kinds import BOARD_GPUS, FULL_MESH_LINKS
from appliance.judge.model import Status
from appliance.judge.rules.registry import DCGM, GPUS, OURS, RetestPlan, Rule, Ruling
from appliance.judge.spec.model import Spec
from appliance.words import counted

UNUSABLE_DRIVERS = (None, "nouveau")
ODD_COUNTS = (3, 5, 6, 7)  # a board has four or eight GPUs, and a virtual machine may have one or two of them


def _rows_before_the_loss(run: ClaimEvidence, index: int) -> list[str]:
    """The load under which a GPU was lost, as a reboot brings it back. Empty if it was lost at rest."""
    if all(gpu.index != index for gpu in run.machine.gpus):
        return []
    return [name for name, row in run.rows.items() if row.failed][:1] or ["burn"]


@Rule(
    "lost",
    "node",
    "snapshot",
    "Reboot the machine. If the GPU is lost again, have it and its power supply examined.",
    "reboot",
    source=DCGM,
    vendors=GPUS,
    fault="event",
    latched=True,
    retest=RetestPlan(None, _rows_before_the_loss),
)
def lost(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """FAIL if a GPU fell off the bus before or during the run, or is on the bus with no driver. INCONCLUSIVE
    if the driver counts a GPU and cannot open it. A card bound to vfio passes.
    """
    # A GPU that this container was not given, or that is bound to vfio, is no fault.
    fallen = [absent for absent in node.machine.left_out_gpus if absent.cause == "lost"]
    for absent in fallen:
        yield Ruling("FAIL", "it had fallen off the bus before the run", on=node.device(absent.index))
    for absent in node.machine.left_out_gpus:
        if absent.cause == "error":
            message, next_step = "the driver counts it and cannot open it", "Read the host's `dmesg`."
            yield Ruling("INCONCLUSIVE", message, next_step, on=node.device(absent.index))
        elif absent.cause == "no-mig-slice":
            message, next_step = "it is in MIG mode with no slice, so no row ran on it", "Turn MIG off."
            yield Ruling("NOTE", message, next_step, on=node.device(absent.index), action="configure")
    listed = {gpu.pci_address for gpu in node.devices}
    # Any other chip may be there only to drive a screen.
    compute = {gpu.pci_id for gpu in node.devices} | {
        key for key, card in table().cards.items() if card.datacentre
    }
    for gpu in () if node.on_cpu else node.machine.bus_gpus or ():
        if gpu.address in listed or (node.devices and gpu.pci_id not in compute):
            continue
        if gpu.driver in UNUSABLE_DRIVERS and _may_be_listed(gpu, node):
            continue
        if gpu.driver in UNUSABLE_DRIVERS:
            bound = f"is bound to {gpu.driver}" if gpu.driver else "has no driver"
            next_step = "Read the host's `dmesg` to see why the driver did not load for it."
            yield Ruling("FAIL", f"the GPU at {gpu.address} {bound}", next_step, measured=gpu.address)
        elif gpu.answers is False and not fallen and not gpu.driver.startswith("vfio"):
            yield Ruling("FAIL", f"the GPU at {gpu.address} has fallen off the bus", measured=gpu.address)


def _may_be_listed(gpu: BusGpu, node: NodeEvidence) -> bool:
    """Whether the GPUs that worked, and have no address on record, account for all others of this kind."""
    listed = {one.pci_address for one in node.devices}
    others = sum(
        one.pci_id == gpu.pci_id and one.address not in listed for one in node.machine.bus_gpus or ()
    )
    return others <= sum(one.pci_address is None and one.pci_id in (gpu.pci_id, None) for one in node.devices)


@Rule(
    "board",
    "node",
    "snapshot",
    "Reboot the machine. If the GPU is still missing, have the board examined.",
    "reboot",
    source=OURS,
    vendors=GPUS,
    symptom=True,
)
def whole_board(node: NodeEvidence, spec: Spec) -> Ruling | None:
    """FAIL if the host has 3, 5, 6 or 7 GPUs of a kind that comes on boards of four or eight. It does not
    apply to a run that was given only some of the host's GPUs. In a virtual machine, 3, 5 or 6 are a NOTE.
    `gpus.count` replaces this rule.
    """
    gpu = next((gpu for gpu in node.devices if _comes_on_a_board(gpu)), None)
    count = _on_the_host(node, gpu) if gpu and spec.gpus.count is None else None
    if count is None:
        return None
    if count not in ODD_COUNTS:
        return Ruling("PASS", f"the host has {counted(count, 'GPU')} of a board", measured=count)
    status: Status = "NOTE" if node.machine.is_guest and count != BOARD_GPUS - 1 else "FAIL"
    message = f"the host has {count} GPUs of a board, and a board has four or eight"
    next_step = "Set gpus.count if that was agreed." if status == "NOTE" else None
    return Ruling(status, message, next_step, measured=count, limit=BOARD_GPUS if count > 4 else 4)


def _comes_on_a_board(gpu: Device) -> bool:
    """Whether its boards have four or eight. Some of the V100's have six."""
    card = card_of(gpu)
    if card is None:
        return "switch" in (gpu.linked_to or ()) and gpu.architecture != "7.0"
    if card.form == "pcie" or gpu.partition == "vgpu":
        return False
    return card.form != "sxm" or not card.links or card.links.value >= FULL_MESH_LINKS


def _on_the_host(node: NodeEvidence, gpu: Device) -> int | None:
    """How many such cards the host has. None if the run had, or may have had, only some of them."""
    machine, cards = node.machine, {one.pci_address for one in node.devices if one.pci_id == gpu.pci_id}
    if on_bus := sum(one.pci_id == gpu.pci_id for one in machine.bus_gpus or ()):
        return on_bus if on_bus == len(cards) else None
    # The bus is hidden, so only the likeliest fault is told.
    chosen = flag_value(node.result.command, "--gpus")
    has_gaps = max(one.index for one in node.devices) >= len(node.devices)
    may_be_a_part = chosen or has_gaps or machine.container.in_container or machine.left_out_gpus
    return None if may_be_a_part or len(cards) < BOARD_GPUS - 1 else len(cards)
