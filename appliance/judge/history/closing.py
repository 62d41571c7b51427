"""Whether a later run closes a fault: by passing the same test, or by showing that the part has gone."""

from collections.abc import Sequence

from appliance.hardware.model import Device
from appliance.judge.history.coverage import could_show, loads_as_hard
from appliance.judge.history.steps import RunStep
from appliance.judge.identity import boards_differ, card_uuid, is_same_slot, pci_slot
from appliance.judge.model import Check
from appliance.judge.rules.engine import RULES
from appliance.judge.rules.network import OF_LINKS
from appliance.judge.rules.pairs import slow_pairs
from appliance.judge.verdict.retest import rows_that_show


def passes_again(
    fault: Check,
    seen: RunStep,
    claimed_rows: Sequence[str],
    later: RunStep,
    gpu: Device | None,
    *,
    accept_trial: bool,
) -> bool:
    """Whether `later` put the component to the test that it failed in `seen`, and it passed.

    `claimed_rows` are those of the claim's retest, and `gpu` is the faulty card as the later run has it.
    """
    if not later.node.complete or (later.node.trial and not (accept_trial or seen.node.trial)):
        return False
    if _is_in_doubt(fault, later, gpu) or not could_show(fault, seen, later):
        return False
    if fault.action == "rerun" and not later.retest_of:  # a crash blames no part, so any new run replaces it
        return True
    if fault.port and not _has_tested_port(fault.port, seen, later):
        return False
    if not (gpu or fault.port) and later.retest_of and len(later.cards) < len(seen.cards):
        return False
    rows = rows_that_show([fault], seen.node.claim_evidence)
    if fault.name == slow_pairs.name and fault.row in OF_LINKS:
        tested = {
            row for row in (fault.row, *rows, *claimed_rows) if loads_as_hard(fault, [row], seen, later)
        }
        return _links_pass(fault, tested, later)
    if not seen.node.claim_evidence.rows.keys() >= set(rows):  # it showed under some other load
        claimed_rows, rows = claimed_rows or rows, list(seen.passed_rows)
    return any(loads_as_hard(fault, one, seen, later) for one in (rows, claimed_rows or rows))


def _links_pass(fault: Check, rows: set[str], later: RunStep) -> bool:
    """Whether the faulty links were measured in one of these rows, and were as fast as they should be."""
    own = [one for one in later.node.checks if one.name == fault.name and one.row in rows]

    def clears(one: Check) -> bool:
        if one.status != "PASS":
            return bool(one.port and fault.port and one.port != fault.port)
        # With one partner, the links of a node that is slow as a whole are all alike, and so pass.
        if one.row == fault.row and isinstance(fault.limit, float) and isinstance(one.measured, float):
            return one.measured >= fault.limit
        return True

    return bool(own) and all(map(clears, own))


def _has_tested_port(name: str, seen: RunStep, later: RunStep) -> bool:
    return bool((port := later.port(name)) and port.active) or not seen.port(name)


def _is_in_doubt(fault: Check, later: RunStep, gpu: Device | None) -> bool:
    """Whether the rule fails again, or could not be applied. Many rules say nothing when they pass."""
    if gpu and (fault.name, gpu.index) in later.node.unchecked:
        return True
    for one in (*later.node.checks, *later.fleet_checks):
        if one.name != fault.name or one.status in ("PASS", "NOTE"):
            continue
        if one.row and fault.row and one.row != fault.row:
            continue
        if about := one.gpu or one.suspect:
            in_doubt = about.index == gpu.index if gpu else not fault.port and one.row == fault.row
        elif one.hosts and fault.hosts:  # another switch's fault says nothing of this one
            in_doubt = one.switch == fault.switch or not set(one.hosts).isdisjoint(fault.hosts)
        elif one.port:
            in_doubt = one.port == fault.port or not (gpu or fault.port)
        elif one.row or one.status == "FAIL":
            in_doubt = bool(one.row) or not (gpu or fault.port or fault.row)
        elif RULES[one.name].scope == "fleet":  # the fleet may now be too small to compare with
            in_doubt = not fault.row or (fault.row in later.passed_rows and _misses_limit(fault, later, gpu))
        else:
            is_skipped = one.status != "INCONCLUSIVE" and bool(fault.port)
            in_doubt = one.name not in later.node.passed and not is_skipped
        if in_doubt:
            return True
    return False


