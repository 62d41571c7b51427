"""The relay's streams: to another node, and to its own supervisor."""

import asyncio
import contextlib
import json
import struct
import zlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from appliance.protocol import RunIdentity

LOOPBACK = "127.0.0.1"
LENGTH = struct.Struct(">Q")
CHUNK_BYTES = 65536
HANDSHAKE_LIMIT_S = 30.0
CLOSED = (OSError, asyncio.IncompleteReadError)


class Greeting(BaseModel):
    """The first frame on a connection to the hub."""

    rank: int
    run: RunIdentity
    ticket: str | None = None
    """What the hub gave this node when it joined. With it, the connection leads to the store."""


def frame(document: Any) -> bytes:
    data = zlib.compress(json.dumps(document).encode())
    return LENGTH.pack(len(data)) + data


@dataclass
class Stream:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    def send(self, data: bytes) -> None:
        """Queue the data without waiting, so that a reader that has stopped holds up no other."""
        if not self.writer.is_closing():
            self.writer.write(data)

    async def read_frame(self) -> Any:
        (length,) = LENGTH.unpack(await self.reader.readexactly(LENGTH.size))
        return json.loads(zlib.decompress(await self.reader.readexactly(length)))

    async def frames(self) -> AsyncIterator[Any]:
        """Every frame, until the connection ends."""
        with contextlib.suppress(*CLOSED):
            while True:
                yield await self.read_frame()

    async def copy_to(self, other: "Stream") -> None:
        with contextlib.suppress(*CLOSED), contextlib.closing(other.writer):
            while data := await self.reader.read(CHUNK_BYTES):
                other.send(data)
                await other.writer.drain()


async def splice(one: Stream, other: Stream) -> None:
    """Copy both ways, until either side closes."""
    await asyncio.gather(one.copy_to(other), other.copy_to(one))


class SupervisorStream(Stream):
    """It carries lines of JSON."""

    def tell(self, **news: object) -> None:
        self.send(json.dumps(news).encode() + b"\n")

    async def requests(self) -> AsyncIterator[dict[str, Any]]:
        """Each message to post. An empty request is the supervisor's heartbeat."""
        async for line in self.reader:
            yield json.loads(line)
