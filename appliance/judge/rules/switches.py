"""Checks of the network between nodes. Its faults are no node's, so they fail the fleet alone."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from appliance.hostlist import fold_hosts
from appliance.judge.fabric.locate import MUCH_SLOWER, NEARLY_ALL, SLOW_SHARE, usual_speed
from appliance.judge.fabric.measured import End, MeasuredFabric
from appliance.judge.fabric.model import SlowPart
from appliance.judge.model import Check, amount
from appliance.judge.rules.fabric import how_slow
from appliance.judge.rules.judged import JudgedFleet
from appliance.judge.rules.network import FABRIC
from appliance.judge.rules.registry import OURS, SPEC, RetestPlan, Rule, Ruling
from appliance.judge.spec.model import Spec
from appliance.words import counted, some

FEW = 0.25  # of the links between switches
MIN_PARTNERS = 3  # with which a node is slow, before it stands out
MAX_LISTED = 8  # hosts, before they are written as ranges
UPLINKS = "Check the cables from that switch to the level above, and the switches' error counters."
GIVE_LAYOUT = "Find the switch that they share. With --topology, bench names it."


def switch_checks(measured: Sequence[MeasuredFabric], spec: Spec) -> list[Check]:
    """These are made where the links are at hand. The fleet's rules then only pass them on."""
    through_adapters = [one for one in measured if not one.row.over_nvlink]
    return [
        *(slow_switch.check(ruling) for one in measured for ruling in _on_switches(one)),
        *(
            oversubscription.check(ruling)
            for one in through_adapters
            for ruling in _between_leaves(one, spec)
        ),
    ]


def _stored(fleet: JudgedFleet, rule: Rule) -> list[Ruling]:
    checks = (one for network in fleet.networks for one in network.checks if one.name == rule.name)
    return [
        Ruling(**{key: getattr(one, key) for key in Ruling._fields if key in Check.model_fields})
        for one in checks
    ]


@Rule(
    "switches",
    "fleet",
    "load",
    "Check that switch: its ports' rates, its error counters and its firmware.",
    "cabling",
    source=OURS,
    component="switch",
    retest=RetestPlan(FABRIC),
)
def slow_switch(fleet: JudgedFleet) -> list[Ruling]:
    """FAIL if all the links through a switch, or through its uplinks, are [slow](fabric.md#what-is-named).
    With no layout, if a group of nodes is slow with the rest. A path fails if it alone is below 75% of its
    like each time. A NOTE if such paths are many, or come and go. With no layout, INCONCLUSIVE if those
    nearly all lead to a few nodes. INCONCLUSIVE if several nodes' folders are
    given without node 0's, which alone has all the links.
    """
    found = _stored(fleet, slow_switch)
    alone = [name for name, node in fleet.nodes.items() if node.has_only_own_links]
    if len(alone) > 1:
        message = f"the links of {some(alone)} cannot be compared, as node 0's result of their run is missing"
        found.append(Ruling("INCONCLUSIVE", message, "Give node 0's folder too."))
    return found


@Rule(
    "max_oversubscription",
    "fleet",
    "load",
    "Ask the vendor for the uplinks that were ordered, and check those that are there.",
    "cabling",
    source=SPEC,
    component="switch",
    spec_keys=("max_oversubscription",),
    retest=RetestPlan(FABRIC),
)
def oversubscription(fleet: JudgedFleet) -> list[Ruling]:
    """FAIL if links under one leaf are faster than those between leaves by more than this ratio and 10%.
    INCONCLUSIVE if the runs cannot show the ratio. Any oversubscription is a NOTE if the spec lacks the key.
    """
    found = _stored(fleet, oversubscription)
    if found or fleet.spec.max_oversubscription is None:
        return found
    if fleet.alone:
        return [
            Ruling("NOT_CHECKED", "only node 0's result of a run over several nodes shows oversubscription")
        ]
    message = f"no run has the links of {FABRIC}, so the oversubscription is unknown"
    return [Ruling("INCONCLUSIVE", message, "Run it with --nodes and --topology, and give node 0's folder.")]


def _on_switches(fabric: MeasuredFabric) -> Iterator[Ruling]:
    found = [_on_part(fabric, part) for part in fabric.slow_parts if part.kind not in ("port", "node")]
    found += _on_paths(fabric)
    name = fabric.row.name
    yield from found or [Ruling("PASS", f"no switch stands out as slow in {name}", row=name)]


def _listed(hosts: Sequence[str]) -> str:
    return ", ".join(hosts) if len(hosts) <= MAX_LISTED else fold_hosts(hosts)


def _on_part(fabric: MeasuredFabric, part: SlowPart) -> Ruling:
    slow = how_slow(fabric, part)
    hosts, ends = fabric.hosts_behind(part), [fabric.ends[end] for end in part.ends]
    is_whole = len(ends) == sum(len(fabric.ends_of[rank]) for rank in {end.node for end in ends})
    rails = ", ".join(str(device) for device in sorted({end.device for end in ends}))
    of_gpus = "" if is_whole else f"GPU {rails} of "
    switch = _switch_name(fabric, part) if part.kind in ("uplinks", "switch") else None
    if switch and part.kind == "switch":
        subject, next_step = f"all the links through {switch}", None
    elif switch:
        subject = f"the links over the uplinks of {switch}" + f" on rail {rails}" * part.one_rail
        next_step = UPLINKS
    else:
        others = " with the other nodes" * (part.kind in ("group", "uplinks"))
        subject, next_step = f"the links of {of_gpus}{_listed(hosts)}{others}", GIVE_LAYOUT
    message = f"{subject} {slow.message}" + "; they probably share a switch" * (not switch)
    switch = switch or f"the switch of {of_gpus}{fold_hosts(hosts)}"
    return slow._replace(message=message, next_step=next_step, switch=switch, hosts=tuple(hosts))


