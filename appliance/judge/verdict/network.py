"""What the result that has all of a run's links knows, beyond its own node."""

from collections.abc import Iterable
from dataclasses import replace

from appliance.judge.evidence import NodeEvidence
from appliance.judge.fabric.maps import maps_of
from appliance.judge.fabric.measured import MeasuredFabric
from appliance.judge.model import Check
from appliance.judge.rules.engine import node_checks
from appliance.judge.rules.fabric import fabrics, nvlink_between_nodes
from appliance.judge.rules.judged import JudgedNetwork, JudgedNode, PeerLinks, Span
from appliance.judge.rules.network import line_rate
from appliance.judge.rules.pairs import slow_pairs
from appliance.judge.rules.switches import switch_checks
from appliance.judge.spec.model import Spec
from appliance.results.store import node_folder

NEED_ALL_LINKS = {rule.name for rule in (slow_pairs, line_rate, nvlink_between_nodes)}


def network_of(node: NodeEvidence, spec: Spec) -> JudgedNetwork | None:
    """Only node 0's result has the whole of a row of links. Any node's has all of `pairs-multinode`."""
    rows = fabrics(node) if node.wrote_result else ()
    whole = [one for one in rows if one.row.plan == "nodes" and (node.result.nodes or not one.row.of_links)]
    if not whole:
        return None
    maps = [grid for one in whole for grid in maps_of(one)]
    return JudgedNetwork(switch_checks(whole, spec), maps, {}, {one.row.name: _span(one) for one in whole})


def _span(fabric: MeasuredFabric) -> Span:
    hosts = frozenset(
        fabric.hosts[end.node] for end, best in zip(fabric.ends, fabric.best, strict=True) if best
    )
    return Span(hosts, bool(fabric.arrays.tiers), float(fabric.by_bandwidth.usual.min()))


def has_only_own_links(node: NodeEvidence) -> bool:
    rows = (one.row for one in fabrics(node))
    return node.rank > 0 and node.wrote_result and any(row.plan == "nodes" and row.of_links for row in rows)


def with_peer_links(first: JudgedNode, peers: Iterable[NodeEvidence], spec: Spec) -> JudgedNode:
    """Node 0, with its view of the links of nodes that are otherwise judged from their own folders."""
    if not first.network:
        return first
    found = {
        (node_folder(first.run_name, peer.rank), peer.machine.hostname): PeerLinks(
            [one for one in node_checks(peer, spec, only=NEED_ALL_LINKS) if _is_shared(one, first)],
            peer.attachments,
        )
        for peer in peers
    }
    return replace(first, network=first.network._replace(peers=found))


def seen_from_node_0(node: JudgedNode, links: PeerLinks) -> JudgedNode:
    kept = (one for one in node.checks if one.name not in NEED_ALL_LINKS or not _is_shared(one, node))
    evidence = replace(node.claim_evidence, attachments=links.attachments)
    return replace(node, checks=[*kept, *links.checks], claim_evidence=evidence, has_only_own_links=False)


def _is_shared(check: Check, node: JudgedNode) -> bool:
    row = node.claim_evidence.rows.get(check.row or "")
    return bool(row and row.claimed.plan == "nodes")