def _misses_limit(fault: Check, later: RunStep, gpu: Device | None) -> bool:
    rates = [one.perf for one in later.node.points if one.row == fault.row and one.gpu in (gpu, None)]
    return not (rates and isinstance(fault.limit, float) and min(rates) >= fault.limit)


def successor(card: Device, seen: RunStep, later: RunStep) -> Device | None:
    """The card that a later run of its machine has in its place."""
    gpus = later.node.gpus
    if _has_card(later, card):
        return None
    if heir := _in_slot_of(card, later):
        return _successor_from(heir, card, seen, later)
    new = [gpu for gpu in gpus if not any(_is_same_card(old, gpu) for old in seen.node.gpus)]
    is_unknown = not (card.pci_address and later.node.on_bus)  # so only the number of cards can tell
    is_whole = len(gpus) >= len(seen.node.gpus) and len(new) < len(gpus)
    return new[0] if new and is_whole and is_unknown else None


def _successor_from(heir: Device, card: Device, seen: RunStep, later: RunStep) -> Device | None:
    """The new card, given the one in the old card's slot. None if the two may just have changed slots."""
    gpus, known = later.node.gpus, _slots(later.earlier_gpus)
    on_bus = {pci_slot(address) for address, pci_id in later.node.on_bus.items() if pci_id == card.pci_id}
    left_out = (on_bus if later.node.on_bus and card.pci_id else later.slots_on_bus or known) - _slots(gpus)
    neighbours = (old for old in later.earlier_gpus if not is_same_slot(old.pci_address, card.pci_address))
    if not any(_is_same_card(old, heir) for old in neighbours):
        return None if left_out - known else heir
    if left_out or not all(gpu.uuid or gpu.serial for gpu in gpus):
        return None
    for _ in gpus:  # on to the card that took the neighbour's old slot, until one is new
        was = next((old for old in seen.node.gpus if _is_same_card(old, heir)), None)
        heir = (was and _in_slot_of(was, later)) or heir
    return heir


def _slots(gpus: Sequence[Device]) -> set[str]:
    return {pci_slot(gpu.pci_address) for gpu in gpus if gpu.pci_address}


def _in_slot_of(card: Device, step: RunStep) -> Device | None:
    return next((gpu for gpu in step.node.gpus if is_same_slot(gpu.pci_address, card.pci_address)), None)


def in_other_mode(card: Device, later: RunStep) -> Device | None:
    """An AMD card that was or is partitioned, in a later run. Only its serial is the same in every mode."""
    own = [gpu for gpu in later.node.devices if gpu.kind == "rocm" and gpu.serial == card.serial]
    return own[0] if card.serial and len(_slots(own)) == 1 and (card.partition or own[0].partition) else None


def was_removed(card: Device, later: RunStep) -> bool:
    """Whether its slot is empty. A run may also just leave a GPU out, so only the PCI bus can tell."""
    is_off_the_bus = pci_slot(card.pci_address) not in later.slots_on_bus
    return bool(later.slots_on_bus and card.pci_address) and is_off_the_bus and not _has_card(later, card)


def _has_card(step: RunStep, card: Device) -> bool:
    return any(_is_same_card(card, gpu) for gpu in step.node.gpus)


def _is_same_card(old: Device, new: Device) -> bool:
    """A card that cannot be told from the old one is taken to be it."""
    if old.serial and new.serial:
        return old.serial == new.serial
    if card_uuid(old) and card_uuid(new) and (old.partition == new.partition or old.kind == "cuda"):
        return card_uuid(old) == card_uuid(new)
    return pci_slot(old.pci_address) == pci_slot(new.pci_address)


def has_new_parts(seen: RunStep, later: RunStep, *, every_card: bool) -> bool:
    """Whether a machine has been repaired of a fault that named no card: some or all its cards are new."""
    swapped = [successor(gpu, seen, later) is not None for gpu in seen.node.gpus]
    if every_card:
        return bool(swapped) and all(swapped)
    return any(swapped) or boards_differ(seen.node, later.node)
