"""Several runs of one machine: the newest stands for it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from appliance.judge.model import Check, check, outcome
from appliance.judge.rules.digests import digest_checks
from appliance.judge.verdict.node import JudgedNode
from appliance.words import encodable


def marks(node: JudgedNode) -> list[object]:
    """What no other machine has. Without GPUs, the ranks of one trial may share a host."""
    if node.uuids:
        return [*node.uuids, *filter(None, [node.board])]
    return [(node.board or node.hostname or (node.run_name, node.started), node.rank)]


def newest_runs(nodes: Sequence[JudgedNode]) -> list[JudgedNode]:
    """In the order given. Each says which runs it has replaced."""
    kept: dict[int, JudgedNode] = {}
    replaced: list[JudgedNode] = []
    holders: dict[object, list[int]] = defaultdict(list)
    for place, node in sorted(enumerate(nodes), key=lambda pair: pair[1].started or "", reverse=True):
        related = (other for mark in marks(node) for other in holders[mark])
        newer = next((other for other in related if _replaces(kept[other], node)), None)
        if newer is None:
            kept[place] = node
            for mark in marks(node):
                holders[mark].append(place)
        else:
            replaced.append(node)
            kept[newer] = replace(kept[newer], checks=[*kept[newer].checks, *_left_behind(kept[newer], node)])
    wrong = {
        card: found
        for older in _outvoted(replaced, list(kept.values()))
        for card, found in _wrong_answers(older)
    }
    return [replace(node, checks=[*node.checks, *_carried(node, wrong)]) for _, node in sorted(kept.items())]


def _outvoted(replaced: Sequence[JudgedNode], kept: Sequence[JudgedNode]) -> list[JudgedNode]:
    """The replaced runs, with their digests put to the fleet's vote. A card votes once for each digest."""
    seen = {(one.peers, one.gpu.uuid, one.digest) for node in kept for one in node.answers}
    unseen = []
    for node in replaced:
        votes = {(one.peers, one.gpu.uuid, one.digest): one for one in node.answers}
        unseen.append([one for vote, one in votes.items() if vote not in seen])
        seen |= votes.keys()
    if not any(unseen):
        return list(replaced)
    found = digest_checks([*unseen, *(node.answers for node in kept)])
    return [replace(node, checks=[*node.checks, *own]) for node, own in zip(replaced, found, strict=False)]


def _replaces(newer: JudgedNode, older: JudgedNode) -> bool:
    """Two halves of one board do not replace each other, and nor do machines that swapped one card."""
    if not older.started or newer.started == older.started:
        return False
    shared = set(newer.uuids) & set(older.uuids)
    if not older.uuids or 2 * len(shared) > len(set(older.uuids)):
        return True
    if newer.board and older.board and newer.board != older.board:
        return False
    same_slots = {gpu.pci_address for gpu in newer.gpus} & {gpu.pci_address for gpu in older.gpus}
    # Some makers give all their boards one UUID, so that alone does not make two runs one machine's.
    return bool(same_slots) and newer.hostname == older.hostname and bool(newer.hostname or shared)


def _left_behind(newer: JudgedNode, older: JudgedNode) -> Iterator[Check]:
    name = encodable(older.run)
    message = f"this run replaces the older {name}, whose verdict was {outcome(older.checks)}"
    yield check("replaced", "NOTE", message, "Ask what was repaired.")
    if any(one.name == "wrong-result" and one.component == "storage" for one in older.checks):
        message = f"in the older {name}, the storage gave back other data than was written"
        next_step = "If that storage has been replaced, leave the older run out."
        yield check("replaced", "INCONCLUSIVE", message, next_step).model_copy(
            update={"component": "storage"}
        )
    if len(set(newer.uuids)) < len(set(older.uuids)):
        message = (
            f"this run has {len(set(newer.uuids))} GPUs, and the older {name} had {len(set(older.uuids))}"
        )
        yield check("replaced", "INCONCLUSIVE", message, "Run it on every GPU, or leave the older run out.")


def _wrong_answers(older: JudgedNode) -> Iterator[tuple[str, tuple[str, Check]]]:
    """By the UUID of the card. A loss that is not finite is a wrong answer too."""
    cards = {gpu.index: gpu.parent_uuid or gpu.uuid for gpu in older.gpus}
    for one in older.checks:
        is_wrong = one.name in ("wrong-result", "rows", "digests") and one.action == "replace"
        if is_wrong and one.gpu and (card := cards.get(one.gpu.index)):
            yield card, (encodable(older.run), one)


def _carried(node: JudgedNode, wrong: dict[str, tuple[str, Check]]) -> Iterator[Check]:
    """A wrong answer follows its card, into whichever node has it now."""
    for card, gpu in {gpu.parent_uuid or gpu.uuid or "": gpu for gpu in node.gpus}.items():
        if card in wrong:
            run, one = wrong[card]
            yield check("wrong-result", "FAIL", f"in the older {run}, {one.text}", on=gpu, row=one.row)