def _switch_name(fabric: MeasuredFabric, part: SlowPart) -> str:
    """Empty if the layout is one that the speeds suggest."""
    tier = fabric.by_bandwidth.tiers[part.level]
    return some(tier.switches[tier.group[part.ends[0]]])


def _on_paths(fabric: MeasuredFabric) -> Iterator[Ruling]:
    """The slow links whose ends are both sound."""
    links, found, row = fabric.links, fabric.by_bandwidth, fabric.row
    strays = found.strays[links.within(found.cleared)[found.strays]]
    slow = strays[links.speed[strays] < MUCH_SLOWER * found.usual[strays]]
    if not len(slow):
        return
    like = int(np.isin(found.hops, found.hops[slow]).sum())
    is_steady = not fabric.is_uneven and len(strays) < FEW * like
    certain = slow[((links.times[slow] > 1) | (not row.of_links)) & (is_steady | (links.speed[slow] == 0))]
    shown = sorted(certain if len(certain) else slow, key=lambda link: links.speed[link])
    pairs = [[fabric.ends[side[link]] for side in (links.first, links.second)] for link in shown]
    texts = [
        f"{fabric.hosts[one.node]} with {fabric.hosts[other.node]} on rail {one.rail} at {amount(speed)}"
        for speed, (one, other) in zip(links.speed[shown], pairs, strict=True)
    ]
    message = (
        f"{counted(len(shown), 'path')} of {like:,} in {row.name} fell short, though the ports at both ends "
        f"are sound: {some(texts, '; ')}, against {amount(found.usual[shown[0]])} {row.unit}"
    )
    if not len(certain) and not fabric.arrays.tiers and (common := _common_ends(fabric, pairs)):
        message += f"; nearly all have an end on {_listed(common)}"
        next_step = "Their uplinks may be slow. Run it with --topology."
        yield Ruling("INCONCLUSIVE", message, next_step, row=row.name)
    elif not len(certain):
        next_step = "Routes may collide. Check adaptive routing."
        yield Ruling("NOTE", message, next_step, row=row.name, action="configure")
    else:
        hosts = tuple(dict.fromkeys(fabric.hosts[end.node] for pair in pairs for end in pair))
        next_step = "Trace the route of such a pair, and check the cables between its switches."
        lowest = float(links.speed[shown[0]])
        yield Ruling("FAIL", message, next_step, row=row.name, measured=lowest, hosts=hosts)


def _common_ends(fabric: MeasuredFabric, pairs: Sequence[Sequence[End]]) -> list[str]:
    """The few hosts that nearly all these paths lead to. Empty if the paths are scattered."""
    nodes = {frozenset(end.node for end in pair) for pair in pairs}
    partners = Counter(node for pair in nodes for node in pair)
    chosen: list[int] = []
    left = nodes
    for node, count in partners.most_common(len(fabric.hosts) // 3):
        if count >= MIN_PARTNERS and len(left) > (1 - NEARLY_ALL) * len(nodes):
            chosen.append(node)
            left = {pair for pair in left if node not in pair}
    return (
        [fabric.hosts[node] for node in sorted(chosen)] if len(left) <= (1 - NEARLY_ALL) * len(nodes) else []
    )


def _between_leaves(fabric: MeasuredFabric, spec: Spec) -> Iterator[Ruling]:
    found, row, most = fabric.by_bandwidth, fabric.row, spec.max_oversubscription
    speeds = {
        int(hops): usual_speed(fabric.links.speed[found.hops == hops]) for hops in np.unique(found.hops)
    }
    within = speeds.pop(0, None)
    between = [
        *((speed, hops) for hops, speed in speeds.items() if speed),
        *((one.speed, one.level + 1) for one in found.crowded),
    ]
    if not within or not between:
        if most and fabric.arrays.tiers and not between:
            yield Ruling(
                "NOT_APPLICABLE", "all the links that were measured lie under one leaf", row=row.name
            )
        elif most:
            lack = (
                "no two nodes that were paired share a leaf"
                if fabric.arrays.tiers
                else "the layout is unknown"
            )
            next_step = "Run it with --topology, on two nodes or more of a leaf."
            yield Ruling(
                "INCONCLUSIVE", f"{row.name} shows no oversubscription, as {lack}", next_step, row=row.name
            )
        return
    speed, hops = min(between)
    ratio, groups = within / speed, [some(names) for names in found.tiers[hops - 1].switches]
    where = " and ".join(groups) if len(groups) == 2 else "leaves" if hops == 1 else "pods"
    if not any(groups):  # the speeds suggest them, and no layout names them
        where = "groups of nodes"
    message = (
        f"links between {where} carry {amount(speed)} {row.unit} in {row.name}, and those under one leaf "
        f"{amount(within)}: an oversubscription of {ratio:.2g} to 1"
    )
    ruling = Ruling("PASS", message, row=row.name, measured=ratio, limit=most)
    if SLOW_SHARE * ratio > (most or 1):
        switch = f"the uplinks between {where}"
        if most:
            yield ruling._replace(
                status="FAIL", message=f"{message}, where the spec allows {most:g}", switch=switch
            )
        else:
            next_step = "See that the order allows it, and put it in the spec as max_oversubscription."
            yield ruling._replace(status="NOTE", next_step=next_step, action="configure", switch=switch)
    elif most and not fabric.arrays.tiers:
        yield ruling._replace(
            status="INCONCLUSIVE", message=f"{message} at least", next_step="Give --topology."
        )
    elif most:
        yield ruling
