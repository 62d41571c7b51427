"""The purchase order. It is data: nothing in it is evaluated."""

import json
import math
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PrivateAttr, ValidationError, model_validator

from appliance.catalog import model as catalog
from appliance.catalog.load import load_catalog
from appliance.catalog.model import MAX_COUNT, Name
from appliance.catalog.yaml_file import read_yaml
from appliance.decimals import readings, unambiguous
from appliance.errors import UsageError, explain, nearest
from appliance.groups import unique
from appliance.judge.spec.quantities import in_unit, quantity, ratio, truth, whole_number
from appliance.judge.spec.ready import ready_terms
from appliance.judge.spec.terms import QUOTES, Hosts, Terms, Text, Words, typed
from appliance.judge.spec.waiver import Waiver


def _in(unit: str, least: float = 0, most: float = math.inf) -> BeforeValidator:
    """A validator for an amount in a unit. A bare number outside the bounds was meant in another unit."""

    def read(text: str) -> float:
        given = quantity(text)
        value = in_unit(given, unit)
        if value > most or (value < least and not given.unit):
            what = "a percentage, such as 90 or 5%" if unit == "%" else f"in {unit}"
            raise ValueError(f"this is implausible, since the key is {what}")
        return value

    return typed(read)


Amount = Annotated[float, Field(strict=True, gt=0)]
Percent = Annotated[float, Field(strict=True, gt=0, lt=100)]
Count = Annotated[catalog.Count, typed(whole_number)]
Errors = Annotated[int, Field(strict=True, ge=0, le=MAX_COUNT), typed(whole_number)]
Version = Annotated[str, Field(pattern=r"^[vV]?[0-9]{1,9}(\.[0-9]{1,9})+$"), typed(str)]
Flag = Annotated[bool, typed(truth)]
Milliseconds = Annotated[Amount, _in("ms")]

Limits = Annotated[dict[Literal["mean", "p50", "p95", "p99", "max"], Milliseconds], Field(min_length=1)]

SPREAD_PCT = 10.0  # as in gpu-fryer. Sound cards of one model differ by a few percent.
BASELINE_TOLERANCE_PCT = 10.0
BY_ROW = ("minimum", "max_latency_ms", "series")  # the keys that hold a limit for each row


class GpuTerms(Terms):
    count: Count | None = None
    """Cards in each node, exactly. The slices of one card count once."""
    model: Text | None = None
    """As the vendor or the driver names it, in any case: H100 SXM, or NVIDIA H100 80GB HBM3."""
    min_memory_gib: Annotated[Amount, _in("GiB", 1, 512)] | None = None
    """Of each GPU. A card meets the size that it is sold as, though the driver reports a little less."""
    min_driver: (
        Annotated[str, Field(pattern=r"^[0-9]{1,9}(\.[0-9]{1,9})*$"), typed(str)] | catalog.Count | None
    ) = None
    """Such as 580.65."""
    vbios: Text | None = None
    ecc: Flag | None = None
    """true: it must be on. false: it need not be, and counters that cannot be read are no obstacle."""
    min_pcie_generation: Annotated[catalog.Count, typed(lambda text: whole_number(text, "gen"))] | None = None
    """Under load. It replaces the built-in rule, as `min_pcie_width` does."""
    min_pcie_width: Annotated[catalog.Count, typed(lambda text: whole_number(text, "x"))] | None = None
    min_nvlinks: Errors | None = None
    min_power_limit_w: Annotated[Amount, _in("W", 10, 5000)] | None = None
    """It replaces the card's default as the limit."""
    max_temperature_c: Annotated[Amount, _in("°C", most=130)] | None = None
    max_corrected_ecc_errors: Errors | None = None
    """During the run."""
    max_lifetime_ecc_errors: Errors | None = None
    """Uncorrectable ones, since the card was made."""
    max_remapped_rows: Errors | None = None
    """Or retired pages, on a card that has those."""
    fail_xids: list[Count] = []
    """These fail too."""
    ignore_xids: list[Count] = []
    """These are only noted."""

    @model_validator(mode="after")
    def _no_xid_is_in_both(self) -> Self:
        if both := set(self.fail_xids) & set(self.ignore_xids):
            raise ValueError(f"Xid {min(both)} is in both fail_xids and ignore_xids")
        return self


