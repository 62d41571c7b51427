"""Builds the catalog from the built-in files and a user's config."""

import itertools
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import filter as matching
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from appliance.catalog.family import SUFFIXES, Axes, family_by_name, family_of_matrix
from appliance.catalog.model import (
    NAME_PATTERN,
    TINY_TIMING,
    Benchmark,
    CatalogFile,
    Entry,
    ModelEntry,
    Size,
    Timing,
)
from appliance.catalog.params import variables_in, with_numbers
from appliance.catalog.yaml_file import read_yaml
from appliance.errors import UsageError, explain, nearest

BUILT_IN = Path(__file__).resolve().parents[2] / "benchmarks"
MODEL_ROWS = "benchmarks.hub.rows"  # the module that makes the entries for a user's model
EVERYTHING = "all"
OF_THE_FULL_MODEL = ("parameters", "gflop_per_item", "bytes_per_item")
USUAL_DEVICES = 8  # assumed by commands that do not look at the machine
MAX_ROWS = 2000  # of one file. The built-in catalog has about 150.


@dataclass
class Catalog:
    entries: dict[str, Entry] = field(default_factory=dict)
    suites: dict[str, dict[str, float]] = field(default_factory=dict)
    timing: Timing = field(default_factory=Timing)
    device_counts: Sequence[int] = ()  # what `devices: doubling` stands for
    own: list[str] = field(default_factory=list)  # the user's entries, if any of them is new
    families: dict[str, tuple[str, Axes]] = field(default_factory=dict)  # by row

    def benchmark(self, name: str, size: Size, weight: float | None = None) -> Benchmark:
        entry = self.entries[name]
        timing = (TINY_TIMING if size == "tiny" else Timing()).overlaid(self.timing).overlaid(entry.timing)
        values = {key: getattr(entry, key) for key in Benchmark.model_fields if key in Entry.model_fields}
        values |= {"name": name, "size": size, "timing": timing}
        values["family"], values["axes"] = self.families.get(name, (name, {}))
        if weight is not None:
            values["weight"] = weight
        if size == "tiny":
            values |= {
                "batch_size": entry.tiny.batch_size or entry.batch_size,
                "params": entry.params | entry.tiny.params,
                "timing": timing.overlaid(entry.tiny.timing),
            }
            if entry.tiny.params:
                values |= dict.fromkeys(OF_THE_FULL_MODEL)
        values["params"] = with_numbers(values["params"])
        return Benchmark(**values)


def load_catalog(
    config: Path | None = None,
    devices: int = USUAL_DEVICES,
    named: Iterable[str] = (),
    model_rows: CatalogFile | None = None,
) -> Catalog:
    """For a machine of `devices`. Rows for another count exist too if `named` or the config names them.

    `model_rows` are those that were made for the user's models. The config may change them.
    """
    own_file = _read(config, built_in=False) if config is not None else None
    counts = {devices, *(2**power for power in range(devices.bit_length()))}
    counts |= _device_counts(named)
    only_in_config = _device_counts(_rows_named(own_file) if own_file else ()) - counts
    catalog = Catalog(device_counts=sorted(counts | only_in_config))
    workload_files = sorted(BUILT_IN.glob("*/catalog.yaml"))
    for path in [*workload_files, BUILT_IN / "parallel.yaml", BUILT_IN / "suites.yaml"]:
        _add(catalog, _built_in(path), path)
    if model_rows:
        taken = set(catalog.entries)
        catalog.own = _add(catalog, model_rows, Path("--model"))
        if both := sorted(taken & set(catalog.own)):
            raise UsageError(f"{both[0]} is a built-in row. Give the model's folder or entry another name.")
    if config is not None and own_file is not None:
        built_in = set(catalog.entries)
        for suite, members in catalog.suites.items():  # a config for another machine adds no rows to them
            catalog.suites[suite] = {
                name: weight
                for name, weight in members.items()
                if catalog.entries[name].devices not in only_in_config
            }
        names = _add(catalog, own_file, config)
        catalog.timing = own_file.timing
        catalog.own = list(dict.fromkeys([*catalog.own, *(names if set(names) - built_in else [])]))
    catalog.suites[EVERYTHING] = {name: entry.weight for name, entry in catalog.entries.items()}
    return catalog


