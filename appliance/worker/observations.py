"""Gathers what steps observe into histograms."""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real

from appliance.results.series import LARGEST, Histogram, bucket_of
from appliance.worker.context import Elapsed, WorkloadRecord
from appliance.worker.failures import UnsoundError


@dataclass
class _Totals:
    total: float = 0
    squares: float = 0
    max: float = 0
    buckets: Counter[int] = field(default_factory=Counter)


class Observations:
    def __init__(self, record: WorkloadRecord) -> None:
        self._record = record
        self._totals: dict[str, _Totals] = defaultdict(_Totals)
        self._waiting: deque[tuple[str, Elapsed]] = deque()  # for the device to pass their marks

    def add(self, observed: Mapping[str, float | Elapsed | Sequence[float | Elapsed]]) -> None:
        for name, values in observed.items():
            if name not in self._record.series:
                raise UnsoundError(f"a Step observed {name!r}, which ctx.note_series has not named")
            for value in values if isinstance(values, Sequence) else [values]:
                if isinstance(value, Elapsed):
                    self._waiting.append((name, value))
                else:
                    self._count(name, value)
        self._collect(wait=False)

    def _collect(self, *, wait: bool) -> None:
        while self._waiting and (wait or self._waiting[0][1].end.query()):
            name, elapsed = self._waiting.popleft()
            elapsed.end.synchronize()
            self._count(name, elapsed.start.elapsed_time(elapsed.end) / elapsed.per)

    def _count(self, name: str, value: float) -> None:
        if not isinstance(value, Real) or not 0 <= float(value) <= LARGEST:
            raise UnsoundError(
                f"an observation of {name!r} must be a plain number from 0 to {LARGEST:g}, not {value!r}"
            )
        totals, number = self._totals[name], float(value)
        totals.total += number
        totals.squares += number * number
        totals.max = max(totals.max, number)
        totals.buckets[bucket_of(number)] += 1

    def histograms(self) -> dict[str, Histogram]:
        self._collect(wait=True)
        return {
            name: Histogram(unit=unit, higher_is_better=higher, **vars(self._totals[name]))
            for name, (unit, higher) in self._record.series.items()
            if name in self._totals
        }
