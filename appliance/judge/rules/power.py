"""How near to its power limit each GPU came in the burns."""

from collections.abc import Iterator

from appliance.judge import standard
from appliance.judge.evidence import NodeEvidence
from appliance.judge.model import PowerReached
from appliance.judge.rules.registry import DCGM, GPUS, Rule, Ruling
from appliance.judge.spec.model import Spec

LEAST_PCT = 75.0  # as in DCGM's targeted power test, which also goes by the highest reading


def power_reached(node: NodeEvidence) -> list[PowerReached]:
    """Each GPU's highest power in the burns. One whose power or limit is unknown is left out."""
    burns, found = standard.soak_names(node), []
    for gpu in node.devices:
        limits_w = [snapshot.power_limit_w for pair in node.snapshots(gpu) for snapshot in pair[:2]]
        limit_w = max(filter(None, limits_w), default=gpu.power_limit_w)
        read = [
            (seen.max_power_w, row) for row, seen in node.windows(gpu) if row in burns and seen.max_power_w
        ]
        if read and limit_w:
            power_w, row = max(read, key=lambda one: one[0])
            share_pct = 100 * power_w / limit_w
            found.append(
                PowerReached(gpu=gpu.index, row=row, power_w=power_w, limit_w=limit_w, share_pct=share_pct)
            )
    return found


@Rule("power-reached", "node", "load", source=DCGM, vendors=GPUS)
def power_in_the_burns(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """A NOTE if a GPU's highest reading in the burns is below 75% of its power limit."""
    reached = power_reached(node)
    known = {one.gpu for one in reached}
    for gpu in node.devices:
        if gpu.index not in known:
            yield Ruling("NOT_CHECKED", "its power in a burn, or its limit, is not known", on=gpu)
    lowest_first = sorted(reached, key=lambda one: one.share_pct)
    low = [one for one in lowest_first if one.share_pct < LEAST_PCT]
    for one in low or lowest_first[:1]:
        message = f"it reached {one.share_pct:.1f}% of its power limit of {one.limit_w:g} W"
        if low:
            message += ", so the burns proved little about its power supply and cooling"
        elif len(reached) > 1:
            message += ", the least of any"
        gpu = node.device(one.gpu)
        yield Ruling("NOTE" if low else "PASS", message, on=gpu, measured=one.share_pct, limit=LEAST_PCT)
