"""`bench-host doctor`: what a host has, and what stands in a run's way there."""

import os
import shutil
from collections.abc import Iterator

from docker.errors import APIError

from appliance.errors import BenchError, NotReadyError
from appliance.host import devices, images, labels
from appliance.host.container import ContainerSpec, remove_with_volume, scratch_name
from appliance.host.devices import GpuRequest
from appliance.host.engine import Engine, connect
from appliance.host.fleet import Host
from appliance.host.images import Choice
from appliance.host.output import size
from appliance.host.problems import DISK_FULL, explain
from appliance.host.survey import Survey, may_lock_memory, survey

LEAST_FREE_BYTES = 10**9  # for results and compiled kernels

Finding = tuple[str, str | BenchError]


def doctor(host: Host, choice: Choice, vendor: str | None) -> int:
    code = 0
    with connect(host.address) as engine, host.holding():
        for subject, finding in _findings(engine, choice, vendor):
            failed = isinstance(finding, BenchError)
            host.voice.report(f"{'FAIL' if failed else 'ok':<5}{subject:<15}{finding}")
            code = NotReadyError.exit_code if failed else code
    return code


def _findings(engine: Engine, choice: Choice, vendor: str | None) -> Iterator[Finding]:
    kind = f"{'rootless ' if engine.rootless else ''}{'Podman' if engine.podman else 'Docker'}"
    yield "Engine", f"{kind} {engine.version.get('Version')} on {engine.hostname}, at {engine.address.url}"
    if engine.is_here and os.access(store := engine.info.get("DockerRootDir", ""), os.F_OK):
        free = shutil.disk_usage(store).free
        if free >= LEAST_FREE_BYTES:
            yield "Disk", f"{size(free)} free in {store}"
        else:
            yield "Disk", NotReadyError(DISK_FULL)

    named = images.inspect(engine, choice.reference("")) if choice.is_whole else None
    facts = survey(engine, named["Id"] if named else None)
    try:
        if not (vendor := vendor or images.find_vendor(engine, facts)):
            raise images.no_vendor(facts)
        variant = images.variant_for(vendor, facts)
        if vendor == "rocm" and facts:
            devices.check_amd(facts, GpuRequest())
        yield "GPUs", f"{_cards(facts)}; the image to use is {variant}"
    except BenchError as error:
        yield "GPUs", error
        vendor, variant = "cpu", images.variant_for(vendor or "cpu", None)
    if facts:
        yield "InfiniBand", ", ".join(facts.under("/dev/infiniband/uverbs")) or "none"

    reference = images.choose(engine, choice, variant, any_variant=vendor == "cpu")
    if image := images.inspect(engine, reference):
        yield "Image", f"{reference}, {size(image['Size'])}, {images.digest(reference, image)}"
        if may_lock_memory(engine, reference):
            yield "Locked memory", "unlimited"
        else:
            yield "Locked memory", "limited by the engine, which matters only to InfiniBand"
        yield "Container", _trial(engine, reference, vendor, facts)
    elif images.names_registry(reference):
        yield "Image", NotReadyError(f"The engine does not have {reference} yet. Run `bench-host pull`.")
    else:
        yield "Image", images.not_here(reference, variant)
    if waiting := [volume for volume in labels.our_volumes(engine) if not labels.attended(volume)]:
        yield "Results", f"volumes that wait for `bench-host collect`: {len(waiting)}"


def _cards(facts: Survey | None) -> str:
    if facts is None:
        return "not looked at"
    counts = {"NVIDIA": len(facts.nvidia_ids), "AMD": len(facts.amd_ids)}
    cards = ", ".join(f"{count} {maker}" for maker, count in counts.items() if count) or "none on the PCI bus"
    return f"{cards}, driver {facts.driver}" if facts.driver else cards


def _trial(engine: Engine, image: str, vendor: str, facts: Survey | None) -> str | BenchError:
    """Only starting a container shows whether the engine can pass the GPUs."""
    name = scratch_name()
    spec = ContainerSpec(name, image, ["--version"], labels.marks(name), labels.marks(name), {}, "none", 64)
    try:
        if vendor == "rocm":
            devices.pass_amd(spec, facts, GpuRequest())
        elif vendor != "cpu":
            devices.pass_nvidia(spec, engine, GpuRequest())
        devices.keep_groups_if_rootless(spec, engine)
        spec.create(engine)
        engine.api.start(name)
        code = engine.api.wait(name, timeout=engine.api.timeout)["StatusCode"]
    except NotReadyError as error:
        return error
    except APIError as error:
        return explain(error, engine.address.url)
    finally:
        remove_with_volume(engine, name)
    if code:
        return NotReadyError(f"`bench --version` ends with exit code {code} in it. Build or pull it again.")
    if vendor == "cpu":
        return "starts, with no GPU"
    return "starts with the GPUs; `bench-host run -- info` tries each of them"
