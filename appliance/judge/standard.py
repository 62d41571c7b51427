"""Whether a row ran as its release defined it, and what kind of row it is."""

from functools import cache

from appliance.catalog.load import Catalog, load_catalog
from appliance.catalog.model import HARDWARE_TAGS, fingerprint_of
from appliance.catalog.releases import Release, releases
from appliance.groups import gathered
from appliance.hardware.model import Device
from appliance.hardware.peaks import card_of
from appliance.judge.evidence import NodeEvidence
from appliance.judge.model import Component
from appliance.judge.spec.model import Spec
from appliance.results.model import DeviceResult, Row
from appliance.results.pace import BY_NATURE, idle_gpus
from appliance.results.warnings import WarningCode

SUITE = "qualify"
OPTIONAL_PRECISIONS = ("tf32", "bf16", "fp8", "fp4")
LACKS_THE_LINKS = ("no-adapters", "no-route", "no-nvlink")
SHORT = 0.99  # of the time that a row must be measured for; a job's ranks stop by rank 0's clock
LEAST_BURN_S = 60.0  # of all the burns together


@cache
def catalog() -> Catalog:
    return load_catalog()


@cache
def _current() -> Release:
    return Release.of(catalog())


def release_of(node: NodeEvidence) -> Release:
    """The one that made the run. A version that is not on record is held to today's catalog."""
    return releases().get(node.result.software.bench) or _current()


def burn_s(ordered_s: float | None) -> float | None:
    """How long the burns must last together to meet a spec. None if their usual lengths will do."""
    if not ordered_s or ordered_s <= catalog().entries["burn"].timing.min_s:  # it may be the only one to run
        return None
    return max(ordered_s, _usual_burn_s(_current()))


def _usual_burn_s(release: Release) -> float:
    entries = catalog().entries
    return sum(release.rows[name].min_s for name in release.qualify if name in entries and entries[name].soak)


def soak_names(node: NodeEvidence) -> set[str]:
    return {planned.name for planned in node.result.settings.benchmarks if planned.definition.get("soak")}


def length_s(row: Row) -> float | None:
    """How long it was measured for, with the rests between any pulses. None if no worker finished."""
    if row.of_links:  # its rounds have no common window
        return None
    times_s = [(w.measured_s or 0) + (w.rested_s or 0) for w in row.devices if w.status == "ok"]
    # A job's ranks each time their own share, and its time is that of the slowest.
    return (min if row.plan == "each" else max)(times_s, default=None)


def rows_for(spec: Spec, *, between_nodes: bool) -> list[str]:
    """The rows that the spec names, and those without which one of its limits could not be judged."""
    rows = spec.named_rows()
    if spec.min_burn_s or spec.min_sustained_pct:
        rows.append("burn")
    if spec.orders_network and between_nodes:
        rows.append("all-reduce-multinode")
    if spec.max_oversubscription and between_nodes:
        rows.append("fabric-multinode")
    return rows


def tagged(name: str, tag: str) -> bool:
    entry = catalog().entries.get(name)
    return entry is not None and tag in entry.tags


def is_host_bound(row: Row) -> bool:
    """Whether its rate depends on the slot and the CPU, so that healthy GPUs of one machine differ in it."""
    return tagged(row.name, BY_NATURE)


def is_host_copy(row: Row) -> bool:
    return is_host_bound(row) and tagged(row.name, "memory")


def lacked_the_host(node: NodeEvidence, row: Row) -> str | None:
    """Why a row that measures the host may have had only a part of it, to follow "it"."""
    if not row.host_only or row.perf is None:
        return None
    if node.machine.is_guest:
        return "ran in a virtual machine"
    if sum(case.threads or 0 for case in row.cases) != node.machine.cpu.threads:
        return "did not have all of the host's CPUs"
    return (
        "did not have the memory that it needs" if row.has_finding(WarningCode.HOST_MEMORY_LIMITED) else None
    )


def host_paced(row: Row, gpu: Device | None) -> list[tuple[DeviceResult, float]]:
    """The workers whose GPU waited for the host, in a row that is not meant to, with their idle percentages.

    A `gpu` of None stands for the whole job.
    """
    if is_host_bound(row) or row.is_pulsed or row.on_endpoint:
        return []
    return idle_gpus([worker for worker in row.devices if gpu is None or worker.device == gpu.index])


