"""The spec that `--write-spec` makes from a good run, and that this run passes."""

import math
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from appliance.catalog.yaml_file import parse_yaml
from appliance.errors import UsageError
from appliance.hardware.adapter_models import adapter_model
from appliance.hardware.health import Port
from appliance.hardware.model import Disk
from appliance.hardware.sysfs import MIB
from appliance.judge import standard
from appliance.judge.evidence import NodeEvidence
from appliance.judge.identity import card_count
from appliance.judge.model import DECIDING, Check
from appliance.judge.rules.baseline import HOST_MARGIN, reference_rate
from appliance.judge.rules.limits import rates
from appliance.judge.rules.load import link_under_load
from appliance.judge.rules.port_kinds import fastest_ports
from appliance.judge.spec.model import Spec, as_written, spec_of, with_one_reading
from appliance.judge.verdict.node import judge_node
from appliance.judge.verdict.qualify import fleet_of, verdict_on

MARGIN = 0.9  # of the slowest GPU's rate
MEMORY_MARGIN = 0.98  # drivers and kernels keep differing amounts
COMMENT_WIDTH = 100
# A value under each key, or under each section and key, such as ("gpus", "count").
TermsByKey = dict[tuple[str, ...], Any]


def starting_spec(
    node: NodeEvidence, given: Spec | None = None, other_nodes: Sequence[NodeEvidence] = ()
) -> str:
    """A spec that the run's nodes pass, with room for the differences between healthy machines.

    It keeps what the `given` spec waives. A run that passes no spec is a UsageError.
    """
    nodes = [node, *other_nodes]
    waivers = _waivers(nodes, given or Spec())
    limits = _met_by_all([_limits(one) for one in nodes])
    terms, unproven = waivers | limits, list[str]()
    if _objections(nodes, terms) != []:
        terms, unproven = _only_what_is_proven(nodes, waivers, limits)
    return _comments(terms, unproven) + _text(terms)


def _only_what_is_proven(
    nodes: Sequence[NodeEvidence], waivers: TermsByKey, limits: TermsByKey
) -> tuple[TermsByKey, list[str]]:
    """The terms without each limit that the run itself cannot be shown to meet, and the names of those."""
    terms, unproven = waivers, []
    standing = _objections(nodes, terms) or []
    for key, value in limits.items():
        found = _objections(nodes, terms | {key: value})
        if found is not None and _subjects(found) <= _subjects(standing):
            terms, standing = terms | {key: value}, found
        else:
            unproven.append(".".join(key))
    if standing:
        raise UsageError(f"No spec is written, as this run would not pass it: {standing[0].message}.")
    return terms, unproven


def _subjects(checks: Sequence[Check]) -> set[object]:
    return {(one.name, one.node, one.row, one.gpu and one.gpu.index, one.port) for one in checks}


def _objections(nodes: Sequence[NodeEvidence], terms: TermsByKey) -> list[Check] | None:
    """The checks that keep the nodes from passing the spec as it is written. None if it would be refused."""
    file = Path("the new spec")
    try:
        spec = spec_of(parse_yaml(_text(terms), file, as_text=True), file)
        verdict = verdict_on(fleet_of([judge_node(node, spec) for node in nodes], spec))
    except UsageError:
        return None
    return [one for one in verdict.checks if one.status in DECIDING]


def _text(terms: TermsByKey) -> str:
    document: dict[str, Any] = {}
    for (*sections, key), value in terms.items():
        (document.setdefault(sections[0], {}) if sections else document)[key] = value
    in_order = {key: document[key] for key in Spec.model_fields if key in document}
    return yaml.safe_dump(with_one_reading(in_order), sort_keys=False)


def _comments(terms: TermsByKey, unproven: Sequence[str]) -> str:
    paragraphs = [
        f"From a run of bench qualify. Each minimum is {MARGIN:.0%} of the slowest GPU's rate, "
        f"or {HOST_MARGIN:.0%} where the host sets the pace. For a fleet, add `nodes:`."
    ]
    if ("accept_trial",) in terms:
        paragraphs.append(
            "That run was a trial, so these figures say nothing about any GPU. `accept_trial` lets other "
            "trials pass too: do not use this spec for an order."
        )
    if ("rows",) in terms:
        paragraphs.append("Only the rows under `rows:` are required. Remove it to require the whole suite.")
    if unproven:
        paragraphs.append(f"Left out, as that run cannot be shown to meet them: {', '.join(unproven)}.")
    lines = (
        line for text in paragraphs for line in textwrap.wrap(text, COMMENT_WIDTH, break_on_hyphens=False)
    )
    return "".join(f"# {line}\n" for line in lines)