class Disks(Terms):
    count: Count = 1
    """At least this many disks meet the other two keys."""
    min_size_gb: Annotated[Amount, _in("GB", 32, 1e6)] | None = None
    """In powers of 1000, as disks are sold."""
    model: Text | None = None
    """Words that the name has, in this order."""


class HostTerms(Terms):
    cpu_model: Text | None = None
    """Words that the name has, in this order, such as Xeon Platinum 8480C."""
    bios: Text | None = None
    """Words that its maker, version and date have, in this order."""
    disks: Disks | None = None
    min_cpu_cores: Count | None = None
    min_cpu_threads: Count | None = None
    sockets: Count | None = None
    max_swap_gib: Annotated[float, Field(strict=True, ge=0), _in("GiB", most=65_536)] | None = None
    interfaces: list[Text] = []
    """Network interfaces that must be there, such as eth0."""
    numa_nodes: dict[Text, Errors] = {}
    """The NUMA node of a GPU or a network adapter, by its PCI address, such as "0000:53:00.0"."""
    min_memory_gib: Annotated[Amount, _in("GiB", 7, 65_536)] | None = None
    """A machine meets the size that its modules add up to, though Linux reports about 2% less."""


class Infiniband(Terms):
    ports: Count = 1
    """At least this many are active in each node."""
    devices: Annotated[list[Text], Field(min_length=1)] | None = None
    """Each must be active, and no other counts: an adapter such as mlx5_0, or a port such as mlx5_0/1."""
    min_rate_gbit_s: Annotated[Amount, _in("Gbit/s", 1, 6400)] | None = None
    model: Text | None = None
    """Of the adapters: a name such as ConnectX-7, a part number, or a board id such as MT_0000000838."""
    firmware: Version | None = None
    """Such as 28.39.2048. 28.39 stands for any of its builds."""
    min_firmware: Version | None = None
    max_errors: Errors | None = None
    """On any one port, during the run."""


class Spec(Terms):
    """What was ordered. Every key is optional."""

    title: Text | None = None
    """Such as the order's number. It heads the pages."""
    gpus: GpuTerms = GpuTerms()
    host: HostTerms = HostTerms()
    infiniband: Infiniband | None = None
    rdma: Infiniband | None = None
    """As `infiniband`, but RoCE ports count too."""
    max_oversubscription: Annotated[float, Field(strict=True, ge=1), typed(ratio)] | None = None
    """How many times faster links under one leaf may be than those between leaves, such as 2 or 2:1."""
    nodes: Count | None = None
    """Distinct machines, exactly. A node that judges its own new run is not held to it."""
    hosts: Hosts | None = None
    """The names that must each have a run: a list, or a host list such as gpu[001-016]."""
    serials: Words | None = None
    """The packing list: the serials of the cards, of the chassis, or of both."""
    minimum: dict[Name, Amount] = {}
    """A row's perf. Under the plan `each`, every GPU must reach it."""
    max_latency_ms: dict[Name, Milliseconds] = {}
    """The median step of a row that has `latency_ms`."""
    series: dict[Name, Annotated[dict[Text, Limits], Field(min_length=1)]] = {}
    """By row and series. Each limit is a maximum, or a minimum where more is better."""
    rows: list[Name] | None = None
    """The rows that must have run. Default: those of the qualify suite that the hardware can run."""
    max_gpu_spread_pct: Annotated[Percent, _in("%", 1)] | None = None
    """How far a GPU may be below the median of the node's others. Default: 10."""
    baseline_tolerance_pct: Annotated[Percent, _in("%", 1)] | None = None
    """How far a GPU may be below the slowest of `--baseline`. Default: 10."""
    min_burn_s: Annotated[Amount, _in("s")] | None = None
    """Of all the burns together."""
    min_sustained_pct: Annotated[Percent, _in("%", 1.5)] | None = None
    """Each steady burn's second half against its first seconds, on every GPU."""
    accept_trial: Flag = False
    """Let CPU, tiny, shortened and redefined rows pass. The verdict then qualifies no GPU."""
    waivers: list[Waiver] = []
    """The faults that are accepted. Every view lists them."""

    # The units that were typed where the right one is known only from the run: by row, or by row and series.
    _units: dict[tuple[str, ...], str] = PrivateAttr(default_factory=dict)

    def check_units(self, units: Mapping[tuple[str, ...], str]) -> None:
        for key, given in self._units.items():
            if given.lower() != units.get(key, given).lower():
                raise UsageError(
                    f"The spec limits {' '.join(key)} in {given}. Give it in its own unit, {units[key]}."
                )

    @property
    def orders_network(self) -> bool:
        return bool(self.infiniband or self.rdma)

    def named_rows(self) -> list[str]:
        return unique([*self.minimum, *self.max_latency_ms, *self.series, *(self.rows or ())])

    def check_rows(self, known: Collection[str]) -> None:
        for name in self.named_rows():
            if name not in known:
                raise UsageError(f"The spec names the row {name!r}, and there is none.{nearest(name, known)}")


