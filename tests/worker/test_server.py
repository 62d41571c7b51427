import subprocess
import sys

import pytest

from appliance.protocol import Probe, Probed
from appliance.runner.pool import Pool
from appliance.runner.signals import Signals
from tests.support.cli import ROOT

WATCHED_PRELOAD = """
import sys, torch
from appliance.runner.preloads import FOR_MODELS
from appliance.worker import server
calls = []
for name in ("_cuda_getDeviceCount", "_cuda_init"):
    setattr(torch._C, name, lambda name=name: calls.append(name) or 0)
server.preload(FOR_MODELS)
print(calls, [name for name in (*server.HARNESS, *FOR_MODELS) if name not in sys.modules])
"""


@pytest.mark.slow
def test_preloading_never_touches_the_gpu():
    assert subprocess.check_output([sys.executable, "-c", WATCHED_PRELOAD], cwd=ROOT, text=True) == "[] []\n"


@pytest.mark.slow
def test_a_fresh_interpreter_can_stand_in_for_a_fork():
    with Pool(Signals()) as pool:
        pool.fresh = True
        [child] = pool.run([(Probe(kind="cpu"), {})], limit_s=300)
    assert (child.code, [type(event) for event in child.events]) == (0, [Probed])