def _waivers(nodes: Sequence[NodeEvidence], given: Spec) -> TermsByKey:
    """What the run needs in order to pass: the waivers that it was given, its own rows, and its trial."""
    written, rows = as_written(given), given.rows
    is_trial = any(map(standard.trial_rows, nodes))
    if rows is None and not all(map(_ran_the_suite, nodes)):
        rows = [name for name in nodes[0].rows if all(_has_rate(node, name) for node in nodes)]
    kept = ("ecc", "ignore_xids", "min_nvlinks", "min_pcie_generation", "min_pcie_width", "min_power_limit_w")
    return _terms(
        gpus={key: value for key, value in written.get("gpus", {}).items() if key in kept},
        minimum=written.get("minimum"),
        rows=rows,
        waivers=written.get("waivers"),
        max_gpu_spread_pct=written.get("max_gpu_spread_pct"),
        accept_trial=is_trial or None,
    )


def _ran_the_suite(node: NodeEvidence) -> bool:
    suite = standard.release_of(node).qualify
    return all(_has_rate(node, name) or standard.is_beyond(node, name) for name in suite)


def _has_rate(node: NodeEvidence, name: str) -> bool:
    return name in node.rows and not standard.obstacle(node, node.rows[name], accept_trial=True)


def _met_by_all(each: Sequence[TermsByKey]) -> TermsByKey:
    """The loosest of the nodes' limits. A name or a count that they do not share is left out."""
    shared = {}
    for key in each[0]:
        values = [terms.get(key) for terms in each]
        if all(value == values[0] for value in values):
            shared[key] = values[0]
        elif None in values:
            continue
        elif key[0] in ("infiniband", "rdma"):
            if network := _shared_network(values):
                shared[key] = network
        elif key[0] == "minimum" or key[-1].startswith("min_"):
            shared[key] = min(values, key=_magnitude)
        elif key[-1].startswith("max_"):
            shared[key] = max(values, key=_magnitude)
    return shared


def _shared_network(each: Sequence[Any]) -> dict[str, Any] | None:
    """The nodes' terms for their ports, if they differ in nothing but the adapters' model and firmware."""
    ports = [{key: one[key] for key in one if key not in ("model", "min_firmware")} for one in each]
    model, firmware = ([one.get(key) for one in each] for key in ("model", "min_firmware"))
    if any(one != ports[0] for one in ports):
        return None
    return ports[0] | _known(model=_shared(model), min_firmware=_firmware(firmware))


def _magnitude(limit: Any) -> list[float]:
    """A sort key for numbers, and for a driver's versions."""
    return [int(part) for part in limit.split(".")] if isinstance(limit, str) else [limit]


def _limits(node: NodeEvidence) -> TermsByKey:
    gpus, machine = node.machine.gpus, node.machine
    links = [link_under_load(node, gpu) for gpu in gpus]
    snapshots = [own[-1][1] for gpu in gpus if (own := node.snapshots(gpu))]
    has_nvlinks = bool(gpus) and gpus[0].kind == "cuda"
    return _terms(
        gpus=_known(
            count=card_count(node.devices) or None,
            model=_shared([gpu.model for gpu in gpus]),
            vbios=_shared([gpu.vbios for gpu in gpus]),
            min_driver=_version(_shared([gpu.driver for gpu in gpus])),
            ecc=_shared([gpu.ecc for gpu in gpus]),
            min_memory_gib=_gib(_least([gpu.memory_mib for gpu in gpus])),
            min_pcie_generation=_least([generation for generation, _ in links]),
            min_pcie_width=_least([width for _, width in links]),
            min_nvlinks=_least([snapshot.links_up for snapshot in snapshots]) if has_nvlinks else None,
            min_power_limit_w=_least([snapshot.power_limit_w for snapshot in snapshots]),
            max_lifetime_ecc_errors=_most([snapshot.ecc_uncorrected_lifetime for snapshot in snapshots]),
            max_remapped_rows=_most(
                [
                    snapshot.retired_pages if snapshot.remapped_rows is None else snapshot.remapped_rows
                    for snapshot in snapshots
                ]
            ),
        ),
        host=_known(
            cpu_model=machine.cpu.model,
            min_cpu_cores=machine.cpu.cores,
            min_memory_gib=_gib(machine.memory_mib),
            bios=machine.board.bios,
            disks=_disks(machine.disks),
        ),
        **_network(node.ports or []),
        minimum=_known(**{name: _minimum(node, name) for name in node.rows}),
    )


