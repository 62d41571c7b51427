"""What a card's datasheet promises and what healthy ones achieve, from `peaks.yaml`."""

from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import yaml

from appliance.hardware.model import Device, Record


class Figure(NamedTuple):
    value: float
    source: str  # a key of `CardTable.sources`


class Card(Record, extra="forbid"):
    name: str
    form: Literal["sxm", "oam", "pcie", "superchip"] | None = None
    datacentre: bool = True
    virtual: bool = False
    links: Figure | None = None
    pcie_generation: Figure | None = None
    pcie_width: Figure | None = None
    peak: dict[str, Figure] = {}
    achieved: dict[str, Figure] = {}
    floor: dict[str, Figure] = {}
    all_reduce_without_nvls: Figure | None = None
    clock_mhz: Figure | None = None
    tolerated: tuple[list[str], str] | None = None


class CardTable(Record):
    sources: dict[str, str]
    cards: dict[str, Card]


@cache
def table() -> CardTable:
    return CardTable.model_validate(
        yaml.load(Path(__file__).with_suffix(".yaml").read_bytes(), yaml.CSafeLoader)
    )


def card_of(gpu: Device) -> Card | None:
    """The card that a GPU is, or is cut from. Names are never matched: L4 is a part of L40S."""
    return table().cards.get(gpu.pci_id or "")


def whole_card(gpu: Device) -> Card | None:
    """The card whose rates this GPU can be held to. A slice or a vGPU has none."""
    return None if gpu.partition else card_of(gpu)
