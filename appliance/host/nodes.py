"""Several hosts as the nodes of one run."""

import re
import threading
from datetime import UTC, datetime
from pathlib import Path

from appliance.errors import NotReadyError, UsageError
from appliance.host.arguments import Arguments
from appliance.host.engine import Engine
from appliance.host.fleet import POLL_S, Host
from appliance.results.store import latest_run

PORT = 29400


class NodeGroup:
    """No node starts until all are ready, and those that did start are stopped if another cannot."""

    def __init__(self, count: int, arguments: Arguments, output: Path) -> None:
        if count < 2 or not arguments.measures:
            raise UsageError("--multi-node needs two or more --hosts, and bench's `run` or `qualify`.")
        if arguments.value("--nodes") not in (None, str(count)):
            raise UsageError(f"--nodes is {arguments.value('--nodes')}, and --hosts names {count}.")
        if arguments.value("--node-rank") is not None:
            raise UsageError("Leave out --node-rank: each host's is its place in --hosts.")
        name = _last_run(output / arguments.subfolder) if arguments.has("--resume") else None
        name = name or datetime.now(UTC).strftime("%Y%m%d-%H%M%S")
        self._arguments = arguments.with_default("--nodes", str(count)).with_default("--run-name", name)
        self._count = count
        self._ready: set[int] = set()
        self._first: str | None = None
        self.failed = threading.Event()

    def arguments(self, host: Host) -> Arguments:
        return self._arguments.with_default("--node-rank", str(host.rank))

    def meet(self, host: Host, engine: Engine) -> list[str]:
        """Wait for the other hosts. Returns the words that tell bench where node 0 is."""
        if host.rank == 0:
            name = host.address.hostname or str(engine.hostname)
            self._first = f"[{name}]" if ":" in name else name
        self._ready.add(host.rank)
        while len(self._ready) < self._count:
            host.check()
            if self.failed.wait(POLL_S):
                raise NotReadyError("Nothing was started here, as another node is not ready.")
        return [] if self._arguments.value("--rendezvous") else ["--rendezvous", f"{self._first}:{PORT}"]


def _last_run(output: Path) -> str | None:
    latest = latest_run(output)
    return re.sub(r"-node[0-9]+$", "", latest.name) if latest else None
