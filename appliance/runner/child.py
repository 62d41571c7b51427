"""The supervisor's handle on one worker process."""

import contextlib
import os
import signal
import socket
import time

import psutil

from appliance.protocol import EVENT, Event
from appliance.runner.log import Log

CHUNK_BYTES = 65536
MAX_LAST_CHUNKS = 64  # more than a socket and a pipe can hold


class Child:
    def __init__(self, pid: int | None, channel: socket.socket, output: int, log: Log) -> None:
        self.log = log
        self.events: list[Event] = []
        self.heard_s = time.monotonic()
        self.ended = False
        self.code: int | None = None  # negative for a signal; None if the server could not tell
        self._channel = channel
        self._output = output
        self._unread = b""
        self.open = {channel.fileno(), output}
        for descriptor in self.open:
            os.set_blocking(descriptor, False)
        self._process: psutil.Process | None = None
        with contextlib.suppress(psutil.Error):
            self._process = psutil.Process(pid) if pid else None  # which guards against a reused id

    def command(self, command: bytes) -> None:
        with contextlib.suppress(OSError):  # a worker that has died is dealt with when its end is reported
            self._channel.send(command)

    def signal(self, number: signal.Signals) -> None:
        if self._process is not None and not self.ended:
            with contextlib.suppress(psutil.Error):
                self._process.send_signal(number)

    def take_events(self) -> list[Event]:
        events, self.events = self.events, []
        return events

    def read(self, descriptor: int) -> bool:
        """Take in what is waiting there. False if nothing was."""
        try:
            data = os.read(descriptor, CHUNK_BYTES)
        except BlockingIOError:
            return False
        except ConnectionError:
            data = b""
        if not data:
            self.open.discard(descriptor)
        elif descriptor == self._output:
            self.log.write(data)
        else:
            *lines, self._unread = (self._unread + data).split(b"\n")
            self.events += [EVENT.validate_json(line) for line in lines]
            self.heard_s = time.monotonic()
        return bool(data)

    def end(self, code: int | None) -> None:
        """Take in its last words, and let go of it."""
        for descriptor in list(self.open):
            for _ in range(MAX_LAST_CHUNKS):
                if not self.read(descriptor):
                    break
        self.ended, self.code, self.open = True, code, set()
        self._channel.close()
        os.close(self._output)
        self.log.close()
