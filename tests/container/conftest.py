import json
import os
import subprocess
from dataclasses import dataclass

import pytest

# Bounds a hang. No test comes near it.
TIMEOUT_S = 1800


@dataclass
class Engine:
    host: str

    def command(self, *arguments):
        return ["docker", "--host", self.host, *map(str, arguments)]

    def __call__(self, *arguments):
        done = subprocess.run(self.command(*arguments), capture_output=True, text=True, timeout=TIMEOUT_S)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()


@dataclass
class Exit:
    code: int
    stdout: str
    stderr: str

    @property
    def said(self):
        """Both streams on one line, so that a match does not depend on where the text was wrapped."""
        return " ".join((self.stdout + self.stderr).split())


@dataclass
class Container:
    engine: Engine
    id: str

    def start(self):
        self.engine("start", self.id)
        return self

    def running(self):
        return self.engine("inspect", "--format", "{{.State.Running}}", self.id) == "true"

    def stop(self):
        self.engine("stop", "-t", 120, self.id)

    def wait(self):
        code = int(self.engine("wait", self.id))
        logs = subprocess.run(
            self.engine.command("logs", self.id), capture_output=True, text=True, timeout=TIMEOUT_S
        )
        print(logs.stdout, logs.stderr, sep="\n")  # shown if the test fails
        return Exit(code, logs.stdout, logs.stderr)

    def copy_out(self, path, destination):
        self.engine("cp", f"{self.id}:{path}", destination)


@pytest.fixture(scope="session")
def engine():
    host = os.environ.get("BENCH_TEST_DOCKER_HOST")
    if not host:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("BENCH_TEST_DOCKER_HOST names no Docker engine; see docs/development.md")
    return Engine(host)


@pytest.fixture(scope="session")
def image(engine):
    """The image's details. Tests use its id, so that a missing image is never pulled."""
    return json.loads(engine("image", "inspect", os.environ.get("BENCH_TEST_IMAGE", "bench")))[0]


@pytest.fixture
def start(engine, image):
    """Starts the image with no network. `options` go to Docker, and the arguments to the entrypoint."""
    made = []

    def start(*arguments, options=()):
        made.append(engine("create", "--network", "none", *options, image["Id"], *arguments))
        return Container(engine, made[-1]).start()

    yield start
    if made:
        engine("rm", "--force", *made)


@pytest.fixture
def mountable(tmp_path):
    """A folder that any user id in a container may write to."""
    folder = tmp_path / "mounted"
    folder.mkdir()
    folder.chmod(0o777)
    return folder