def loader_bound(row: Row) -> set[int]:
    """The indices of the devices that waited for their data loader."""
    found = (one for one in row.findings if one.code == WarningCode.LOADER_BOUND)
    return {device for one in found for device in one.devices or (worker.device for worker in row.devices)}


def measures_hardware(row: Row) -> bool:
    """Whether it is a built-in row that runs no model, and shows only the speed of a part."""
    return any(tagged(row.name, tag) for tag in HARDWARE_TAGS)


def part_without_gpu(row: Row) -> Component | None:
    """What a row measures, if it uses no GPU."""
    return "host" if row.host_only else "storage" if row.on_storage else None


def is_toy(row: Row) -> bool:
    """Whether it is a built-in row's tiny form, which tries the code and whose rate is mostly noise."""
    known = (one.rows[row.name] for one in (_current(), *releases().values()) if row.name in one.rows)
    return row.size == "tiny" and any(fingerprint_of(row.definition) in one.tiny for one in known)


def trial(node: NodeEvidence, row: Row) -> str | None:
    """What makes the row a trial, to follow "it", if anything does."""
    if node.on_cpu:
        return "ran on the CPU"
    if row.size == "tiny":
        return "ran in its tiny form"
    fingerprint, today = node.evidence[row.name].defined_as, _current().rows.get(row.name)
    built_in = release_of(node).rows.get(row.name)
    if today and fingerprint in today.full and not (built_in and fingerprint in built_in.full):
        built_in = today
    if built_in is None:
        return None
    if row.requested_batch_size != built_in.batch_size:
        return "ran at another batch size"
    if fingerprint not in built_in.full or (row.compiled and node.result.settings.compile):
        return "was redefined"
    measured_s = length_s(row)
    if measured_s is not None and measured_s < SHORT * built_in.min_s * _least_share(node, row):
        return "was shortened"
    return None


def trial_rows(node: NodeEvidence) -> dict[str, list[str]]:
    """The names of the rows that are trials, by what makes them so."""
    ran = (row for row in node.rows.values() if row.status != "skipped")
    return gathered((why, row.name) for row in ran if (why := trial(node, row)))


def _least_share(node: NodeEvidence, row: Row) -> float:
    """The share of its usual length that a row must last. `--burn` may shorten the burns to a minute."""
    asked_s = node.result.settings.burn_s
    if row.is_soak and asked_s and LEAST_BURN_S <= asked_s < (usual_s := _usual_burn_s(release_of(node))):
        return asked_s / usual_s
    return 1


def obstacle(node: NodeEvidence, row: Row, *, accept_trial: bool) -> str | None:
    """Why a limit on the row's rate cannot be judged, to follow "it"."""
    if row.perf is None:
        return f"was skipped: {row.reason}" if row.status == "skipped" else "failed"
    if row.batch_size != row.requested_batch_size:
        return f"ran at batch {row.batch_size}, not {row.requested_batch_size}"
    if row.requests and row.requests.too_many_failed:
        return f"lost {row.requests.failed} of its {row.requests.sent} requests"
    if row.has_finding(WarningCode.OTHER_LENGTHS):
        return "had other lengths than it asked for"
    return None if accept_trial else trial(node, row)


def is_beyond(node: NodeEvidence, name: str) -> bool:
    """Whether the hardware cannot run a row of the suite, so its absence is no gap."""
    entry = catalog().entries[name]
    sliced = any(device.partition == "mig" for device in node.devices)
    if entry.plan == "nodes" and ((node.result.settings.nodes or 1) < 2 or sliced):
        return True
    if entry.min_devices > len(node.devices) or (entry.plan == "all" and len(node.devices) > 1 and sliced):
        return True
    skip_code = node.rows[name].skip_code if name in node.rows else None
    if entry.links and skip_code in LACKS_THE_LINKS:
        return True
    known = [card.peak for device in node.devices if (card := card_of(device))]
    has_it = known and all(entry.precision in peaks for peaks in known)
    return skip_code == "no-precision" and entry.precision in OPTIONAL_PRECISIONS and not has_it
