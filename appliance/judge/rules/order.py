"""Checks that the machine is what was ordered, and that its GPUs are alike."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from appliance.hardware.model import Device, Disk
from appliance.hardware.peaks import card_of
from appliance.hardware.sysfs import MIB
from appliance.judge.evidence import NodeEvidence
from appliance.judge.identity import card_count
from appliance.judge.kinds import is_for_the_screen
from appliance.judge.model import Status, amount
from appliance.judge.rules.readings import GpuReadings
from appliance.judge.rules.registry import ANY_DEVICE, SPEC, Rule, Ruling
from appliance.judge.rules.remedies import EVERY_GPU, ORDERED
from appliance.judge.spec.model import Disks, Spec
from appliance.judge.spec.products import cards_name, has_nominal_ram, is_model, sold_gib

UNKNOWN = "Run where `bench info` shows this value, or remove that key from the spec."
TRADEMARKS = re.compile(r"\((R|TM)\)", re.IGNORECASE)


ordered = partial(Rule, needs="snapshot", remedy=ORDERED, source=SPEC, vendors=ANY_DEVICE)


@Rule("gpus.count", "node", "snapshot", EVERY_GPU, "configure", source=SPEC)
def gpu_count(node: NodeEvidence, spec: Spec) -> Ruling | None:
    """FAIL if the node's number of GPUs is not the spec's."""
    if (wanted := spec.gpus.count) is None:
        return None
    count, what = card_count(node.devices), "CPU workers" if node.on_cpu else "GPUs"
    message = f"{count} {what} where {wanted} were ordered" + f": {wanted - count} missing" * (count < wanted)
    status: Status = "PASS" if count == wanted else "FAIL" if node.devices else "INCONCLUSIVE"
    return Ruling(status, message, EVERY_GPU, measured=count, limit=wanted)


@ordered("gpus.model", "gpu")
def gpu_model(one: GpuReadings) -> Ruling | None:
    """FAIL if a GPU is another model. INCONCLUSIVE if it is not clear which card the spec means."""
    if (wanted := one.order.model) is None:
        return None
    gpu, name, card = one.gpu, cards_name(one.gpu), card_of(one.gpu)
    met = wanted == gpu.model or is_model(gpu, name, wanted)  # a slice may be ordered by its own name
    if met is None and name:
        message = f"the model is {name}, and it is not clear which card the spec means by {wanted}"
        next_step = "Correct the spec's model, or give its whole name, such as H100 SXM."
        return one.says("INCONCLUSIVE", message, next_step, name, wanted)
    return _term(met, "the model", name or (card.name if card else None), wanted, gpu)


@ordered("gpus.vbios", "gpu", action="configure")
def vbios(one: GpuReadings) -> Ruling | None:
    """FAIL if a GPU has another VBIOS."""
    if (wanted := one.order.vbios) is None:
        return None
    own = one.gpu.vbios
    met = None if own is None else own.casefold().split() == wanted.casefold().split()
    return _term(met, "the VBIOS", own, wanted, one.gpu)


@ordered("gpus.min_memory_gib", "gpu")
def gpu_memory(one: GpuReadings) -> Ruling | None:
    """FAIL if a GPU has less memory, and is sold with less."""
    if (least := one.order.min_memory_gib) is None:
        return None
    found = at_least("GiB of memory", _gib(one.gpu.memory_mib), least, one.gpu)
    sold = sold_gib(one.gpu.memory_mib) or 0
    return _nominally_met(found, sold) if sold >= least else found


@ordered("gpus.min_driver", "gpu", action="configure")
def driver_version(one: GpuReadings) -> Ruling | None:
    """FAIL if the driver is older."""
    if (least := one.order.min_driver) is None:
        return None
    version = _version(one.gpu.driver)
    met = version >= _version(str(least)) if version else None
    return _term(met, "the driver", one.gpu.driver, f"{least} or later", one.gpu)


@ordered("gpus.ecc", "gpu", action="configure")
def ecc_mode(one: GpuReadings) -> Ruling | None:
    """FAIL if ECC was ordered and is off."""
    if not one.order.ecc:
        return None
    # amdgpu has no switch to read, but has counters only where ECC is on.
    is_on = any(before.ecc_uncorrected is not None for before, _ in one.snapshots) or one.gpu.ecc
    return _term(is_on, "ECC", "off" if one.gpu.ecc is False else "on", "on", one.gpu)


@Rule("gpus", "node", "snapshot")
def any_gpu(node: NodeEvidence, spec: Spec) -> Ruling | None:
    """INCONCLUSIVE if no GPU is listed. A model server's run needs none if the spec has `rows` and no
    `gpus`.
    """
    if node.devices:
        return None
    if node.result.settings.endpoint and spec.rows and not spec.gpus.model_dump(exclude_defaults=True):
        return Ruling("NOT_CHECKED", "the server's GPUs are not known, so only its rows were judged")
    return Ruling("INCONCLUSIVE", "no GPU is listed", "Run `bench info`, which says why.")


@ordered("host.cpu_model", "node", component="host")
def cpu_model(node: NodeEvidence, spec: Spec) -> Ruling | None:
    """FAIL if the CPU is another model."""
    return _named("the CPU", node.machine.cpu.model, spec.host.cpu_model)


@ordered("host.bios", "node", component="host", action="configure")
def bios(node: NodeEvidence, spec: Spec) -> Ruling | None:
    """FAIL if the host has another BIOS."""
    return _named("the BIOS", node.machine.board.bios, spec.host.bios)


@ordered("host.disks", "node", component="host", spec_keys=("host.disks.count",))
def disks(node: NodeEvidence, spec: Spec) -> Ruling | None:
    """FAIL if the host has fewer disks of that kind."""
    if (wanted := spec.host.disks) is None:
        return None
    count = sum(_is_as_ordered(disk, wanted) for disk in node.machine.disks) if node.machine.disks else None
    return at_least("disks of that kind", count, wanted.count)


@ordered("host.min_cpu_cores", "node", component="host")
def cpu_cores(node: NodeEvidence, spec: Spec) -> Ruling | None:
    """FAIL if the host has fewer cores."""
    least = spec.host.min_cpu_cores
    return at_least("CPU cores", node.machine.cpu.cores, least) if least else None


@ordered("host.min_memory_gib", "node", component="host")
def host_memory(node: NodeEvidence, spec: Spec) -> Ruling | None:
    """FAIL if the host's modules add up to less RAM."""
    if (least := spec.host.min_memory_gib) is None:
        return None
    gib = _gib(node.machine.memory_mib)
    found = at_least("GiB of RAM", gib, least)
    return _nominally_met(found, least) if gib and has_nominal_ram(gib, least) else found


