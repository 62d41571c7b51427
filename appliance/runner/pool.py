"""Starts workers through the fork server, and hears from them."""

import contextlib
import importlib.util
import json
import os
import selectors
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from appliance.cluster_key import KEY_VARIABLE
from appliance.errors import NotReadyError
from appliance.protocol import Task, remember_secrets_of
from appliance.runner.child import Child
from appliance.runner.log import Log
from appliance.runner.nccl_plugin import PreparedPlugin, find_plugin, prepare_plugin
from appliance.runner.signals import Signals

Env = Mapping[str, str | None]

POLL_S = 0.1
START_LIMIT_S = 600  # importing torch from a cold network file system takes minutes
ANSWER_LIMIT_S = 20
KILL_LIMIT_S = 5  # a process stuck in a GPU driver cannot die; the run goes on without waiting for it
SERVER_ENV = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "TOKENIZERS_PARALLELISM": "false"}
# These would change a row's precision behind its label.
DROPPED_ENV = ("NVIDIA_TF32_OVERRIDE", "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "ONEDNN_DEFAULT_FPMATH_MODE")


@dataclass(frozen=True)
class ServerHello:
    cuda: str | None  # what torch was built for
    rocm: str | None
    scratch: str


class Pool:
    def __init__(self, signals: Signals) -> None:
        self.fresh = False  # start every worker as a new interpreter
        self.preloads: Sequence[str] = ()  # modules for the server to import, besides torch
        self.on_pump: Callable[[], None] | None = None  # called several times a second while it waits
        self.plugin: PreparedPlugin | None = None  # the host's for NCCL, known once the server is ready
        self._cleanup = contextlib.ExitStack()
        self._signals = signals
        self._children: dict[int, Child] = {}
        self._server: subprocess.Popen[bytes] | None = None
        self._answers: list[dict[str, Any]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_server()
        self._cleanup.close()

    def ready(self) -> ServerHello:
        """Start the server unless it is running."""
        if self._server is not None:
            self._pump(0)
        if self._server is None:
            self._hello = self._start_server()
        return self._hello

    def start(self, task: Task, env: Env, log: Path | None = None) -> Child:
        remember_secrets_of(task)
        ours, theirs = socket.socketpair()
        output, their_output = os.pipe()
        request = {"env": dict(env), "fresh": python_command("appliance.worker.main") if self.fresh else None}
        with theirs, contextlib.suppress(OSError):
            socket.send_fds(self._control, [json.dumps(request).encode()], [theirs.fileno(), their_output])
        os.close(their_output)
        answer = self._answer(ANSWER_LIMIT_S, interruptible=False)
        with contextlib.suppress(OSError):
            ours.settimeout(ANSWER_LIMIT_S if answer else 0)
            ours.sendall(task.model_dump_json().encode() + b"\n")
        child = Child(answer["pid"] if answer else None, ours, output, Log(log))
        if answer:
            self._children[answer["pid"]] = child
        else:
            child.end(None)
            self._stop_server()
        return child

    def check_signals(self) -> None:
        self._signals.check()

    def poll(self) -> None:
        """Wait a moment for news from any worker. This is where an interruption is raised."""
        self._signals.check()
        self._pump(POLL_S)

    def run(self, tasks: Sequence[tuple[Task, Env]], limit_s: float) -> list[Child]:
        """Run short tasks side by side to their end."""
        self.ready()
        children = [self.start(task, env) for task, env in tasks]
        deadline_s = time.monotonic() + limit_s
        while not all(child.ended for child in children) and time.monotonic() < deadline_s:
            self.poll()
        self.kill(children)
        return children

    def kill(self, children: Sequence[Child]) -> None:
        for child in children:
            child.signal(signal.SIGKILL)
        if not self.wait(lambda: all(child.ended for child in children), KILL_LIMIT_S):
            for pid, child in list(self._children.items()):
                if child in children:
                    self._children.pop(pid).end(None)

    def wait(self, done: Callable[[], bool], limit_s: float) -> bool:
        deadline_s = time.monotonic() + limit_s
        while not done() and time.monotonic() < deadline_s:
            self._pump(POLL_S)
        return done()

    def _start_server(self) -> ServerHello:
        if importlib.util.find_spec("torch") is None:
            raise NotReadyError(
                "PyTorch is not installed. In the checkout, run `make run`, or `pip install '.[workloads]'`."
            )
        try:
            output = tempfile.TemporaryFile()  # noqa: SIM115
        except OSError:
            raise NotReadyError("No temporary folder is writable. Set TMPDIR, or add --tmpfs /tmp.") from None
        if self.plugin is None and (plugin := find_plugin()):
            links = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="bench-nccl-"))
            self.plugin = prepare_plugin(plugin, Path(links))
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with output:
            with theirs:
                arguments = str(os.getpid()), str(theirs.fileno()), *self.preloads
                self._server = subprocess.Popen(
                    [*python_command("appliance.worker.server"), *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    pass_fds=[theirs.fileno()],
                    env={**_server_env(), **(self.plugin.env if self.plugin else {})},
                    start_new_session=True,
                )
            if answer := self._answer(START_LIMIT_S, interruptible=True):
                return ServerHello(**answer)
            self._stop_server()
            output.seek(0)
            last = output.read().decode(errors="replace").strip().rpartition("\n")[2] or "it gave no reason"
        raise NotReadyError(f"PyTorch could not be started: {last}. Check that `import torch` works.")

    def _stop_server(self) -> None:
        server, self._server = self._server, None
        if server is None:
            return
        self._control.close()
        server.terminate()  # it kills all that is under it
        try:
            server.wait(KILL_LIMIT_S)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()
        while self._children:
            pid, child = self._children.popitem()
            with contextlib.suppress(OSError):
                os.killpg(pid, signal.SIGKILL)
            child.end(None)

    def _answer(self, limit_s: float, *, interruptible: bool) -> dict[str, Any] | None:
        deadline_s = time.monotonic() + limit_s
        while not self._answers and self._server is not None and time.monotonic() < deadline_s:
            if interruptible:
                self._signals.check()
            self._pump(POLL_S)
        return self._answers.pop() if self._answers else None

    def _pump(self, timeout_s: float) -> None:
        """Read what the workers have said, and at most one message from the server."""
        if self.on_pump:
            self.on_pump()
        if self._server is None:
            time.sleep(timeout_s)
            return
        with selectors.PollSelector() as selector:
            selector.register(self._control, selectors.EVENT_READ)
            for child in self._children.values():
                for descriptor in child.open:
                    selector.register(descriptor, selectors.EVENT_READ, child)
            ready = [key for key, _ in selector.select(timeout_s)]
        for key in ready:
            if key.data is not None:
                key.data.read(key.fd)
        if any(key.data is None for key in ready):
            self._hear_server()

    def _hear_server(self) -> None:
        try:
            message = json.loads(self._control.recv(65536))
        except (ConnectionError, ValueError):
            self._stop_server()
            return
        if "ended" not in message:
            self._answers.append(message)
        elif child := self._children.pop(message["ended"], None):
            child.end(message["code"])


def _server_env() -> dict[str, str]:
    """What every worker inherits. Workloads have no use for the nodes' key."""
    kept = {name: value for name, value in os.environ.items() if name not in (*DROPPED_ENV, KEY_VARIABLE)}
    return kept | SERVER_ENV


def python_command(module: str) -> list[str]:
    """A command that calls `module.main()` from this very package, whatever lies in the working directory."""
    root = str(Path(__file__).resolve().parents[2])
    code = f"import sys; {root!r} in sys.path or sys.path.insert(0, {root!r}); import {module} as m; m.main()"
    return [sys.executable, "-P", "-u", "-c", code]