def models_in(config: Path) -> dict[str, ModelEntry]:
    """The config's `models`. Mistakes in its other parts are left for `load_catalog`."""
    data = read_yaml(config)
    try:
        return CatalogFile(models=data.get("models", {}) if isinstance(data, dict) else {}).models
    except ValidationError as error:
        raise UsageError(f"{config}: {explain(error)}.") from None


@cache
def _built_in(path: Path) -> CatalogFile:
    return _read(path, built_in=True)


def _read(path: Path, *, built_in: bool) -> CatalogFile:
    data = read_yaml(path, trusted=built_in)
    if not isinstance(data, dict):
        raise UsageError(f"{path}: expected a mapping with `models:`, `benchmarks:`, `suites:` or `timing:`.")
    if not built_in and (misplaced := variables_in(_without_params(data))):
        raise UsageError(f"{path}: ${{env:{misplaced[0]}}} can stand only in a value under `params`.")
    try:
        return CatalogFile.model_validate(data)
    except ValidationError as error:
        raise UsageError(f"{path}: {explain(error)}.") from None


def _without_params(data: object) -> object:
    if not isinstance(data, dict):
        return data
    return {key: _without_params(value) for key, value in data.items() if key != "params"}


def _device_counts(words: Iterable[str]) -> set[int]:
    """The device counts in rows' names, such as the 3 of `scaling-train-g3`."""
    return {int(count) for word in words for count in re.findall(r"-g([1-9][0-9]{0,3})\b", word)}


def _rows_named(file: CatalogFile) -> list[str]:
    """The rows that the file expects to find: those that it overrides, starts from or puts in a suite."""
    overridden = [name for name, entry in file.benchmarks.items() if not (entry.workload or entry.like)]
    likes = [entry.like for entry in file.benchmarks.values() if entry.like]
    members = [name for suite in file.suites.values() for name in suite if name not in file.benchmarks]
    return [*overridden, *likes, *members]


def _add(catalog: Catalog, file: CatalogFile, path: Path) -> list[str]:
    try:
        names = _add_entries(catalog, file, path.parent)
        _add_suites(catalog, file)
    except ValidationError as error:
        raise UsageError(f"{path}: {explain(error)}.") from None
    except ValueError as error:
        raise UsageError(f"{path}: {error}") from None
    return names


def _add_entries(catalog: Catalog, file: CatalogFile, folder: Path) -> list[str]:
    names: list[str] = []
    if (
        count := sum(_row_count(entry, catalog.device_counts) for entry in file.benchmarks.values())
    ) > MAX_ROWS:
        raise ValueError(
            f"it makes {count:,} rows once each `matrix` is expanded. The limit is {MAX_ROWS:,}."
        )
    known_tags = {tag for entry in catalog.entries.values() for tag in entry.tags}
    for key, entry in file.benchmarks.items():
        for name, (given, axes) in _expand(key, entry, catalog.device_counts).items():
            if not re.fullmatch(NAME_PATTERN, name):
                raise ValueError(f"{name!r} is not a name: use up to 100 letters, digits, '-', '_' and '.'.")
            if given.get("workload"):
                given["workload"] = _locate(name, given["workload"], folder)
            base = catalog.entries.get(name)
            if like := given.pop("like", None):
                if like not in catalog.entries:
                    raise ValueError(
                        f"{name}: there is no {like!r} to be like.{nearest(like, catalog.entries)}"
                    )
                base = catalog.entries[like]
            elif base and base.fixed_batch:
                _keep_batch(name, base, given)
            merged = Entry.model_validate(_override(base, given) if base else given)
            if missing := [key for key in ("workload", "unit") if getattr(merged, key) is None]:
                hint = "" if merged.workload else nearest(name, catalog.entries)
                raise ValueError(f"the new benchmark {name!r} needs `{'` and `'.join(missing)}`.{hint}")
            if conflict := merged.conflict():
                raise ValueError(f"{name}: {conflict}.")
            catalog.entries[name] = merged
            if axes:
                catalog.families[name] = family_of_matrix(key, merged.workload), axes
            elif name not in catalog.families:
                catalog.families[name] = family_by_name(name, dict(merged))
            if "weight" in given:
                for suite in catalog.suites.values():
                    if name in suite:
                        suite[name] = merged.weight
            names.append(name)
    # A row may have the name of an earlier file's tag, so that a new built-in tag breaks no config.
    tags = {tag for entry in file.benchmarks.values() for tag in entry.tags}
    if both := sorted(tags & set(catalog.entries) - known_tags):
        raise ValueError(f"{both[0]!r} is both a tag and a benchmark's name; rename one.")
    return list(dict.fromkeys(names))


