import random

import pytest

from scripts.campaigns.endurance import episode

LAUNCHES = [
    ["SIGSTOP to a worker", "a flooded log", "SIGKILL to the supervisor"],
    ["a memory limit", "hung telemetry", "a full disk"],
]


@pytest.mark.slow
@pytest.mark.nightly
def test_a_slice_of_the_campaign(tmp_path):
    assert episode(tmp_path, random.Random(0), LAUNCHES, rows=8).total() >= 4
