"""Checks that the machine is what was ordered, and that its GPUs are alike."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from appliance.hardware.model import Device, Disk, Machine
from appliance.hardware.peaks import card_of
from appliance.hardware.sysfs import MIB
from appliance.judge.evidence import NodeEvidence
from appliance.judge.kinds import is_datacentre
from appliance.judge.model import Check, Status, amount, check
from appliance.judge.rules.table import CHECKS, ORDERED
from appliance.judge.spec.model import Disks, HostTerms, Spec
from appliance.judge.spec.products import has_nominal_ram, is_model, sold_gib

UNKNOWN = "Run where `bench info` shows this value, or remove that key from the spec."
TRADEMARKS = re.compile(r"\((R|TM)\)", re.IGNORECASE)


def order_checks(node: NodeEvidence, spec: Spec) -> Iterator[Check]:
    gpus = spec.gpus
    if gpus.count is not None:
        count = card_count(node.devices)
        what = "CPU workers" if node.on_cpu else "GPUs"
        short = f": {gpus.count - count} missing" * (count < gpus.count)
        status: Status = "PASS" if count == gpus.count else "FAIL" if node.devices else "INCONCLUSIVE"
        message = f"{count} {what} where {gpus.count} were ordered{short}"
        yield check(
            "gpus.count", status, message, CHECKS["gpus.count"].remedy, measured=count, limit=gpus.count
        )
    for gpu in node.devices:
        if gpus.model is not None:
            yield _model(gpu, gpus.model)
        if gpus.vbios is not None:
            yield _named("gpus.vbios", "the VBIOS", gpu.vbios, gpus.vbios, gpu)
        if gpus.min_memory_gib is not None:
            found = at_least(
                "gpus.min_memory_gib", "GiB of memory", _gib(gpu.memory_mib), gpus.min_memory_gib, gpu
            )
            sold = sold_gib(gpu.memory_mib) or 0
            yield _nominally_met(found, sold, gpu) if sold >= gpus.min_memory_gib else found
        if gpus.min_driver is not None:
            least = str(gpus.min_driver)
            version = _version(gpu.driver)
            met = version >= _version(least) if version else None
            yield _term("gpus.min_driver", met, "the driver", gpu.driver, f"{least} or later", gpu)
        if gpus.ecc:
            yield _term(
                "gpus.ecc",
                gpu.ecc or _counts_ecc(node, gpu),
                "ECC",
                "off" if gpu.ecc is False else "on",
                "on",
                gpu,
            )
    if not node.devices:
        yield check("gpus", "INCONCLUSIVE", "no GPU is listed", "Run `bench info`, which says why.")
    yield from _host(node.machine, spec.host)
    yield from _alike(node.machine.gpus)


def _host(machine: Machine, host: HostTerms) -> Iterator[Check]:
    if host.cpu_model is not None:
        met = _has_words(machine.cpu.model, host.cpu_model)
        yield _term("host.cpu_model", met, "the CPU", machine.cpu.model, host.cpu_model, None)
    if host.bios is not None:
        yield _term(
            "host.bios",
            _has_words(machine.board.bios, host.bios),
            "the BIOS",
            machine.board.bios,
            host.bios,
            None,
        )
    if host.disks is not None:
        count = sum(_is_as_ordered(disk, host.disks) for disk in machine.disks) if machine.disks else None
        yield at_least("host.disks", "disks of that kind", count, host.disks.count)
    if host.min_cpu_cores is not None:
        yield at_least("host.min_cpu_cores", "CPU cores", machine.cpu.cores, host.min_cpu_cores)
    if host.min_memory_gib is not None:
        gib = _gib(machine.memory_mib)
        found = at_least("host.min_memory_gib", "GiB of RAM", gib, host.min_memory_gib)
        is_met = gib and has_nominal_ram(gib, host.min_memory_gib)
        yield _nominally_met(found, host.min_memory_gib, None) if is_met else found


def _nominally_met(found: Check, sold_as: float, gpu: Device | None) -> Check:
    if found.status == "PASS" or not isinstance(found.measured, float):
        return found
    message = f"{amount(found.measured)} GiB are usable of the {amount(sold_as)} GB that it is sold as"
    return check(found.name, "PASS", message, on=gpu, measured=found.measured, limit=found.limit)


def _model(gpu: Device, ordered: str) -> Check:
    name = _cards_name(gpu)
    met = ordered == gpu.model or is_model(gpu, name, ordered)  # a slice may be ordered by its own name
    if met is None and name:
        message = f"the model is {name}, and it is not clear which card the spec means by {ordered}"
        next_step = "Correct the spec's model, or give its whole name, such as H100 SXM."
        return check("gpus.model", "INCONCLUSIVE", message, next_step, on=gpu, measured=name, limit=ordered)
    card = card_of(gpu)
    return _term("gpus.model", met, "the model", name or (card.name if card else None), ordered, gpu)


def is_ordered_model(gpu: Device, spec: Spec) -> bool:
    return bool(spec.gpus.model and is_model(gpu, _cards_name(gpu), spec.gpus.model))


def _has_words(name: str | None, wanted: str) -> bool | None:
    """Whole words, so that an 8480+ is no 8480C."""
    if name is None:
        return None
    have, need = (TRADEMARKS.sub(" ", text).casefold().split() for text in (name, wanted))
    rest = iter(have)
    return bool(need) and all(word in rest for word in need)


def _is_as_ordered(disk: Disk, order: Disks) -> bool:
    size_gb = ((disk.size_mib or 0) + 1) * MIB / 1e9  # the recorded size is rounded down
    return size_gb >= (order.min_size_gb or 0) and (
        not order.model or bool(_has_words(disk.model, order.model))
    )


def _cards_name(gpu: Device) -> str | None:
    """The driver names a slice for its card and its profile."""
    return gpu.model.partition(" MIG ")[0] if gpu.model else None


def card_count(devices: Sequence[Device]) -> int:
    """MIG slices share their card's UUID, and AMD's partitions its address."""
    return len(
        {gpu.parent_uuid or (gpu.partition and gpu.pci_address) or gpu.uuid or gpu.index for gpu in devices}
    )


def at_least(name: str, what: str, value: float | None, limit: float, on: Device | None = None) -> Check:
    if value is None:
        return check(name, "INCONCLUSIVE", f"the number of {what} is not known", UNKNOWN, on=on, limit=limit)
    message = f"{amount(value)} {what}, where at least {amount(limit)} were ordered"
    return check(
        name,
        "PASS" if value >= limit else "FAIL",
        message,
        ORDERED.remedy,
        on=on,
        measured=value,
        limit=limit,
    )


def _named(name: str, what: str, value: str | None, wanted: str, gpu: Device) -> Check:
    met = None if value is None else value.casefold().split() == wanted.casefold().split()
    return _term(name, met, what, value, wanted, gpu)


def _term(
    name: str, met: bool | None, what: str, value: str | None, wanted: str, gpu: Device | None
) -> Check:
    if met is None:
        return check(name, "INCONCLUSIVE", f"{what} is not known", UNKNOWN, on=gpu, limit=wanted)
    message = f"{what} is {value}" + f", where {wanted} was ordered" * (not met)
    return check(name, "PASS" if met else "FAIL", message, on=gpu, measured=value, limit=wanted)


def _counts_ecc(node: NodeEvidence, gpu: Device) -> bool | None:
    """amdgpu has no switch to read, but has counters only where ECC is on."""
    return any(before.ecc_uncorrected is not None for before, _, _ in node.snapshots(gpu)) or gpu.ecc


def _gib(mib: int | None) -> float | None:
    return None if mib is None else mib / 1024


def _version(text: str | None) -> list[int]:
    """Padded, so that 580 and 580.0 are equal."""
    numbers = [int(part) for part in re.findall(r"[0-9]{1,9}", text or "")]
    return numbers + [0] * (8 - len(numbers)) if numbers else []


def _alike(gpus: Sequence[Device]) -> Iterator[Check]:
    """Slices may differ on purpose. A card of another model is named once, not for its memory too."""
    whole = [gpu for gpu in gpus if not gpu.partition]
    facts: dict[str, Callable[[Device], object]] = {
        "model": lambda gpu: gpu.model,
        "memory": lambda gpu: gpu.memory_mib and f"{gpu.memory_mib / 1024:.0f} GiB",
        "VBIOS": lambda gpu: gpu.vbios,
    }
    if len(whole) < 2:
        return
    alike, unknown = list(whole), []
    for what, fact in facts.items():
        values = Counter(fact(gpu) for gpu in alike if fact(gpu))
        if values.total() < len(alike):
            unknown.append(what)
        for usual, _ in values.most_common(1):
            for gpu in [gpu for gpu in alike if fact(gpu) not in (usual, None)]:
                alike.remove(gpu)
                # Consumer cards of one model come from many makers, each with a VBIOS of its own.
                status: Status = "NOTE" if what == "VBIOS" and not is_datacentre(gpu) else "FAIL"
                message = f"its {what} is {fact(gpu)}, and that of the others is {usual}"
                next_step = CHECKS["alike"].remedy
                yield check(
                    "alike", status, message, next_step, on=gpu, measured=str(fact(gpu)), limit=str(usual)
                )
    if unknown:
        yield check("alike", "NOT_CHECKED", f"not every GPU tells its {' or '.join(unknown)}")
    elif len(alike) == len(whole):
        yield check("alike", "PASS", "the GPUs are alike in model, memory and VBIOS")
