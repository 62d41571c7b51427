"""The work that a verdict asks of the vendor, in one line."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from appliance.judge.model import DECIDING, Action, Finding
from appliance.words import counted

JOBS: dict[Action, str] = {
    "replace": "replace {}",
    "reboot": "reboot {}",
    "reset": "reset {}",
    "cooling": "check the cooling of {}",
    "power": "check the power of {}",
    "cabling": "check the links of {}",
    "configure": "correct the settings of {}",
    "rerun": "test {} again",
}


def tally(findings: Iterable[Finding]) -> str:
    """Such as "replace 8 GPUs, check 4 cables". Empty if there is nothing to do."""
    parts: dict[tuple[str, str], set[Hashable]] = defaultdict(set)
    for one in sorted(findings, key=lambda one: list(JOBS).index(one.action)):
        if one.status in DECIDING and one.component not in ("fleet", "folder"):
            job, noun, own = _job(one)
            parts[job, noun] |= own
    return ", ".join(job.format(counted(len(own), noun)) for (job, noun), own in parts.items())


def _job(one: Finding) -> tuple[str, str, set[Hashable]]:
    """What to do, to which kind of part, and to which of them."""
    job = JOBS[one.action]
    if one.component == "switch":
        return "check {}", "switch", {one.subject}
    if one.node is None:
        return job, "fleet" if one.action == "rerun" else one.component, {one.subject}
    if one.action in ("reboot", "rerun"):
        return job, "machine", {one.node}
    if one.port and one.action == "cabling":
        return "check {}", "cable", {one.subject}
    if one.port:
        return job, "adapter", {one.subject}
    if one.gpu or (one.gpus and one.action == "replace"):
        return job, "GPU", {(one.node, gpu) for gpu in (one.gpu, *one.gpus) if gpu}
    if one.action == "replace":
        job = f"repair the {'GPUs' if one.component == 'gpus' else one.component} of {{}}"
    return job, "machine", {one.node}
