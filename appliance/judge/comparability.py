"""Whether two rows did the same work, and what differs between two runs."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from appliance.catalog.model import WITHOUT_TF32
from appliance.catalog.params import MASKED_HASH, is_masked, variables_in
from appliance.hardware.model import Device
from appliance.results.model import Result, Row, Software
from appliance.results.part import Part
from appliance.results.requests import lengths_differ
from appliance.results.warnings import WarningCode
from appliance.words import counted

MAX_KEYS = 3  # of a definition, named in one reason


class Difference(Part):
    what: str
    base: str | None
    other: str | None
    """Null where the run does not say."""


def tool(result: Result) -> str:
    return result.source.tool if result.source else "bench"


def method(result: Result) -> str:
    """Runs of one method can get verdicts. rccl-tests is nccl-tests, built for AMD's GPUs."""
    return "nccl-tests" if tool(result) == "rccl-tests" else tool(result)


def device_count(row: Row, result: Result) -> int | None:
    if row.device_count or result.source or row.on_endpoint:
        return row.device_count
    return (
        len({(worker.node, worker.device) for worker in row.devices}) or len(result.settings.devices) or None
    )


def is_bandwidth(row: Row) -> bool:
    """A job that measures the links between devices: its figure is no sum of theirs."""
    return row.plan != "each" and "communication" in row.tags


def _terms(row: Row) -> dict[str, object]:
    """What must be equal, beside the definition, before two rates may be set side by side."""
    return {
        "size": row.size,
        "batch": row.batch_size,
        "unit": row.unit or None,
        "precision": row.precision,
        "mode": "compiled" if row.compiled else "eager",
        "launch": "captured" if row.captured else "uncaptured",
        "direction": "higher is better" if row.higher_is_better else "lower is better",
        "plan": row.plan,
    }


def work(row: Row) -> str:
    """A key that groups rows of the same work. A verdict allows none of the exceptions in `mismatch`."""
    key = repr((row.fingerprint, _terms(row), None if row.plan == "each" else row.device_count))
    return key + " at other lengths" * any(one.code == WarningCode.OTHER_LENGTHS for one in row.findings)


def mismatch(base: Row, other: Row, base_run: Result, other_run: Result) -> str | None:
    """Why two measured rows of one name are different measurements."""
    if base.size != other.size:
        return f"size {base.size} against {other.size}"
    if method(base_run) != method(other_run):
        return f"measured by {tool(base_run)} against {tool(other_run)}"
    imported = base_run.source is not None
    other_terms = _terms(other)
    facts = {name: (value, other_terms[name]) for name, value in _terms(base).items()}
    if base.requested_precision == other.requested_precision and _no_tf32(base) == _no_tf32(other):
        del facts["precision"]
    counts = device_count(base, base_run), device_count(other, other_run)
    if imported and counts == (1, 1):  # on one GPU, a printed table does not show the plan
        del facts["plan"]
    if is_bandwidth(base):
        if imported and None in counts and base_run is not other_run:
            return "the number of GPUs is unknown"
        facts["GPU count"] = counts
    if base.has_finding(WarningCode.NODES_MISSING) or other.has_finding(WarningCode.NODES_MISSING):
        facts["GPU count"] = base.device_count, other.device_count
    for name, (mine, theirs) in facts.items():
        if mine != theirs and None not in (mine, theirs):
            return f"{name} {mine} against {theirs}"
    return _other_definition(base, other, imported=imported) or other_lengths(base, other)


def other_lengths(base: Row, other: Row) -> str | None:
    """How the requests that two servers really answered differ in length, if they do."""
    if base.requests and other.requests:
        means = zip(("input", "output"), base.requests.mean_lengths, other.requests.mean_lengths, strict=True)
        for what, mine, theirs in means:
            if lengths_differ(mine, theirs):
                return f"{what} tokens {mine:.0f} against {theirs:.0f}"
    return None


def _no_tf32(row: Row) -> str | None:
    return WITHOUT_TF32.get(row.precision or "", row.precision)


