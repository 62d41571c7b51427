"""Rules that the machines and cards are the ones that the spec names."""

from collections.abc import Iterator

from appliance.groups import group_by
from appliance.hostlist import is_host, short_name
from appliance.judge.identity import BOARD_SERIALS
from appliance.judge.model import Status
from appliance.judge.rules.judged import JudgedFleet, JudgedNode
from appliance.judge.rules.registry import SPEC, Rule, Ruling
from appliance.words import counted, some

ASK = "Ask the vendor for the listed part, or for a corrected packing list."


def missing_hosts(fleet: JudgedFleet) -> list[str]:
    """The spec's hosts from which there is no run."""
    present = group_by((node.hostname for node in fleet.nodes.values() if node.hostname), short_name)
    wanted = fleet.spec.hosts or ()
    return [one for one in wanted if not any(is_host(name, one) for name in present[short_name(one)])]


def _of_a_part(fleet: JudgedFleet) -> Status:
    """The status of a check that finds something missing. A new run need not have the whole order."""
    return "NOT_CHECKED" if fleet.alone else "INCONCLUSIVE" if fleet.new_run else "FAIL"


@Rule("hosts", "fleet", "snapshot", "Ask for their runs.", "rerun", source=SPEC, component="fleet")
def hosts(fleet: JudgedFleet) -> Iterator[Ruling]:
    """FAIL if one of the spec's `hosts` has no run. A NOTE on a node that the list lacks."""
    if not (wanted := fleet.spec.hosts):
        return
    short = set(map(short_name, wanted))
    for name, node in fleet.nodes.items():
        if short_name(node.hostname or "") not in short:
            yield Ruling("NOTE", "it is not among the spec's hosts", "Check its host name.", node=name)
    missing = missing_hosts(fleet)
    message = (
        f"no run came from {_all(missing)}" if missing else f"all {counted(len(wanted), 'host')} have a run"
    )
    status: Status = _of_a_part(fleet) if missing else "PASS"
    yield Ruling(status, message, hosts.remedy, measured=len(wanted) - len(missing), limit=len(wanted))


def _all(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= 100 else some(names)


@Rule("serials", "fleet", "snapshot", ASK, source=SPEC, spec_keys=("serials",))
def serials(fleet: JudgedFleet) -> Iterator[Ruling]:
    """FAIL if one of the spec's `serials` is in no node, or if a card or a chassis is not on that list while
    others are. A NOTE for a card that took the place of a listed one. INCONCLUSIVE if serials are unread.
    """
    listed = {serial.casefold(): serial for serial in fleet.spec.serials or ()}
    if not listed:
        return
    nodes = fleet.nodes
    of_cards = {serial.casefold() for node in nodes.values() for serial in node.serials}
    of_chassis = {serial for node in nodes.values() for serial in _chassis(node)}
    found, unread = of_cards | of_chassis, 0
    for name, node in nodes.items():
        for gpu in node.gpus if of_cards & listed.keys() else ():
            if not gpu.serial:
                yield Ruling("INCONCLUSIVE", "its serial could not be read", on=gpu, node=name)
            elif gpu.serial.casefold() not in listed:
                old = _listed_before(gpu.serial, fleet, listed)
                found.add((old or "").casefold())
                message = f"its serial {gpu.serial} is not on the packing list"
                message += f"; it took the place of {old}, which is" if old else ""
                yield Ruling("NOTE" if old else "FAIL", message, on=gpu, measured=gpu.serial, node=name)
        if of_chassis & listed.keys() and (own := _chassis(node)) and not own & listed.keys():
            message = f"its chassis, {min(own).upper()}, is not on the packing list"
            yield Ruling("FAIL", message, node=name, component="host")
        unread += not _chassis(node) or any(not gpu.serial for gpu in node.gpus)
    missing = [serial for key, serial in listed.items() if key not in found]
    status: Status = "PASS"
    message = f"all {counted(len(listed), 'serial')} of the packing list are there"
    if missing:
        status = "INCONCLUSIVE" if unread and not fleet.alone else _of_a_part(fleet)
        message = f"no node has {_all(missing)} of the packing list"
        message += f"; {counted(unread, 'node')} did not give every serial, which needs root" * bool(unread)
    yield Ruling(
        status,
        message,
        ASK,
        measured=len(listed) - len(missing),
        limit=len(listed),
        action="rerun",
        component="fleet",
    )


def _chassis(node: JudgedNode) -> set[str]:
    return {serial.casefold() for part in BOARD_SERIALS if (serial := getattr(node.board, part))}


def _listed_before(serial: str, fleet: JudgedFleet, listed: dict[str, str]) -> str | None:
    """The listed card whose place this one took, perhaps after others did."""
    for _ in fleet.replaced_serials:
        serial = fleet.replaced_serials.get(serial, "")
        if not serial or serial.casefold() in listed:
            return serial or None
    return None
