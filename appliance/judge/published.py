"""A run's model rows beside the rates that milabench has published. They are context, and judge nothing."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import yaml

from appliance.errors import UsageError, nearest
from appliance.hardware.model import Device, Record
from appliance.judge import standard
from appliance.judge.evidence import NodeEvidence
from appliance.results.model import Row

MAX_GAP = 1.25  # between two published rates, for a batch between theirs to get one
PLAUSIBLE_RATES = (1e-100, 1e100)  # beyond them a figure is damaged
MILABENCH_GENERATION = "2024"  # that of the published rates


class PublishedCard(Record, extra="forbid"):
    """An entry of `published.yaml`, which explains the keys."""

    name: str
    measured: str
    pci_ids: list[str]
    models: list[str]
    rates: dict[str, dict[int, float]]

    def stands_for(self, gpu: Device) -> bool:
        return not gpu.partition and (gpu.pci_id in self.pci_ids if gpu.pci_id else gpu.model in self.models)

    def rate(self, row: str, batch: int) -> float | None:
        """The rate at a batch. Between two published batches, the step's time is taken to grow evenly."""
        known = self.rates.get(row, {})
        below = max((size for size in known if size <= batch), default=None)
        above = min((size for size in known if size >= batch), default=None)
        if below is None or above is None or not 1 / MAX_GAP <= known[above] / known[below] <= MAX_GAP:
            return None
        if below == above:
            return known[batch]
        first_s, last_s = below / known[below], above / known[above]
        return batch / (first_s + (last_s - first_s) * (batch - below) / (above - below))


class PublishedRow(NamedTuple):
    row: Row
    perf: float
    rates: dict[str, float]  # at its batch, by the key of each card that has one


class CardRatio(NamedTuple):
    card: PublishedCard
    ratio: float  # the geometric mean of the run's rates over the card's
    rows: int
    is_same_card: bool


@cache
def published_cards() -> dict[str, PublishedCard]:
    data = yaml.load(Path(__file__).with_suffix(".yaml").read_bytes(), yaml.CSafeLoader)
    return {key: PublishedCard.model_validate(card) for key, card in data.items()}


def published_key(name: str) -> str:
    """The key of the card that a user named."""
    if (key := name.strip().lower()) not in published_cards():
        keys = list(published_cards())
        raise UsageError(f"--reference takes one of {', '.join(keys)}, not {name!r}.{nearest(key, keys)}")
    return key


def published_rows(node: NodeEvidence) -> Iterator[PublishedRow]:
    """The rows that did the work of a published rate."""
    for row in node.rows.values():
        if row.status != "ok" or not row.batch_size or not row.perf:
            continue
        cards = published_cards().items()
        rates = {key: rate for key, card in cards if (rate := card.rate(row.name, row.batch_size))}
        if rates and PLAUSIBLE_RATES[0] < row.perf < PLAUSIBLE_RATES[1] and _did_the_usual_work(node, row):
            yield PublishedRow(row, row.perf, rates)


def _did_the_usual_work(node: NodeEvidence, row: Row) -> bool:
    if source := node.result.source:
        return source.tool == "milabench" and row.definition.get("generation") == MILABENCH_GENERATION
    return not standard.trial(node, row)


def card_ratios(rows: Sequence[PublishedRow], gpus: Sequence[Device]) -> list[CardRatio]:
    """The run against each card, over the rows that all those cards share."""
    keys = [key for key in published_cards() if any(key in one.rates for one in rows)]
    shared = [one for one in rows if len(one.rates) == len(keys)]
    return [
        CardRatio(
            card := published_cards()[key],
            geometric_mean(one.perf / one.rates[key] for one in shared),
            len(shared),
            bool(gpus) and all(map(card.stands_for, gpus)),
        )
        for key in (keys if shared else ())
    ]
