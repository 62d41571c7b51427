"""Rules that every node of a fleet is there, and is there once."""

from collections import defaultdict
from collections.abc import Iterator

from appliance.judge.identity import are_in_other_slots, have_one_board, have_other_serials
from appliance.judge.model import Status
from appliance.judge.rules.judged import JudgedFleet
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
    holders: dict[object, str] = {}
    on_board: dict[str | None, list[str]] = defaultdict(list)
    count = len(nodes)
    for name, node in fleet.nodes.items():
        marks = [*sorted(node.uuids), node.machine]
        related = [holders[mark] for mark in marks if mark in holders]
        if node.board.uuid:  # two virtual machines or containers may each have a part of one board
            parts = (
                other for other in on_board[node.board.uuid] if are_in_other_slots(node, fleet.nodes[other])
            )
            related += [other for other in parts if have_one_board(node, fleet.nodes[other])]
            on_board[node.board.uuid].append(name)
        holders |= {mark: name for mark in marks if mark not in holders}
        if related:
            found, is_one_node = _overlap(name, related[0], fleet)
            count -= is_one_node
            yield found
    for run, copy in fleet.doubles:
        yield Ruling(
            "FAIL", f"{encodable(copy)} and {encodable(run)} are the same run: one node was sent twice"
        )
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
    elif count == len(nodes) > 1 and not fleet.doubles:
        yield Ruling("PASS", f"{count} nodes, none of them twice", measured=count)


def _overlap(name: str, other: str, fleet: JudgedFleet) -> tuple[Ruling, bool]:
    """The ruling on two standing runs that share a GPU's UUID or a board, and whether they are one node."""
    node, first = fleet.nodes[name], fleet.nodes[other]
    both, shared = f"{encodable(node.run)} and {encodable(first.run)}", node.uuids & first.uuids
    if node.uuids and not shared:
        return Ruling("NOTE", f"{both} have the same board, and count as one node", node=name), True
    same = "GPU UUIDs" if node.uuids else "machine"
    is_at_once = not (node.started and first.started) or node.started == first.started
    is_whole = shared in (node.uuids, first.uuids)
    is_copy = is_at_once and node.stated_rates == first.stated_rates
    if not is_copy and (have_other_serials(node, first) or (is_whole and min(node.runs, first.runs) > 1)):
        return Ruling("NOTE", f"{both} are two machines whose GPUs have cloned UUIDs", node=name), False
    if is_at_once:
        return Ruling("FAIL", f"{both} have the same {same}: one node was sent twice", node=name), True
    older = name if node.started_s < first.started_s else other
    if is_whole:
        message = f"{both} have the same {same}, so they are clones or one machine under two names"
        return Ruling("INCONCLUSIVE", message, "If they are one, leave the older run out.", node=older), False
    next_step = "Run again on the machine that the GPU came from."
    return Ruling(
        "INCONCLUSIVE", f"{both} share a GPU, which was moved between them", next_step, node=older
    ), False
