import itertools
import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.fakes.hardware import Sysroot
from tests.support.engines import (
    ROOT,
    WITH_DEVICES,
    Helper,
    Relay,
    free_port,
    listening,
    need,
    private_engine,
    server,
)


@pytest.fixture(scope="session")
def short_folder():
    """A socket's path must be short, which pytest's own folders are not."""
    with tempfile.TemporaryDirectory(prefix="bench-test-", dir="/tmp") as folder:
        yield Path(folder)


@pytest.fixture(scope="session")
def _bare(short_folder):
    with private_engine(short_folder / "bare") as engine:
        yield engine


@pytest.fixture(scope="session")
def _equipped(short_folder):
    need("unshare")
    tools, dev = short_folder / "tools", short_folder / "dev"
    tools.mkdir()
    dev.mkdir()
    # With any program of this name on its PATH, the engine takes NVIDIA requests.
    hook = tools / "nvidia-container-runtime-hook"
    hook.write_text("#!/bin/sh\nexec /bin/cat >/dev/null\n")
    hook.chmod(0o755)
    wrapper = ["unshare", "--mount", "sh", "-ec", WITH_DEVICES, "sh", dev]
    with private_engine(short_folder / "equipped", wrapper, f"{tools}:{os.environ['PATH']}") as engine:
        yield engine


@pytest.fixture
def engine(_bare, environment):
    """The default engine. It has the stand-in image and nothing else."""
    _bare.reset()
    environment["DOCKER_HOST"] = _bare.url
    return _bare


@pytest.fixture
def equipped(_equipped):
    """A second engine, which takes NVIDIA requests and has AMD and InfiniBand device nodes."""
    _equipped.reset()
    return _equipped


@pytest.fixture
def remote(equipped):
    relay = Relay(equipped)
    yield relay
    relay.cut()


@pytest.fixture
def registry(tmp_path):
    need("docker-registry")
    port, settings = free_port(), tmp_path / "registry.yaml"
    storage = {"filesystem": {"rootdirectory": str(tmp_path / "registry")}}
    settings.write_text(
        json.dumps({"version": 0.1, "storage": storage, "http": {"addr": f"127.0.0.1:{port}"}})
    )
    with server(["docker-registry", "serve", settings], lambda: listening(port)):
        yield f"127.0.0.1:{port}"


@pytest.fixture
def small_disk(short_folder):
    need("mount")
    folder = Path(tempfile.mkdtemp(dir=short_folder))

    def small_disk(size):
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "small", folder], check=True)
        return folder

    yield small_disk
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def machine(tmp_path):
    """What bench-host sees of this machine. It starts with no GPU."""
    return Sysroot(tmp_path / "sysroot")


@pytest.fixture
def environment(tmp_path, machine):
    """Nothing in it leads to an engine, a context or a registry of the user's."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("DOCKER_", "BENCH_", "SUDO_"))}
    own = {"DOCKER_HOST": f"unix://{tmp_path}/none", "DOCKER_CONFIG": str(tmp_path / "docker")}
    own["XDG_CONFIG_HOME"] = str(tmp_path / "config")
    return kept | own | machine.env | {"PYTHONPATH": str(ROOT)}


@pytest.fixture
def here(tmp_path):
    """The working directory."""
    folder = tmp_path / "here"
    folder.mkdir()
    return folder


@pytest.fixture
def begin(environment, here, tmp_path):
    helpers, numbers = [], itertools.count()

    def begin(*arguments, wrapper=()):
        logs = tmp_path / f"helper-{next(numbers)}"
        logs.mkdir()
        helpers.append(Helper(arguments, environment, here, logs, wrapper))
        return helpers[-1]

    yield begin
    for helper in helpers:
        if helper.process.poll() is None:
            helper.signal(signal.SIGKILL).process.wait()


@pytest.fixture
def host(begin):
    return lambda *arguments, **options: begin(*arguments, **options).wait()


@pytest.fixture
def result(here):
    """What the stand-in saved."""
    return lambda run="trial": json.loads((here / "results" / run / "result.json").read_text())["said"]


@pytest.fixture
def orphan(begin):
    """Kills bench-host in the middle of a run, and returns the container that it leaves."""

    def orphan(engine, *options, script="save half; stay; save whole", words=()):
        before = {container["Id"] for container in engine.containers()}
        helper = begin("run", *(options or ["--vendor=cpu"]), f"--env=SCRIPT={script}", "--", *words)
        helper.saying("begun").signal(signal.SIGKILL).wait()
        (container,) = [one for one in engine.containers() if one["Id"] not in before]
        return container

    return orphan
