"""Rules that every node of a fleet is there, and is there once."""

from collections import defaultdict
from collections.abc import Iterator

from appliance.judge.identity import are_in_other_slots, have_one_board
from appliance.judge.model import Status
from appliance.judge.rules.judged import JudgedFleet, JudgedNode
from appliance.judge.rules.registry import SPEC, Rule, Ruling
from appliance.words import counted, encodable

MAX_UNREAD_NAMED = 20


@Rule("left-out", "fleet", "snapshot", component="folder")
def left_out(fleet: JudgedFleet) -> Iterator[Ruling]:
    """INCONCLUSIVE if [an archive or a damaged run](qualify.md#folders-of-runs) is among the runs."""
    if unread := fleet.unread:  # any of it may be the run of a faulty node
        message = "; ".join(one.reason.rstrip(".") for one in unread[:MAX_UNREAD_NAMED])
        if len(unread) > MAX_UNREAD_NAMED:
            message += f"; and {len(unread) - MAX_UNREAD_NAMED} more, which --json lists"
        next_step = (
            "Unpack it, or ask for the whole run folder. If it is no part of this order, move it away."
        )
        yield Ruling("INCONCLUSIVE", message, next_step, measured=len(unread), limit=0)


@Rule(
    "nodes",
    "fleet",
    "snapshot",
    "Give one run for each node, and ask for any that is missing.",
    "rerun",
    source=SPEC,
    component="fleet",
)
def node_count(fleet: JudgedFleet) -> Iterator[Ruling]:
    """FAIL if one run was given twice, or the number of nodes is not the spec's `nodes`. NOT_CHECKED when one
    node judges its own new run. INCONCLUSIVE for a new run on several nodes, but fewer than were ordered.
    """
    nodes, spec = list(fleet.nodes.values()), fleet.spec
    holders: dict[object, JudgedNode] = {}
    on_board: dict[str | None, list[JudgedNode]] = defaultdict(list)
    count = len(nodes)
    for name, node in fleet.nodes.items():
        marks = [*sorted(node.uuids), node.machine]
        related = [holders[mark] for mark in marks if mark in holders]
        if node.board.uuid:  # two virtual machines or containers may each have a part of one board
            parts = (other for other in on_board[node.board.uuid] if are_in_other_slots(node, other))
            related += [other for other in parts if have_one_board(node, other)]
            on_board[node.board.uuid].append(node)
        holders |= {mark: node for mark in marks if mark not in holders}
        if related:
            found = _overlap(node, related[0])
            count -= found.status != "INCONCLUSIVE"
            yield found._replace(node=name)
    # A run with no GPU UUIDs may be from the same machine as a run of its host name that has them.
    with_uuids = {node.hostname for node in nodes if node.uuids}
    unknown = sum(
        not node.uuids and (node.hostname in with_uuids or not (node.board.uuid or node.hostname))
        for node in nodes
    )
    if fleet.alone and (spec.nodes or 1) > 1:
        message = f"this is one node, and the spec orders {spec.nodes}"
        yield Ruling("NOT_CHECKED", message, "Give all their runs.", measured=1, limit=spec.nodes)
    elif fleet.new_run and count == nodes[0].run_nodes < (spec.nodes or 0):
        message = f"this run has {count} of the {spec.nodes} nodes that were ordered"
        next_step = "Put it in one folder with the other nodes' runs, and give that to `bench qualify`."
        yield Ruling("INCONCLUSIVE", message, next_step, measured=count, limit=spec.nodes)
    elif spec.nodes is not None:
        status: Status = (
            "FAIL" if count != spec.nodes else "INCONCLUSIVE" if unknown and count > 1 else "PASS"
        )
        message = f"{counted(count, 'distinct node')} where {spec.nodes} were ordered"
        if count < spec.nodes:
            message += f": {spec.nodes - count} missing"
        if status == "INCONCLUSIVE":
            message += f"; {unknown} have no UUID or name of their own to tell them apart"
        yield Ruling(status, message, node_count.remedy, measured=count, limit=spec.nodes)
    elif count == len(nodes) > 1:
        yield Ruling("PASS", f"{count} nodes, none of them twice", measured=count)


def _overlap(node: JudgedNode, first: JudgedNode) -> Ruling:
    """The ruling on two runs that share a GPU or a board, and of which neither has replaced the other."""
    both = f"{encodable(node.run)} and {encodable(first.run)}"
    if node.uuids and not node.uuids & first.uuids:
        return Ruling("NOTE", f"{both} have the same board, and count as one node")
    if node.started and first.started and node.started != first.started:
        next_step = "Run again on the machine that the GPU came from."
        return Ruling("INCONCLUSIVE", f"{both} share a GPU, which was moved between them", next_step)
    same = "GPU UUIDs" if node.uuids else "machine"
    return Ruling("FAIL", f"{both} have the same {same}: one node was sent twice")
