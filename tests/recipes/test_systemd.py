"""The services' commands. A shell expands these variables as systemd does, as long as no value has spaces."""

import os
import re
import shlex
import subprocess
import sys

import pytest

from tests.fakes.machines import Machine, h100s
from tests.support.engines import ROOT, TIMEOUT_S

pytestmark = pytest.mark.slow


@pytest.fixture
def start(tmp_path):
    (tmp_path / "spec.yaml").write_text("rows: [bf16]")
    settings = (ROOT / "compose/bench.env").read_text()
    settings = settings.replace("/shared/bench", str(tmp_path)).replace("/opt/bench", sys.prefix)

    def start(service, more_settings=""):
        unit = (ROOT / f"compose/{service}.service").read_text().replace("\\\n", " ").replace("%H", "node")
        (command,) = re.findall("^ExecStart=(.*)", unit, re.MULTILINE)
        script = f"set -u\n{settings}{more_settings}\n{command}"
        env = os.environ | {"DOCKER_HOST": f"unix://{tmp_path}/none"}
        return subprocess.check_output(["sh", "-c", script], env=env, text=True, timeout=TIMEOUT_S)

    return start


def test_the_nightly_service_qualifies_by_the_spec(start, tmp_path):
    line = start("bench-nightly", 'BENCH_HOST_FLAGS="--vendor cuda --dry-run" BENCH_QUALIFY_FLAGS="--burn 9"')
    assert shlex.split(line)[-5:] == ["qualify", "--spec", "spec.yaml", "--burn", "9"]
    assert f"source={tmp_path}/spec.yaml" in line


def test_the_watch_service_writes_the_metrics(start, tmp_path):
    (tmp_path / "runs/node").mkdir(parents=True)
    Machine(cards=h100s(1), host="node", rows=["bf16"]).write(tmp_path / "runs/node/night")
    start("bench-watch")
    assert 'host="node"' in (tmp_path / "metrics/bench.prom").read_text()
