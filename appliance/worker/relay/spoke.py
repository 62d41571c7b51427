"""The relay of any node but node 0. It carries the supervisor's messages and the ranks' store traffic."""

import asyncio
import contextlib
import os
import socket
import ssl
from typing import Any

from appliance.protocol import Refusal, RelayTask
from appliance.worker.relay.tls import tls_context
from appliance.worker.relay.wire import (
    CLOSED,
    HANDSHAKE_LIMIT_S,
    LOOPBACK,
    Greeting,
    Stream,
    SupervisorStream,
    frame,
    splice,
)

RETRY_S = 0.5


class Spoke:
    def __init__(self, task: RelayTask, supervisor: SupervisorStream) -> None:
        self._task, self._supervisor = task, supervisor
        self._context = tls_context(task.key, server=False)
        self._ticket: str | None = None
        self._address = task.host  # once it has answered, the address that the name led to

    async def run(self) -> None:
        """Serve until node 0 has gone, or has refused this node."""
        try:
            hub, answer = await self._join()
        except ssl.SSLCertVerificationError:
            self._supervisor.tell(refusal=Refusal(cause="other-key").model_dump())
            return
        if "refusal" in answer:
            self._supervisor.tell(**answer)
            return
        self._ticket, self._address = answer["ticket"], hub.writer.get_extra_info("peername")[0]
        entrance = await asyncio.start_server(self._carry_to_store, LOOPBACK, 0)
        self._supervisor.tell(store_port=entrance.sockets[0].getsockname()[1])
        async with asyncio.TaskGroup() as group:
            sending = group.create_task(self._send_requests(hub))
            async for news in hub.frames():
                self._supervisor.tell(**news)
            sending.cancel()

    async def _join(self) -> tuple[Stream, dict[str, Any]]:
        """Node 0 may start later, and its name may not resolve until it has. The supervisor ends the wait."""
        while True:
            try:
                hub = await self._connect()
                return hub, await hub.read_frame()
            except ssl.SSLCertVerificationError:
                raise
            except CLOSED as error:
                self._supervisor.tell(waiting=_trouble(error))
                await asyncio.sleep(RETRY_S)

    async def _connect(self) -> Stream:
        async with asyncio.timeout(HANDSHAKE_LIMIT_S):
            hub = Stream(*await asyncio.open_connection(self._address, self._task.port, ssl=self._context))
        hub.send(frame(Greeting(rank=self._task.rank, run=self._task.run, ticket=self._ticket).model_dump()))
        return hub

    async def _send_requests(self, hub: Stream) -> None:
        async for request in self._supervisor.requests():
            hub.send(frame(request))

    async def _carry_to_store(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(*CLOSED), contextlib.closing(writer):
            await splice(Stream(reader, writer), await self._connect())


def _trouble(error: Exception) -> str:
    if isinstance(error, socket.gaierror):
        return str(error.strerror)
    if isinstance(error, ssl.SSLError | ConnectionResetError | asyncio.IncompleteReadError):
        return "another program has that port, or an older bench"
    return os.strerror(number) if (number := getattr(error, "errno", None)) else str(error) or "no answer"