def _add_suites(catalog: Catalog, file: CatalogFile) -> None:
    for suite, members in file.suites.items():
        if suite == EVERYTHING:
            raise ValueError(
                f"the suite {EVERYTHING!r} is built in and holds every benchmark. Choose another name."
            )
        own_weights: dict[str, float] = {}
        for word in members:
            if not (names := matching(catalog.entries, word)):
                raise ValueError(f"suites.{suite}: no benchmark {word!r}.{nearest(word, catalog.entries)}")
            own_weights |= {name: catalog.entries[name].weight for name in names}
        catalog.suites[suite] = dict(members) if isinstance(members, dict) else own_weights


def _row_count(entry: Entry, device_counts: Sequence[int]) -> int:
    axes = vars(entry.matrix).values() if entry.matrix else ()
    return math.prod(len(device_counts if values == "doubling" else values) for values in axes if values)


def _expand(key: str, entry: Entry, device_counts: Sequence[int]) -> dict[str, tuple[dict[str, Any], Axes]]:
    """For each row of the entry's matrix: the keys that the file gives, and its place in the matrix."""
    given = entry.model_dump(exclude_unset=True, exclude={"matrix"})
    axes = entry.matrix.model_dump(exclude_none=True) if entry.matrix else {}
    if axes.get("devices") == "doubling":
        axes["devices"] = device_counts
    if both := sorted(set(axes) & set(given)):
        raise ValueError(f"{key}: `{both[0]}` is given both directly and in `matrix`.")
    template = key + "".join(SUFFIXES[axis] for axis in axes if f"{{{axis}}}" not in key)
    rows = {}
    for values in itertools.product(*axes.values()):
        point, name = dict(zip(axes, values, strict=True)), template
        for axis, value in point.items():
            name = name.replace(f"{{{axis}}}", str(value))
        keys = given | point
        if "batch_size" in point:  # a row named for its batch keeps it, in the tiny form too
            keys["fixed_batch"] = True
            keys["tiny"] = given.get("tiny", {}) | {"batch_size": point["batch_size"]}
        rows[name] = keys, point
    return rows


def _locate(name: str, workload: str, folder: Path) -> str:
    if workload.endswith(".py"):
        file = (folder / workload).resolve()
        if not file.is_file():
            raise ValueError(f"{name}: there is no workload file {file}.")
        return str(file)
    if not all(part.isidentifier() for part in workload.split(".")):
        raise ValueError(f"{name}: the workload {workload!r} is neither a .py file nor a module name.")
    return workload


def _keep_batch(name: str, base: Entry, given: dict[str, Any]) -> None:
    batches = {keys.get("batch_size", base.batch_size) for keys in (given, given.get("tiny", {}))}
    if batches != {base.batch_size}:
        raise ValueError(f"{name} stands for batch {base.batch_size}; give another batch another name.")


def _override(base: Entry, given: dict[str, Any]) -> dict[str, Any]:
    """`base` with only the given keys changed. What is given holds in the tiny form too."""
    old = base.model_dump(exclude_unset=True)
    other_workload = given.get("workload", base.workload) != base.workload
    if other_workload:
        old |= {"params": {}, "tiny": {}, "description": "", "milabench": ""}
    if other_workload or given.get("params"):
        old |= dict.fromkeys(OF_THE_FULL_MODEL)  # they described another model
    for_tiny = {key: given[key] for key in ("batch_size", "params", "timing") if key in given}
    return _merge(_merge(old, {"tiny": for_tiny}), given)


def _merge(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    merged = old | new
    for key in old.keys() & new.keys():
        if isinstance(old[key], dict) and isinstance(new[key], dict):
            merged[key] = _merge(old[key], new[key])
    return merged
