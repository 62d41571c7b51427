"""Staying with a running container until it ends."""

import contextlib
import shlex
import signal
import time
from collections.abc import Callable, Sequence
from typing import Any

from docker.errors import APIError, NotFound

from appliance.errors import NotReadyError
from appliance.host.engine import Engine
from appliance.host.fleet import POLL_S
from appliance.host.labels import ENDED_STATES
from appliance.host.logs import Follower
from appliance.host.output import HostOutput
from appliance.host.problems import ENGINE_ERRORS, words

# The engine is polled, because a blocking wait would not notice that the host has gone.
# Polls are rare, so that they do not slow the machine that is being measured.
SLOWEST_POLL_S = 2.0


def watch(engine: Engine, name: str, voice: HostOutput, signals: Callable[[], Sequence[int]]) -> int:
    """Show its output, and return its exit code. The first of `signals` is passed on; a second kills."""
    follower, sent, pause_s = Follower(engine, name, voice), 0, POLL_S
    try:
        while (state := _state(engine, name))["Status"] not in ENDED_STATES:
            deadline, pause_s = time.monotonic() + pause_s, min(pause_s * 1.1, SLOWEST_POLL_S)
            while time.monotonic() < deadline and len(signals()) == sent:
                time.sleep(POLL_S)
            if len(received := signals()) > sent:
                sent, pause_s = len(received), POLL_S
                if sent == 1:
                    voice.say("Stopping; what has finished is kept. Ctrl-C again kills it.")
                else:
                    voice.say("Killing it.")
                with contextlib.suppress(APIError):  # it has just ended
                    engine.api.kill(name, signal.Signals(received[0] if sent == 1 else signal.SIGKILL).name)
    except ENGINE_ERRORS as error:
        collect = shlex.join(["bench-host", "collect", *engine.address.flag])
        what = "The container was removed" if isinstance(error, NotFound) else "The engine stopped answering"
        raise NotReadyError(
            f"{what} during the run ({words(error)}). The results so far are in the volume {name}: "
            f"fetch them with `{collect}`."
        ) from None
    follower.finish()
    if state.get("OOMKilled"):
        voice.say("The kernel killed a process in the container, for lack of memory.")
    return int(state["ExitCode"])


def _state(engine: Engine, name: str) -> Any:
    """The container's state. Podman answers with an error if the container ends while it looks."""
    try:
        return engine.api.inspect_container(name)["State"]
    except APIError:
        time.sleep(POLL_S)
        return engine.api.inspect_container(name)["State"]
