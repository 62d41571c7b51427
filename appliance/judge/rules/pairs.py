"""Checks of the rows that measure each pair of GPUs in a node."""

from collections import Counter
from collections.abc import Iterator, Sequence

from appliance.groups import gathered
from appliance.hardware.model import Device
from appliance.judge import standard
from appliance.judge.evidence import NodeEvidence
from appliance.judge.kinds import is_in_a_slot, path_kind
from appliance.judge.model import Status, amount
from appliance.judge.rules.causes import cause_of
from appliance.judge.rules.link_floors import board_card, pcie_floor
from appliance.judge.rules.load import link_under_load
from appliance.judge.rules.registry import OURS, RetestPlan, Rule, Ruling
from appliance.judge.rules.remedies import LINKS
from appliance.judge.spec.model import Spec
from appliance.results.details import slow_links
from appliance.results.measures import CaseResult
from appliance.results.model import Row
from appliance.words import some

PATH = "Check the slots, bridges and PCIe switches between those GPUs."


@Rule(
    "links",
    "node",
    "load",
    "Check what joins those GPUs: the cables and adapters, or within a node the board.",
    "cabling",
    source=OURS,
    component="links",
    retest=RetestPlan("burn", limit_as="minimum"),
)
def slow_pairs(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """FAIL if a pair of a node's GPUs is [slow](multi-gpu.md#collectives) against the pairs with the
    same kind of path, or an NVLink pair is slower than PCIe. A NOTE if the paths were not recorded. Through
    adapters and between nodes, FAIL if all the links of a port or a node are [slow](fabric.md#what-is-named).
    INCONCLUSIVE if a GPU had no link measured.
    """
    for row in node.rows.values():
        if row.plan != "nodes" and any(case.members for case in row.cases) and not standard.is_toy(row):
            yield from _pairs(node, row, spec)


def _pairs(node: NodeEvidence, row: Row, spec: Spec) -> Iterator[Ruling]:
    links = [case for case in row.cases if case.members]
    own = {f"rank {one.rank}": node.device(one.device) for one in row.devices if one.rank is not None}
    at_fault = slow_links(links)[0] if node.on_cpu else _slow_for_their_path(node, row, links, own, spec)
    next_step = LINKS if board_card(node, spec) else PATH
    against = f"against {amount(max(link.perf for link in links))} {row.unit}"
    every, bad = (Counter(member for link in group for member in link.members) for group in (links, at_fault))
    # Where every link is slow, no one GPU is to blame.
    culprits = {m for m in bad if bad[m] == every[m] > 1 and len(at_fault) < len(links)}
    for member in sorted(own.keys() & culprits):
        fastest, gpu = max(link.perf for link in at_fault if member in link.members), own[member]
        message = f"all its links are slow in {row.name}: {amount(fastest)} at most, {against}"
        cause = cause_of(node, row, gpu)
        yield Ruling("FAIL", message, next_step, on=gpu, row=row.name, measured=fastest, cause=cause)
    rest = [link for link in at_fault if not culprits.intersection(link.members)]
    status: Status = "FAIL" if rest else "NOTE"
    if not at_fault and not all(_path_class(node, link, own) for link in links):
        rest = slow_links(links)[0]
    if rest:
        labels = {member: gpu.label for member, gpu in own.items()}
        pairs = [
            f"{' with '.join(labels.get(m, m) for m in link.members)} at {amount(link.perf)}" for link in rest
        ]
        message = f"slow links in {row.name}: {some(pairs, '; ')}, {against}"
        yield Ruling(
            status, message, next_step, row=row.name, measured=rest[0].perf, cause=cause_of(node, row, None)
        )
    elif not culprits:
        yield Ruling("PASS", f"no link of this node stands out as slow in {row.name}", row=row.name)


def _slow_for_their_path(
    node: NodeEvidence, row: Row, links: Sequence[CaseResult], own: dict[str, Device], spec: Spec
) -> list[CaseResult]:
    if card := board_card(node, spec):
        is_built_in = standard.measures_hardware(row) and not standard.trial(node, row)
        least = pcie_floor(card).fail if card.form != "oam" and is_built_in else 0
        slow = slow_links(links)[0]
        return slow + [link for link in links if link.perf < least and link not in slow]
    groups = gathered((kind, link) for link in links if (kind := _path_class(node, link, own)))
    return [link for alike in groups.values() for link in slow_links(alike)[0]]


def _path_class(node: NodeEvidence, link: CaseResult, own: dict[str, Device]) -> object:
    """A key under which links are expected to be equally fast. A lesser slot makes another class."""
    gpus = [own[member] for member in link.members if member in own]
    kind = path_kind(node.machine, *gpus) if len(gpus) == 2 else None
    if kind is None or (kind[0] == "link" and gpus[0].kind == "rocm" and not is_in_a_slot(gpus[0])):
        return None  # KFD lists the xGMI peers of an MI250, but not how many links each has
    return kind if kind[0] == "link" else (kind, frozenset(link_under_load(node, gpu) for gpu in gpus))
