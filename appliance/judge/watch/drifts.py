"""A GPU's temperature, clock and power under load, against what they were in its last runs."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from appliance.judge.history.records import LOAD_FIGURES
from appliance.judge.history.timeline import Timeline
from appliance.judge.model import Action, identity_of
from appliance.judge.rules.remedies import COOLING
from appliance.judge.watch.drops import MIN_RISES, WINDOW, Floats, running_medians
from appliance.judge.watch.model import Drift

LAST_RUNS = 30  # so that the seasons pass unremarked
DEVIATIONS = 4.5  # of the step from one run to the next
MEDIAN_STEP = NormalDist().inv_cdf(0.75)  # in those deviations


class LoadQuantity(NamedTuple):
    name: Literal["temperature", "clock", "power"]
    figure: str  # of LOAD_FIGURES
    unit: str
    worse: tuple[int, ...]  # the directions in which a change is news
    least: float  # a smaller change is never news, in °C or as a share; these limits are ours
    most: float  # a larger one always is
    action: Action
    next_step: str


LOW_CLOCK = "Check its cooling and its power limit."
ODD_POWER = "Check its power limit and its supply."
QUANTITIES = (
    LoadQuantity("temperature", "max_temperature_c", "°C", (1,), 10, 15, "cooling", COOLING),
    LoadQuantity("clock", "mean_clock_mhz", "MHz", (-1,), 0.07, 0.2, "cooling", LOW_CLOCK),
    LoadQuantity("power", "mean_power_w", "W", (1, -1), 0.12, 0.3, "power", ODD_POWER),
)


class LoadHistory(NamedTuple):
    """One card in one slot and one row, oldest first."""

    runs: list[int]
    places: list[int]

    def values(self, quantity: LoadQuantity, timeline: Timeline) -> list[tuple[int, float]]:
        """Each run that has a reading, with the reading."""
        width, offset = len(LOAD_FIGURES), LOAD_FIGURES.index(quantity.figure)
        each = zip(self.runs, self.places, strict=True)
        read = ((run, timeline.records[run].load[width * place + offset]) for run, place in each)
        return [(run, value) for run, value in read if 0 < value < np.inf]


def load_histories(timeline: Timeline, runs: list[int]) -> list[LoadHistory]:
    """Those that the last of a node's `runs` belongs to."""
    found: dict[Hashable, LoadHistory] = defaultdict(lambda: LoadHistory([], []))
    for run in runs:
        record = timeline.records[run]
        for place, gpu in enumerate(record.gpus if record.load_row else ()):
            history = found[record.load_row, gpu.pci_address, timeline.card(run, place)]
            history.runs.append(run)
            history.places.append(place)
    last = max((one.runs[-1] for one in found.values()), default=None)
    return [one for one in found.values() if one.runs[-1] == last]


def drifts_of(timeline: Timeline) -> dict[str, list[Drift]]:
    """By host. The noise is that of the whole fleet, from the steps for the better, which no fault makes."""
    histories = [
        one for runs in timeline.by_host.values() for one in load_histories(timeline, runs[-LAST_RUNS:])
    ]
    found = defaultdict(list)
    for quantity in QUANTITIES:
        series = [(one, read) for one in histories if len(read := one.values(quantity, timeline)) > 1]
        scaled = [_scaled(quantity, [value for _, value in read]) for _, read in series]
        for sign in quantity.worse:
            steps = np.concatenate([-sign * np.diff(values) for values in scaled] or [np.zeros(0)])
            noise = np.median(steps[steps >= 0]) / MEDIAN_STEP if (steps >= 0).sum() >= MIN_RISES else 0
            limit = float(np.clip(DEVIATIONS * noise, quantity.least, quantity.most))
            for (history, read), values in zip(series, scaled, strict=True):
                for drift in _drift(quantity, sign * values, limit, history, read, timeline):
                    found[timeline.hosts[history.runs[-1]]].append(drift)
    return found


def _scaled(quantity: LoadQuantity, values: list[float]) -> Floats:
    """Degrees as they are, and the others as logarithms, so that a gap is a share."""
    return np.array(values) if quantity.name == "temperature" else np.log(values)


def _drift(
    quantity: LoadQuantity,
    values: Floats,
    limit: float,
    history: LoadHistory,
    read: list[tuple[int, float]],
    timeline: Timeline,
) -> Iterator[Drift]:
    """The last of the `values`, in which higher is worse, against the best level before it."""
    if values[-1] - values.min() < limit or read[-1][0] != history.runs[-1]:
        return
    levels = running_medians(values[:-1])
    if len(levels) > 2 * WINDOW:  # the first few runs make a level only while there is no better one
        levels = levels[WINDOW - 1 :]
    level, record = levels.min(), timeline.records[history.runs[-1]]
    if values[-1] - level >= limit and record.load_row:
        onset = np.flatnonzero(values < (level + values[-1]) / 2)[-1] + 1
        yield Drift(
            quantity=quantity.name,
            row=record.load_row.row,
            gpu=identity_of(record.gpus[history.places[-1]]),
            unit=quantity.unit,
            before=round(abs(level) if quantity.name == "temperature" else np.exp(abs(level)), 1),
            latest=round(read[-1][1], 1),
            since=timeline.nights[read[onset][0]],
            action=quantity.action,
            next_step=quantity.next_step,
        )