def _nominally_met(found: Ruling, sold_as: float) -> Ruling:
    if found.status == "PASS" or not isinstance(found.measured, float):
        return found
    message = f"{amount(found.measured)} GiB are usable of the {amount(sold_as)} GB that it is sold as"
    return found._replace(status="PASS", message=message)


def _has_words(name: str | None, wanted: str) -> bool | None:
    """Whether a name has the wanted words in order. They are whole words, so an 8480+ is no 8480C."""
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


def at_least(what: str, value: float | None, limit: float, on: Device | None = None) -> Ruling:
    if value is None:
        return Ruling("INCONCLUSIVE", f"the number of {what} is not known", UNKNOWN, on=on, limit=limit)
    message = f"{amount(value)} {what}, where at least {amount(limit)} were ordered"
    return Ruling("PASS" if value >= limit else "FAIL", message, ORDERED, on=on, measured=value, limit=limit)


def _named(what: str, value: str | None, wanted: str | None) -> Ruling | None:
    return _term(_has_words(value, wanted), what, value, wanted, None) if wanted else None


def _term(met: bool | None, what: str, value: str | None, wanted: str, gpu: Device | None) -> Ruling:
    if met is None:
        return Ruling("INCONCLUSIVE", f"{what} is not known", UNKNOWN, on=gpu, limit=wanted)
    message = f"{what} is {value}" + f", where {wanted} was ordered" * (not met)
    return Ruling("PASS" if met else "FAIL", message, on=gpu, measured=value, limit=wanted)


def _gib(mib: int | None) -> float | None:
    return None if mib is None else mib / 1024


def _version(text: str | None) -> list[int]:
    """A version's numbers, padded so that 580 and 580.0 are equal."""
    numbers = [int(part) for part in re.findall(r"[0-9]{1,9}", text or "")]
    return numbers + [0] * (8 - len(numbers)) if numbers else []


@Rule(
    "alike",
    "node",
    "snapshot",
    "Have the GPUs made alike, or qualify each kind apart with --gpus.",
    "configure",
    source="Azure's node checks",
)
def alike_gpus(node: NodeEvidence, spec: Spec) -> Iterator[Ruling]:
    """FAIL if the GPUs of a node differ in model or memory. A different VBIOS is a NOTE. A small card that
    only drives a screen is left out.
    """
    # Slices may differ on purpose. A card of another model is named once, not for its memory too.
    gpus = node.machine.gpus
    whole = [gpu for gpu in gpus if not gpu.partition and not is_for_the_screen(gpu, gpus)]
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
                status: Status = "NOTE" if what == "VBIOS" else "FAIL"
                message = f"its {what} is {fact(gpu)}, and that of the others is {usual}"
                next_step = "Set gpus.vbios if it matters." if what == "VBIOS" else alike_gpus.remedy
                yield Ruling(status, message, next_step, on=gpu, measured=str(fact(gpu)), limit=str(usual))
    if unknown:
        yield Ruling("NOT_CHECKED", f"not every GPU tells its {' or '.join(unknown)}")
    elif len(alike) == len(whole):
        yield Ruling("PASS", "the GPUs are alike in model, memory and VBIOS")
