"""A workload that does nothing."""

from collections.abc import Iterator

from appliance.workload import Context, Params, Step


def run(config: Params, ctx: Context) -> Iterator[Step]:
    while True:
        yield Step(1)
