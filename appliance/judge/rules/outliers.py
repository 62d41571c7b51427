"""The rule that no node or GPU falls outside its fleet."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

from appliance.groups import gathered
from appliance.judge.model import Status, amount
from appliance.judge.rules.judged import JudgedFleet, Point
from appliance.judge.rules.limits import rate_rule
from appliance.judge.rules.registry import RetestPlan, Ruling
from appliance.judge.rules.remedies import SLOW
from appliance.results.statistics import MAD_TO_DEVIATION

MIN_NODES = 5  # in a group; the MAD of fewer is too rough
DEVIATIONS = 5  # a fleet has a hundred thousand figures, and three deviations would flag a hundred of them
FLOOR_PCT = 8.0  # however even the fleet, a rate this close to its median is no outlier
HOST_FLOOR_PCT = 25.0  # where the host sets the pace
WHOLE_NODE_SLOW = (
    "All this node's GPUs are slow. Compare its BIOS settings, CPUs and cooling with the others'."
)


@rate_rule("outlier", scope="fleet", retest=RetestPlan(None, limit_as="minimum"))
def outlier(fleet: JudgedFleet) -> Iterator[Ruling]:
    """FAIL if a rate is [far below the fleet's median](qualify.md#fleets). A NOTE if it is as far above."""
    if len(fleet.nodes) < 2:
        return
    points = ((name, point) for name, node in fleet.nodes.items() for point in node.points)
    groups = gathered(((point.row, *point.group), (name, point)) for name, point in points)
    found: list[Ruling] = []
    small, judged = defaultdict(list), 0
    for (row, model, _), members in groups.items():
        if len({name for name, _ in members}) < MIN_NODES:
            small[model].append(row)
        else:
            judged += 1
            found += _outliers(members)
    yield from found
    for model, rows in small.items():
        message = f"fewer than {MIN_NODES} nodes of {model} ran {', '.join(dict.fromkeys(rows))} alike"
        yield Ruling("NOT_CHECKED", message)
    if not groups:
        yield Ruling("NOT_CHECKED", "no row has a rate that can be set against the fleet's")
    elif judged and not found:
        yield Ruling("PASS", "no node or GPU falls outside the fleet")


def _outliers(members: Sequence[tuple[str, Point]]) -> Iterator[Ruling]:
    usual = median(point.perf for _, point in members)
    deviation = MAD_TO_DEVIATION * median(abs(point.perf - usual) for _, point in members)

    def reach_of(point: Point) -> float:
        return max(DEVIATIONS * deviation, usual * (HOST_FLOOR_PCT if point.on_host else FLOOR_PCT) / 100)

    gpu_counts = Counter(name for name, _ in members)
    slow_counts = Counter(name for name, point in members if point.perf < usual - reach_of(point))
    for name, point in members:
        reach = reach_of(point)
        if abs(point.perf - usual) <= reach:
            continue
        slow = point.perf < usual
        status: Status = "NOTE" if not slow else "FAIL" if point.high < usual - reach else "INCONCLUSIVE"
        message = (
            f"{point.row} at {amount(point.perf)} {point.unit}, {point.perf / usual - 1:+.1%} against "
            f"the fleet's median of {amount(usual)}, where ±{reach / usual:.1%} is usual"
        )
        next_step = SLOW if slow else "See whether its power limit or clocks differ."
        whole_node = slow_counts[name] == gpu_counts[name] > 1 and not point.cause
        if whole_node:  # several cards do not go bad alike
            next_step = WHOLE_NODE_SLOW
        if slow and point.exemption:
            status, next_step = point.exemption.outcome(usual - reach)
        yield Ruling(
            status,
            message,
            next_step,
            on=point.gpu,
            row=point.row,
            measured=point.perf,
            limit=usual + (-reach if slow else reach),
            cause=point.cause if slow else None,
            action="configure" if whole_node and status == "FAIL" else None,
            node=name,
            component=point.component,
        )
