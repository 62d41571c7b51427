"""Rules that the nodes of a fleet are alike, and that they reach each other."""

from collections import Counter
from collections.abc import Iterator, Sequence

from appliance.hardware.model import Device
from appliance.judge.comparability import distinct
from appliance.judge.identity import card_count
from appliance.judge.model import Status
from appliance.judge.rules.judged import JudgedFleet
from appliance.judge.rules.network import transport
from appliance.judge.rules.registry import OURS, RetestPlan, Rule, Ruling
from appliance.judge.rules.remedies import EVERY_GPU
from appliance.words import counted


@transport.also("fleet", "load")
def untested_network(fleet: JudgedFleet) -> Iterator[Ruling]:
    """The nodes that ran no job with the others. Ports that are up do not show that they reach each other."""
    count, untested = len(fleet.nodes), [name for name, node in fleet.nodes.items() if not node.joined_others]
    if count < 2 or not fleet.spec.orders_network:
        return
    command = f"bench qualify --nodes {count} --node-rank R --rendezvous NODE0:29400"
    next_step = f"On each node, run `{command}`, with the spec."
    if len(untested) == count:
        yield Ruling("INCONCLUSIVE", "a network was ordered, and no row ran between the nodes", next_step)
    else:
        message = "a network was ordered, and this node ran no row between nodes"
        yield from (Ruling("INCONCLUSIVE", message, next_step, node=name) for name in untested)


@Rule(
    "fleet-alike",
    "fleet",
    "snapshot",
    EVERY_GPU,
    "configure",
    source=OURS,
    retest=RetestPlan(None, limit_as="gpus.count"),
)
def alike_nodes(fleet: JudgedFleet) -> Iterator[Ruling]:
    """FAIL if a node has fewer GPUs than the rest. A different model, VBIOS or driver is a NOTE."""
    # Nodes of another model are named for that alone, and are then set against each other.
    listed = {name: node.gpus for name, node in fleet.nodes.items() if node.gpus}
    models = {name: _distinct(gpus, "model") for name, gpus in listed.items()}
    yield from _odd_ones(models, "GPUs are")
    for model in dict.fromkeys(models.values()):
        same = {name: gpus for name, gpus in listed.items() if models[name] == model}
        yield from _odd_ones({name: _distinct(gpus, "vbios") for name, gpus in same.items()}, "VBIOS is")
        yield from _odd_ones({name: _distinct(gpus, "driver") for name, gpus in same.items()}, "driver is")
        if fleet.spec.gpus.count is None:
            yield from _odd_counts({name: card_count(gpus) for name, gpus in same.items()})


def _distinct(gpus: Sequence[Device], field: str) -> str:
    return distinct(getattr(gpu, field) for gpu in gpus) or ""


def _odd_ones(values: dict[str, str], what: str) -> Iterator[Ruling]:
    counts = Counter(filter(None, values.values()))
    usual = max(counts, key=lambda value: (counts[value], value), default=None)
    for name, value in values.items():
        if value and value != usual:
            message = f"its {what} {value}, and on {counted(counts[usual or ''], 'other node')} {usual}"
            next_step = "Ask the vendor to make the nodes alike, or put the agreed value in the spec."
            yield Ruling(
                "NOTE", message, next_step, measured=value, limit=usual, action="configure", node=name
            )


def _odd_counts(cards: dict[str, int]) -> Iterator[Ruling]:
    """The nodes with another number of GPUs. A fleet may mix fours and eights, but has no seven."""
    counts = Counter(cards.values())
    usual = max(counts, key=lambda count: (counts[count], count))
    for name, count in cards.items():
        if count != usual:
            short = count < usual and (2 * counts[usual] > len(cards) or usual % count)
            message = f"it has {counted(count, 'GPU')}, and the others have {usual}"
            status: Status = "FAIL" if short else "NOTE"
            yield Ruling(
                status, message, EVERY_GPU, measured=count, limit=usual, action="configure", node=name
            )
