"""Real engines and servers that the tests start for themselves, and a small image that stands in for bench's.

`clean --force --images` is among the things tested, so no engine of the user's is ever used here.
"""

import contextlib
import io
import os
import re
import shutil
import socket
import subprocess
import sys
import tarfile
import threading
import time
from pathlib import Path

import docker
import pytest

from appliance.version import __version__

ROOT = Path(__file__).resolve().parents[2]
IMAGE = f"bench:{__version__}-cuda"
# Bounds a hang. No test comes near it.
TIMEOUT_S = 300
PROGRAMS = ["sh", "cat", "cp", "env", "head", "id", "ln", "ls", "mkdir", "mkfifo", "rm", "sleep", "stat"]

# It runs $SCRIPT, in which `save TEXT` writes a result and `stay` waits for a signal, or for /tmp/go.
STAND_IN = """#!/bin/sh
save() { mkdir -p "/results/${2:-trial}"; echo "{\\"said\\": \\"$1\\"}" >"/results/${2:-trial}/result.json"; }
stay() {
    trap 'save interrupted; exit 130' INT
    trap 'save terminated; exit 143' TERM
    echo begun
    while [ ! -e /tmp/go ]; do sleep 0.1; done
}
eval "${SCRIPT:-save done}"
"""

# A /dev of its own for an engine, with an AMD card's and an InfiniBand adapter's nodes. All are /dev/null.
WITH_DEVICES = """
    dev=$1; shift
    mount -t tmpfs dev "$dev"
    cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/fd /dev/std* "$dev"
    cd "$dev"; mkdir dri infiniband shm
    for node in kfd:993 dri/renderD228:993 dri/renderD229:44 infiniband/uverbs0:0 infiniband/rdma_cm:107; do
        mknod -m 660 "${node%:*}" c 1 3; chgrp "${node#*:}" "${node%:*}"
    done
    cd /; mount --move "$dev" /dev; exec "$@"
"""


def need(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    if missing or os.geteuid() != 0:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"needs root and {', '.join(programs)}; see docs/development.md")


def until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def tar_of(files):
    """`files` maps names to bytes, or to a TarInfo for anything else."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, content in files.items():
            member = content if isinstance(content, tarfile.TarInfo) else tarfile.TarInfo(name)
            member.name, member.mode = name, 0o755
            if isinstance(content, bytes):
                member.size = len(content)
            archive.addfile(member, io.BytesIO(content) if isinstance(content, bytes) else None)
    return data.getvalue()


class Engine:
    def __init__(self, url):
        self.url = url
        self.api = docker.APIClient(url, timeout=TIMEOUT_S)

    def build(self, tag, dockerfile, files=None):
        context = io.BytesIO(tar_of({"Dockerfile": dockerfile.encode(), **(files or {})}))
        events = list(self.api.build(fileobj=context, custom_context=True, tag=tag, rm=True, decode=True))
        assert not [event for event in events if "error" in event]
        return self.api.inspect_image(tag)["Id"]

    def build_stand_in(self, tag=IMAGE, variant="cuda", filling=b""):
        """From this machine's own shell and tools, so that nothing is fetched."""
        programs = {f"/bin/{name}": shutil.which(name) for name in PROGRAMS}
        linked = subprocess.check_output(["ldd", *programs.values()], text=True)
        paths = programs | {path: path for path in re.findall(r"(/\S+) \(0x", linked)}
        files = {f"root{name}": Path(path).read_bytes() for name, path in paths.items()}
        files |= {"root/bin/bench": STAND_IN.encode(), "root/tmp/filling": filling}
        steps = f'FROM scratch\nCOPY root /\nENTRYPOINT ["/bin/bench"]\nLABEL bench.variant={variant}\n'
        return self.build(tag, steps, files)

    def containers(self):
        return self.api.containers(all=True)

    def volumes(self):
        return [volume["Name"] for volume in self.api.volumes()["Volumes"] or []]

    def tags(self):
        return {tag for image in self.api.images() for tag in image["RepoTags"] or []}

    def is_empty(self):
        return (self.containers(), self.volumes()) == ([], [])

    def release(self, container):
        """Let a stand-in go on from `stay`."""
        self.api.put_archive(container["Id"], "/tmp", tar_of({"go": b""}))

    def reset(self):
        for container in self.containers():
            self.api.remove_container(container["Id"], force=True)
        for volume in self.volumes():
            self.api.remove_volume(volume)
        for tag in self.tags() - {IMAGE, "<none>:<none>"}:
            self.api.remove_image(tag)
        self.api.prune_images()
        if IMAGE not in self.tags():
            self.build_stand_in()


@contextlib.contextmanager
def private_engine(folder, wrapper=(), path=None):
    need("dockerd", "docker")
    script, environment = str(ROOT / ".ci/engine"), os.environ | {"PATH": path or os.environ["PATH"]}
    try:
        subprocess.run([*wrapper, script, "start", folder], env=environment, check=True, timeout=TIMEOUT_S)
        yield Engine(f"unix://{folder}/docker.sock")
    finally:
        subprocess.run([script, "stop", folder], check=True, timeout=TIMEOUT_S)


@contextlib.contextmanager
def server(command, answers, **options):
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    ) as process:
        try:
            until(lambda: process.poll() is not None or answers())
            assert process.poll() is None, f"{command[0]} did not start"
            yield
        finally:
            process.terminate()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


class Relay:
    """An engine's socket as a TCP port on loopback, which counts as another machine's, and can be cut."""

    def __init__(self, engine):
        self._path = engine.url.removeprefix("unix://")
        self._sockets = [socket.create_server(("127.0.0.1", 0))]
        self.port = self._sockets[0].getsockname()[1]
        self.url, self.folder = f"tcp://127.0.0.1:{self.port}", f"127.0.0.1-{self.port}"
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                near, far = self._sockets[0].accept()[0], socket.socket(socket.AF_UNIX)
                self._sockets += [near, far]
                far.connect(self._path)
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self._carry, args=pair, daemon=True).start()

    @staticmethod
    def _carry(source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def cut(self):
        for one in self._sockets:
            with contextlib.suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)
            one.close()


class Helper:
    """One `bench-host` process. Its output goes to files, which can be read while it runs."""

    def __init__(self, arguments, environment, folder, logs, wrapper=()):
        self._out, self._err = logs / "out", logs / "err"
        with self._out.open("wb") as out, self._err.open("wb") as err:
            self.process = subprocess.Popen(
                [*wrapper, sys.executable, "-m", "appliance.host", *map(str, arguments)],
                env=environment,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )

    stdout = property(lambda self: self._out.read_text())
    stderr = property(lambda self: self._err.read_text())
    said = property(lambda self: self.stdout + self.stderr)
    code = property(lambda self: self.process.returncode)

    def saying(self, text, times=1):
        until(lambda: self.said.count(text) >= times or self.process.poll() is not None)
        assert self.said.count(text) >= times, self.said
        return self

    def signal(self, number):
        """To the whole group, as a terminal does."""
        os.killpg(self.process.pid, number)
        return self

    def wait(self):
        self.process.wait(TIMEOUT_S)
        print(self.said)  # shown if the test fails
        assert "Traceback" not in self.stderr
        return self

    def refused(self, code, *phrases):
        assert self.code == code
        for phrase in phrases:
            assert phrase in self.said
        return True