def _minimum(node: NodeEvidence, name: str) -> float | None:
    """A share of the lowest end of any GPU's interval, since a limit within an interval decides nothing."""
    row = node.rows[name]
    if row.is_pulsed or not _has_rate(node, name) or not (slowest := reference_rate(node, row)):
        return None
    if standard.lacked_the_host(node, row):
        return None
    on_host = (
        standard.is_host_bound(row) or standard.loader_bound(row) or standard.host_paced(row, slowest.gpu)
    )
    lowest = min(
        rate.interval[0] if rate.interval else 0 for rate in rates(node, row) if rate.perf >= slowest.perf
    )
    return _rounded_down((lowest if lowest > 0 else slowest.perf) * (HOST_MARGIN if on_host else MARGIN))


def _terms(**values: Any) -> TermsByKey:
    """The keys of `gpus`, `host` and `minimum` each stand alone. Those of a network only go together."""
    terms: TermsByKey = {}
    for name, value in _known(**values).items():
        if name in ("gpus", "host", "minimum"):
            terms |= {(name, key): inner for key, inner in value.items()}
        else:
            terms[name,] = value
    return terms


def _known(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None and value != {}}


def _network(ports: list[Port]) -> dict[str, Any]:
    """The terms that order the fastest ports."""
    if not (fastest := fastest_ports(ports)):
        return {}
    key = "infiniband" if all(port.link_layer == "InfiniBand" for port in fastest) else "rdma"
    terms = _known(
        ports=len(fastest),
        devices=[port.name for port in fastest],
        min_rate_gbit_s=fastest[0].rate_gbit_s or None,
        model=_shared([adapter_model(port) for port in fastest]),
        min_firmware=_firmware([_version(port.firmware) for port in fastest]),
    )
    return {key: terms}


def _firmware(versions: list[Any]) -> str | None:
    """The oldest, if all are one chip's."""
    is_one_chip = all(one and "." in one for one in versions) and _shared(
        [_magnitude(v)[0] for v in versions]
    )
    return min(versions, key=_magnitude) if is_one_chip else None


def _disks(disks: list[Disk]) -> dict[str, Any] | None:
    """The largest ones."""
    top = max((disk.size_mib or 0 for disk in disks), default=0)
    largest = [disk for disk in disks if disk.size_mib == top]
    model = _shared([disk.model for disk in largest])
    return (
        _known(count=len(largest), min_size_gb=_rounded_down(top * MIB / 1e9), model=model) if top else None
    )


def _shared(values: list[Any]) -> Any:
    return values[0] if len(set(values)) == 1 else None


def _version(driver: str | None) -> str | None:
    numbers = re.match(r"[0-9]{1,9}(\.[0-9]{1,9})*", driver or "")
    return numbers[0] if numbers else None


def _most(values: list[Any]) -> Any:
    return max(values) if values and None not in values else None


def _least(values: list[Any]) -> Any:
    return min(values) if values and None not in values else None


def _gib(mib: int | None) -> float | None:
    return _rounded_down(MEMORY_MARGIN * mib / 1024) if mib and mib > 0 else None


def _rounded_down(value: float) -> float:
    """The value, rounded down to three significant digits."""
    exponent = math.floor(math.log10(value)) - 2
    digits = math.floor(value / 10**exponent)
    return digits * 10**exponent if exponent >= 0 else float(f"{digits}e{exponent}")
