"""Rules that say what could not be checked: on an unknown card, or with no load."""

from collections.abc import Iterator

from appliance.hardware.peaks import card_of
from appliance.judge.evidence import NodeEvidence
from appliance.judge.kinds import is_for_the_screen
from appliance.judge.rules.card_floors import gpu_floor
from appliance.judge.rules.registry import Rule, Ruling
from appliance.judge.rules.remedies import REACH_THE_DRIVER
from appliance.judge.spec.model import Spec


@Rule("card", "node", "snapshot")
def known_card(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """A NOTE if the card is not in the table of cards, and its peaks cannot be worked out. INCONCLUSIVE if
    its PCI id is unread.
    """
    gpus = node.machine.gpus
    for gpu in gpus:
        if gpu.pci_id is None:
            message = "its PCI id could not be read, so it is not known what it should have"
            yield Ruling("INCONCLUSIVE", message, REACH_THE_DRIVER, on=gpu)
    unlisted = [gpu for gpu in gpus if gpu.pci_id and not card_of(gpu) and not is_for_the_screen(gpu, gpus)]
    for model, gpu in {gpu.model or "GPU": gpu for gpu in unlisted}.items():
        message = f"the {model} is not in the table of cards, so "
        if gpu_floor(gpu, "fp16", gpu.max_clock_mhz):
            yield Ruling("NOT_CHECKED", f"{message}its number of links and its own PCIe link are not known")
        else:
            message += "its rates, its number of links and its own PCIe link were not checked"
            yield Ruling("NOTE", message, "Give those limits in the spec.", action="configure")


@Rule("load", "node", "no-load", component="run")
def no_load(node: NodeEvidence, spec: Spec) -> Ruling:
    """NOT_CHECKED in `bench check`, where it replaces every check that needs a run."""
    unseen = "rates, clocks, temperatures, PCIe generations and rising counters"
    return Ruling("NOT_CHECKED", f"{unseen} show only in `bench qualify`")
