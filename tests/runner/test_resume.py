"""What `--resume` asks of the GPUs."""

from types import SimpleNamespace

import pytest

from appliance.errors import UsageError
from appliance.hardware.model import Device, Machine
from appliance.runner.resume import check_resumable
from tests.fakes.results import result


def resume(mark, before, now):
    """Checks a resume on GPUs that have these values of one mark, in order."""
    old, new = (
        Machine(gpus=[Device(kind="cuda", index=index, **{mark: one}) for index, one in enumerate(values)])
        for values in (before, now)
    )
    earlier = result(machine=old)
    plan = SimpleNamespace(machine=new, settings=earlier.settings, software=earlier.software, jobs=[])
    check_resumable(earlier, plan)


@pytest.mark.parametrize("mark", ["uuid", "serial"])
def test_each_gpu_must_have_the_number_that_it_had(mark):
    resume(mark, "abc", "abc")
    resume(mark, "abc", [None] * 3)
    with pytest.raises(UsageError, match=r"GPU 1 was b, and is now c\..*start a new run"):
        resume(mark, "abc", "acb")
