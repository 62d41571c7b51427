"""The rendezvous port. It passes on only the connections that prove the key."""

import asyncio
import contextlib
import socket
import ssl
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from appliance.worker.relay.wire import CLOSED, HANDSHAKE_LIMIT_S, Stream

MAX_HANDSHAKES = 128  # at once from one address, so that idle strangers cannot use up the descriptors
RETRY_S = 0.1


@dataclass
class Gate:
    context: ssl.SSLContext
    on_proven: Callable[[Stream, str], Awaitable[None]]
    on_unproven: Callable[[str], None]
    """Both get the peer's address."""
    _tasks: set[asyncio.Task[None]] = field(default_factory=set)  # the loop keeps only weak references
    _handshakes: dict[str, list[asyncio.Task[None]]] = field(default_factory=lambda: defaultdict(list))

    async def serve(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        while True:
            try:
                connection, (address, *_) = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:  # the peer has gone already, or there is no free descriptor
                await asyncio.sleep(RETRY_S)
                continue
            task = asyncio.create_task(self._pass_on(connection, address))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.remove)
            await asyncio.sleep(0)  # a flood of connections must leave time for the others

    async def _pass_on(self, connection: socket.socket, address: str) -> None:
        waiting, task = self._handshakes[address], asyncio.current_task()
        assert task is not None
        waiting.append(task)
        if len(waiting) > MAX_HANDSHAKES:
            waiting[-MAX_HANDSHAKES - 1].cancel()
        try:
            stream = await self._shake_hands(connection)
        except OSError:
            self.on_unproven(address)
            return
        finally:
            waiting.remove(task)
        with contextlib.suppress(*CLOSED), contextlib.closing(stream.writer):
            await self.on_proven(stream, address)

    async def _shake_hands(self, connection: socket.socket) -> Stream:
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
        transport, protocol = await loop.connect_accepted_socket(
            lambda: asyncio.StreamReaderProtocol(reader),
            connection,
            ssl=self.context,
            ssl_handshake_timeout=HANDSHAKE_LIMIT_S,
        )
        return Stream(reader, asyncio.StreamWriter(transport, protocol, reader, loop))