def load_spec(path: Path) -> Spec:
    """The spec in a file, or the ready spec of that name."""
    return spec_of(ready_terms(path) or read_yaml(path, as_text=True), path)


def spec_of(data: Any, path: Path) -> Spec:
    """The spec in `data`, which is the YAML of the file `path` with every value as it was typed."""
    if not isinstance(data, dict):
        raise UsageError(f"{path}: expected a mapping with keys such as `gpus:` and `minimum:`.")
    units = _read_minimums(data["minimum"], path) if isinstance(data.get("minimum"), dict) else {}
    try:
        spec = Spec.model_validate(data)
    except ValidationError as error:
        message = explain(error)
        if any(problem["loc"][:2] == ("gpus", "min_driver") for problem in error.errors()):
            message = "gpus.min_driver: give a version such as 580.65"
        raise UsageError(f"{path}: {message}{'.' * (not message.endswith('?'))}") from None
    for row, series in spec.series.items():
        for name in series:
            if any(
                quantity(str(text).strip(QUOTES)).unit for text in data["series"][row].get(name, {}).values()
            ):
                units[row, name] = "ms"
    spec._units = units
    return spec


def _read_minimums(minimums: dict[Any, Any], path: Path) -> dict[tuple[str, ...], str]:
    """Turns each text into a number in its row's unit. Returns the units that are still to be checked."""
    units: dict[tuple[str, ...], str] = {}
    built_in = cache(lambda: load_catalog(named=map(str, minimums)).entries)
    for row, text in minimums.items():
        if isinstance(text, str):
            try:
                given = quantity(text.strip(QUOTES))
                entry = built_in().get(row) if given.unit else None
                unit = entry.unit if entry and entry.unit else given.unit
                minimums[row] = in_unit(given, unit) if entry else float(given.number)
            except ValueError as error:
                raise UsageError(f"{path}: minimum.{row}: {error} (got {text!r:.60}).") from None
            if unit:
                units[row,] = unit
    return units


def with_one_reading(value: Any) -> Any:
    """A spec's terms, with a number such as 1.125 as the text 1.1250, which a spec takes."""
    if isinstance(value, dict):
        return {key: with_one_reading(inner) for key, inner in value.items()}
    return unambiguous(value) if isinstance(value, float) and readings(str(value)) else value


def as_written(spec: Spec) -> dict[str, Any]:
    """The keys that were set, with whole numbers as a person writes them."""

    def number(text: str) -> float:
        return int(float(text)) if float(text).is_integer() else float(text)

    keys: dict[str, Any] = json.loads(
        spec.model_dump_json(exclude_unset=True, exclude_none=True), parse_float=number
    )
    return keys
