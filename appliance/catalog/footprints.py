"""The GPU memory that the built-in rows take at full size. `make footprints` writes the figures."""

import bisect
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from pydantic import TypeAdapter

from appliance.catalog.load import BUILT_IN
from appliance.catalog.model import Benchmark, YamlSection, fingerprint_of
from appliance.catalog.yaml_file import read_yaml

FILE = BUILT_IN / "footprints.yaml"


class FootprintPoint(NamedTuple):
    """What one rank took at one batch size, in a job of so many ranks."""

    ranks: int
    batch_size: int
    peak_mib: int  # of its tensors, from building the model to the last check
    launches: int  # by the host, in one step


class Footprint(YamlSection):
    """The measurements of all rows that differ only in batch size and number of devices."""

    work: str  # their `work_key`
    compiled: bool = False
    points: list[FootprintPoint]

    def peak_mib(self, ranks: int, batch_size: int) -> float | None:
        """Memory is taken to be linear in the batch, and in one rank's share, between and beyond the points.

        None if the batch is below the only one that was measured.
        """
        by_share = {}
        for measured in {point.ranks for point in self.points}:
            by_batch = {point.batch_size: point.peak_mib for point in self.points if point.ranks == measured}
            if len(by_batch) == 1 and batch_size < min(by_batch):
                return None
            by_share[1 / measured] = _on_the_line(by_batch, batch_size)
        return _on_the_line(by_share, 1 / ranks)


def _on_the_line(points: Mapping[float, float] | Mapping[int, int], x: float) -> float:
    ordered = sorted(points.items())
    if len(ordered) == 1:
        return ordered[0][1]
    after = bisect.bisect(ordered, x, lo=1, hi=len(ordered) - 1, key=lambda point: point[0])
    (x0, y0), (x1, y1) = ordered[after - 1 : after + 1]
    return max(0, y0 + (y1 - y0) * (x - x0) / (x1 - x0))


def work_key(benchmark: Benchmark) -> str:
    """Equal for rows that differ only in batch size and number of devices."""
    alike = {"batch_size": None, "devices": None, "plan": "each" if benchmark.plan == "each" else "all"}
    return fingerprint_of(benchmark.definition() | alike)


@cache
def footprints() -> dict[str, Footprint]:
    """By the name of the first row that each describes."""
    return TypeAdapter(dict[str, Footprint]).validate_python(read_yaml(FILE, trusted=True))


def footprint_of(benchmark: Benchmark) -> Footprint | None:
    work = work_key(benchmark)
    return next((one for one in footprints().values() if one.work == work), None)