def _other_definition(base: Row, other: Row, *, imported: bool) -> str | None:
    if base.definition == other.definition and base.fingerprint == other.fingerprint:
        return None
    masked = is_masked(base.definition) or is_masked(other.definition)
    if masked and base.fingerprint == other.fingerprint is not None:  # it covers the values behind the masks
        return None
    mine, theirs = dict(_flat(base.definition)), dict(_flat(other.definition))
    keys = mine.keys() & theirs.keys() if imported else mine.keys() | theirs.keys()
    changed = sorted(key for key in keys if mine.get(key) != theirs.get(key))
    own_file = str(mine.get("workload")).endswith(".py")  # only the fingerprint covers its text
    all_stated = not own_file and not variables_in(base.definition)
    if changed == ["batch_size"] and base.batch_size == other.batch_size is not None and all_stated:
        return None  # one side was cut to the batch that the other asked for
    if changed == [MASKED_HASH]:
        return "another definition: a masked value differs"
    if changed := [key for key in changed if key != MASKED_HASH]:
        named = [f"{key} {_brief(mine.get(key))} against {_brief(theirs.get(key))}" for key in changed]
        return f"another definition: {'; '.join(named[:MAX_KEYS])}" + "; and more" * (len(named) > MAX_KEYS)
    if base.fingerprint != other.fingerprint:
        causes = " or ".join(["the workload's file"] * own_file + ["a masked value"] * masked)
        return "another definition: the fingerprints differ" + f", so {causes} changed" * bool(causes)
    return None


def _flat(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _brief(value: Any) -> str:
    return f"{value if isinstance(value, str) else json.dumps(value):.200}"


def gpus_in_words(gpus: Iterable[Device]) -> str:
    """Such as "8 x NVIDIA H200"."""
    counts = Counter(" ".join(filter(None, [gpu.model or "unknown GPU", gpu.partition])) for gpu in gpus)
    return ", ".join(f"{count} x {name}" for name, count in sorted(counts.items()))


def card_settings(gpus: Sequence[Device]) -> dict[str, str | None]:
    """What is set on the cards themselves, and may explain a change of speed."""
    return {
        "ECC": distinct("on" if gpu.ecc else "off" for gpu in gpus if gpu.ecc is not None),
        "VBIOS": distinct(gpu.vbios for gpu in gpus),
        "power limit": distinct(gpu.power_limit_w and f"{gpu.power_limit_w:g} W" for gpu in gpus),
    }


def setup(result: Result) -> dict[str, str | None]:
    """What may explain a change of speed. None is unknown."""
    machine, software, source = result.machine, result.software, result.source
    count, gpus = len(result.settings.devices), machine.gpus
    gpus = [gpu for gpu in gpus if gpu.index in result.settings.devices] or gpus
    named = gpus_in_words(gpus)
    if result.settings.device == "cpu":
        named = f"none ({counted(count, 'CPU worker')})"
    image = " ".join(filter(None, [software.image, software.image_digest]))
    return {
        "GPU": named or (f"{count} x unknown GPU" if count else None),
        "driver": distinct(gpu.driver for gpu in gpus),
        "image": None if source else image or "none",
        "torch": software.packages.get("torch"),
        "CUDA or ROCm": software.cuda or software.rocm,
        "tool": " ".join(filter(None, [tool(result), source.version if source else software.bench])),
        "commit": software.commit,
        "GPU UUIDs": distinct(gpu.uuid for gpu in gpus),
        "NCCL": nccl_version(software),
        **card_settings(gpus),
        "BIOS": machine.board.bios,
        "CPU": machine.cpu.model,
        "host": machine.hostname,
        "kernel": machine.kernel,
        "nodes": distinct([result.settings.nodes]),
    }


def differences(base: Result, other: Result) -> list[Difference]:
    mine, theirs = setup(base), setup(other)
    changed = [what for what in mine if mine[what] != theirs[what]]
    # A detail that one side lacks is no news, and other models have other UUIDs.
    main = [
        what
        for what in changed
        if what in ("GPU", "driver", "image", "torch") or (mine[what] and theirs[what])
    ]
    shown = [what for what in main if what != "GPU UUIDs" or "GPU" not in changed]
    return [Difference(what=what, base=mine[what], other=theirs[what]) for what in shown]


def known_differences(base: Mapping[str, str | None], other: Mapping[str, str | None]) -> list[Difference]:
    """What is unknown on either side is no change."""
    return [
        Difference(what=what, base=base[what], other=value)
        for what, value in other.items()
        if value and base.get(what) and base[what] != value
    ]


def distinct(values: Iterable[object]) -> str | None:
    return ", ".join(sorted({str(value) for value in values if value})) or None


def nccl_version(software: Software) -> str | None:
    return next((v for name, v in software.packages.items() if name.startswith("nvidia-nccl")), None)
