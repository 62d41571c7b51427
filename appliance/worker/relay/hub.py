"""Node 0's relay. It admits the other nodes, and puts every node's messages in one order."""

import asyncio
import secrets
import socket
from collections import Counter
from datetime import timedelta
from typing import Any

from torch.distributed import TCPStore

from appliance.protocol import Refusal, RefusalCause, RelayTask
from appliance.worker.relay.gate import Gate
from appliance.worker.relay.tls import tls_context
from appliance.worker.relay.wire import LOOPBACK, Greeting, Stream, SupervisorStream, frame, splice

STORE_LIMIT = timedelta(seconds=60)


class Hub:
    def __init__(self, task: RelayTask, supervisor: SupervisorStream) -> None:
        self._task, self._supervisor = task, supervisor
        self._ticket = secrets.token_hex(16)
        self._spokes: dict[int, Stream] = {}  # by rank. A node that has left keeps its place.
        self._backlog: list[bytes] = []  # for nodes that have yet to arrive
        self._beats: Counter[int] = Counter()
        self._store = _open_store()

    async def run(self) -> None:
        """Serve until the supervisor has gone."""
        gate = Gate(tls_context(self._task.key, server=True), self._greet, self._note_stranger)
        listeners = [_listen(address, self._task.port) for address in self._task.addresses]
        async with asyncio.TaskGroup() as group:
            serving = [group.create_task(gate.serve(listener)) for listener in listeners]
            self._supervisor.tell(store_port=self._store.port)
            async for request in self._supervisor.requests():
                self._take(0, request)
            for task in serving:
                task.cancel()

    def _note_stranger(self, address: str) -> None:
        self._supervisor.tell(turned_away=address, refusal=self._refusal("other-key"))

    def _refusal(self, cause: RefusalCause) -> dict[str, Any]:
        return Refusal(cause=cause, run=self._task.run).model_dump()

    async def _greet(self, stream: Stream, address: str) -> None:
        greeting = Greeting.model_validate(await stream.read_frame())
        if greeting.ticket is not None:
            if secrets.compare_digest(greeting.ticket, self._ticket):
                await splice(stream, Stream(*await asyncio.open_connection(LOOPBACK, self._store.port)))
        elif cause := self._cause_to_refuse(greeting):
            stream.send(frame({"refusal": self._refusal(cause)}))
            self._supervisor.tell(turned_away=address, refusal=self._refusal(cause))
        else:
            await self._serve_node(greeting.rank, stream)

    def _cause_to_refuse(self, greeting: Greeting) -> RefusalCause | None:
        ours, theirs = self._task.run, greeting.run
        if ours.job and theirs.job and ours.job != theirs.job:
            return "other-job"
        if ours.name and theirs.name and ours.name != theirs.name:
            return "other-name"
        if ours.nodes != theirs.nodes:
            return "other-count"
        return "rank-taken" if greeting.rank in self._spokes else None

    async def _serve_node(self, rank: int, stream: Stream) -> None:
        stream.send(b"".join([frame({"ticket": self._ticket}), *self._backlog]))
        self._spokes[rank] = stream
        async for request in stream.frames():
            self._take(rank, request)
        self._supervisor.tell(disconnected=rank)

    def _take(self, rank: int, request: dict[str, Any]) -> None:
        if "message" in request:
            self._supervisor.tell(message=request["message"])
            if request["to"] == "all":
                data = self._tell_spokes(message=request["message"])
                if len(self._spokes) < self._task.run.nodes - 1:
                    self._backlog.append(data)
        else:
            self._beats[rank] += 1
            if rank == 0:
                self._tell_spokes(beats={0: self._beats[0]})
            else:
                self._supervisor.tell(beats={rank: self._beats[rank]})

    def _tell_spokes(self, **news: object) -> bytes:
        """Returns the frame that was sent."""
        data = frame(news)
        for stream in self._spokes.values():
            stream.send(data)
        return data


def _listen(address: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return socket.create_server((address, port), family=family, backlog=socket.SOMAXCONN)


def _open_store() -> TCPStore:
    """A store on a free port of loopback. Given no socket, torch would listen on every interface."""
    listener = _listen(LOOPBACK, 0)
    return TCPStore(
        LOOPBACK,
        listener.getsockname()[1],
        is_master=True,
        timeout=STORE_LIMIT,
        wait_for_workers=False,
        master_listen_fd=listener.detach(),
    )
