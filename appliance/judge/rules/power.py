"""How near to its power limit each GPU came in the burns."""

from collections.abc import Iterator

from appliance.judge import standard
from appliance.judge.evidence import NodeEvidence
from appliance.judge.model import Check, PowerReached, check

LEAST_PCT = 75.0  # as in DCGM's targeted power test, which also goes by the highest reading


def power_reached(node: NodeEvidence) -> list[PowerReached]:
    """Leaves out a GPU whose power or limit is not known, such as a slice of a card."""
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


def power_checks(node: NodeEvidence, reached: list[PowerReached]) -> Iterator[Check]:
    if node.on_cpu:
        return
    known = {one.gpu for one in reached}
    for gpu in node.devices:
        if gpu.index not in known:
            yield check(
                "power-reached", "NOT_CHECKED", "its power in a burn, or its limit, is not known", on=gpu
            )
    lowest_first = sorted(reached, key=lambda one: one.share_pct)
    low = [one for one in lowest_first if one.share_pct < LEAST_PCT]
    for one in low or lowest_first[:1]:
        message = f"it reached {one.share_pct:.1f}% of its power limit of {one.limit_w:g} W"
        if low:
            message += ", so the burns proved little about its power supply and cooling"
        elif len(reached) > 1:
            message += ", the least of any"
        gpu = node.device(one.gpu)
        yield check(
            "power-reached",
            "NOTE" if low else "PASS",
            message,
            on=gpu,
            measured=one.share_pct,
            limit=LEAST_PCT,
        )
