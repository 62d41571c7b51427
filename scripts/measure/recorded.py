"""The warm-up and stop rules, replayed on the step times of a real milabench run on four L40S."""

import json
import re
import tarfile
from collections.abc import Iterator

from appliance.results.figures import fill_row
from appliance.results.older import parts
from appliance.results.trace import Trace
from scripts.kinds import Figure, Json
from tests.fakes.results import row
from tests.support.outside import DATA
from tests.support.replay import replay

ARCHIVE = DATA / "milabench" / "4xL40S.tar.gz"
STEADY_SPREAD = 0.01  # of a trace's step times
GPUS = 4
# Where the run's settings do not give it. The scale only decides how many steps the rules get to see.
ITEMS = {
    "brax": 163_840,
    "torchatari": 16_384,
    "llama": 400,
    "llm-lora-single": 32_768,
    "llm-lora-ddp-gpus": 131_072,
}


def items_per_step(config: Json) -> float | None:
    arguments = config.get("argv", {})
    if config["name"] in ITEMS:
        return ITEMS[config["name"]]
    if "--number" in arguments:
        return arguments["--number"] * 2 * 8192**3 / 1e12
    if "--batch-size" in arguments:
        return int(re.search(r"\d+", str(arguments["--batch-size"]))[0]) * (
            GPUS if config["name"].endswith("-gpus") else 1
        )
    return None


def traces() -> Iterator[tuple[str, list[float]]]:
    """Each process's name and step times."""
    with tarfile.open(ARCHIVE) as archive:
        for member in sorted(archive, key=lambda member: member.name):
            if member.name.endswith(".data"):
                events = [json.loads(line) for line in archive.extractfile(member)]
                config = next((event["data"] for event in events if event["event"] == "config"), None)
                rates = [e["data"]["rate"] for e in events if e["event"] == "data" and "rate" in e["data"]]
                if config and len(rates) > 10 and (items := items_per_step(config)):
                    yield (
                        member.name.rpartition("/")[2].removesuffix(".data"),
                        [items / rate for rate in rates],
                    )


def replayed(times: list[float]) -> tuple[float, float, list[str], float]:
    """Our error against the whole trace after warm-up, that trace's spread, and whether we flagged it."""
    phases = replay(times)[1]
    found = fill_row(row(), [Trace(device=0, launch=0, samples=phases["warmup"] + phases["measure"])], str)
    rest = times[found.devices[0].warmup_steps :]
    mean = sum(rest) / len(rest)
    spread = (sum((time - mean) ** 2 for time in rest) / len(rest)) ** 0.5 / mean
    flags = [parts(warning)[0] for warning in found.warnings]
    return found.perf * mean - 1, spread, flags, found.devices[0].steps / len(rest)


def measure() -> Iterator[Figure]:
    if not ARCHIVE.exists():
        yield "Recorded GPU step times", "not measured", "set BENCH_TEST_DATA", None
        return
    found = {name: replayed(times) for name, times in traces()}
    for name, (error, spread, flags, used) in found.items():
        if abs(error) > 0.005 or spread > STEADY_SPREAD:
            print(
                f"  {name:28} error {error:+6.1%}  spread {spread:5.1%}  used {used:4.0%}  {' '.join(flags)}"
            )
    steady = [abs(error) for error, spread, *_ in found.values() if spread <= STEADY_SPREAD]
    erratic = [(abs(error), flags) for error, spread, flags, _ in found.values() if spread > STEADY_SPREAD]
    missed = sum(error > 0.01 and not flags for error, flags in erratic)
    yield (
        f"Recorded steps: worst error of {len(steady)} steady traces",
        f"{max(steady):.2%}",
        "the whole trace",
        max(steady) <= 0.01,
    )
    yield (
        f"Recorded steps: of {len(erratic)} others, off by over 1% and not flagged",
        str(missed),
        "the whole trace",
        not missed,
    )
