"""What a soak that was cut short had shown by then."""

from collections.abc import Iterator
from datetime import UTC

from appliance.judge.evidence import NodeEvidence
from appliance.judge.model import Status
from appliance.judge.rules.registry import Ruling
from appliance.judge.rules.remedies import NO_SECOND_CHANCE
from appliance.results.model import Result, UnfinishedSoak


def how_far(result: Result, soak: UnfinishedSoak) -> str:
    """How far a soak got, as a clause that the verdict and the report share."""
    earlier = [row for row in result.rows if row.is_soak and row.name != soak.name]
    others_s = sum(
        row.wall_s or 0
        for row in earlier
        if row.started and row.started.timestamp() < soak.started.timestamp()
    )
    text = f"{soak.name} had run for {_length(soak.elapsed_s)}"
    if others_s:
        text += f", after {_length(others_s)} of other burns"
    if soak.last_reading is None:
        return f"{text}, with no reading yet"
    return f"{text}, and the last reading was at {soak.last_reading.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def _length(seconds: float) -> str:
    return f"{seconds / 3600:.1f} h" if seconds >= 3600 else f"{seconds:.0f} s"


def unfinished_failures(node: NodeEvidence) -> Iterator[Ruling]:
    """The failures in soaks that were cut short. A wrong answer is left to its own rule."""
    for soak in node.unfinished_soaks:
        for worker in soak.devices:
            if worker.failure_kind in (None, "peer", "wrong-result"):
                continue
            message, gpu = f"the unfinished {soak.name} failed: {worker.reason}", node.device(worker.device)
            if worker.failure_kind == "not-finite":
                yield Ruling("FAIL", message, NO_SECOND_CHANCE, on=gpu, row=soak.name, action="replace")
            else:
                status: Status = "NOTE" if soak.name in node.rows else "FAIL"
                yield Ruling(status, message, f"Read {worker.log}.", on=gpu, row=soak.name)
