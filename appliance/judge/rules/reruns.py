"""The rule on what a machine's newer run leaves open of an older one."""

from collections.abc import Iterator

from appliance.judge.identity import card_uuid
from appliance.judge.model import outcome
from appliance.judge.rules.judged import JudgedNode
from appliance.judge.rules.registry import Rule, Ruling
from appliance.judge.rules.run import wrong_result
from appliance.words import encodable, some

RUN_ON_ALL = "Run it on every GPU, or leave the older run out."


@Rule("replaced", "rerun", "load", component="run")
def replaced(newer: JudgedNode, older: JudgedNode) -> Iterator[Ruling]:
    """A NOTE if a newer run replaced an older one. INCONCLUSIVE if the newer has fewer GPUs or leaves one
    of the older's out, or if the older read wrong data from storage.
    """
    name = encodable(older.run)
    message = f"this run replaces the older {name}, whose verdict was {outcome(older.checks)}"
    yield Ruling("NOTE", message, "Ask what was repaired.")
    if any(one.name == wrong_result.name and one.component == "storage" for one in older.checks):
        message = f"in the older {name}, the storage gave back other data than was written"
        next_step = "If that storage has been replaced, leave the older run out."
        yield Ruling("INCONCLUSIVE", message, next_step, component="storage")
    if len(newer.uuids) < len(older.uuids):
        message = f"this run has {len(newer.uuids)} GPUs, and the older {name} had {len(older.uuids)}"
        yield Ruling("INCONCLUSIVE", message, RUN_ON_ALL)
    elif left_out := _left_out(newer, older):
        message = f"this run did not test the GPU at {some(left_out)}, which the older {name} had"
        yield Ruling("INCONCLUSIVE", message, RUN_ON_ALL)


def _left_out(newer: JudgedNode, older: JudgedNode) -> list[str]:
    """The addresses of the older run's GPUs that are still on the bus, and that the newer was not given."""
    untested = {gpu.pci_address for gpu in older.gpus if card_uuid(gpu) not in newer.uuids} - newer.addresses
    return [address for address in newer.on_bus if address in untested]
