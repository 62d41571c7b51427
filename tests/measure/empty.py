"""A workload that does nothing."""

from appliance.workload import Step


def run(config, ctx):
    while True:
        yield Step(1)
