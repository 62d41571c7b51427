"""Each hardware row's rate as a share of the figure behind its floor."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple, get_args

from appliance.groups import group_by
from appliance.hardware.model import Device
from appliance.judge.evidence import NodeEvidence
from appliance.judge.model import Status
from appliance.judge.rules.card_floors import Floor
from appliance.judge.rules.engine import node_checks
from appliance.judge.rules.floors import floors_by_row, known_rate
from appliance.judge.rules.rates import above_peak
from appliance.judge.spec.model import Spec
from appliance.judge.topics import Topic, topic_of
from appliance.results.model import Row

# What a share is of. Only the first two are rates that a healthy card reaches.
Yardstick = Literal["healthy", "sibling", "vendor-minimum", "peak", "link-share"]
UNTIMED = ("memory-test",)  # its floor only shows that it ran


class Share(NamedTuple):
    """One GPU's rate in a row, or a whole job's."""

    row: Row
    topic: Topic
    perf: float
    known: float
    yardstick: Yardstick
    status: Status  # as `known-rate` and `above-peak` judge it
    gpu: Device | None  # None for a job's rate
    rank: int

    @property
    def share(self) -> float:
        return self.perf / self.known

    @property
    def is_of_a_healthy_rate(self) -> bool:
        return self.yardstick in ("healthy", "sibling")


def worst_shares(found: Iterable[Share]) -> list[Share]:
    """Each row's worst, over all GPUs and nodes."""
    worst = (min(own, key=_gravity) for own in group_by(found, lambda one: one.row.name).values())
    return sorted(worst, key=lambda one: get_args(Topic).index(one.topic))


def _gravity(one: Share) -> tuple[int, float]:
    return get_args(Status).index(one.status), one.share


def shares_of(node: NodeEvidence) -> Iterator[Share]:
    spec = Spec()
    checks = node_checks(node, spec, only=(known_rate.name, above_peak.name))
    statuses: dict[tuple[str | None, int | None], Status] = {
        (one.row, one.gpu.index if one.gpu else None): one.status for one in checks if one.status != "PASS"
    }
    for row, floors in floors_by_row(node, spec):
        topic = topic_of(row)
        for rate, floor in floors.items() if row.name not in UNTIMED else ():
            status = statuses.get((row.name, rate.gpu.index if rate.gpu else None), "PASS")
            yield Share(
                row, topic, rate.perf, floor.known, _yardstick(floor, topic), status, rate.gpu, node.rank
            )


def _yardstick(floor: Floor, topic: Topic) -> Yardstick:
    if floor.basis == "the peak":
        return "link-share" if topic == "links" else "peak"
    if floor.fail == floor.known:
        return "vendor-minimum"
    return "healthy" if floor.basis == "a measurement" else "sibling"
