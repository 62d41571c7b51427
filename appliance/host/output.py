"""What is printed for one host: bench-host's own lines, and its container's output."""

import sys
import threading

from appliance import streams
from appliance.report.text import visible

STDOUT, STDERR = streams.STDOUT, streams.STDERR
_one_at_a_time = threading.Lock()


def write(stream: int, data: bytes) -> None:
    """Ignore a closed pipe or terminal, so that the results are still copied."""
    with _one_at_a_time:
        streams.write(stream, data)


class HostOutput:
    """With a `name`, every line starts with it, so that several hosts can share a terminal."""

    def __init__(self, name: str | None = None) -> None:
        self._prefix = f"[{visible(name)}] ".encode() if name else b""
        self._unfinished = {STDOUT: b"", STDERR: b""}
        self.kept: bytearray | None = None
        """If set, the container's standard output is collected here and not printed."""

    def say(self, text: str, stream: int = STDERR) -> None:
        lines = (
            f"{visible(line)}\n".encode(sys.stderr.encoding, "backslashreplace") for line in text.split("\n")
        )
        write(stream, b"".join(self._prefix + line for line in lines))

    def report(self, text: str) -> None:
        self.say(text, STDOUT)

    def relay(self, stream: int, data: bytes) -> None:
        if stream == STDOUT and self.kept is not None:
            self.kept += data
        elif not self._prefix:
            write(stream, data)
        else:
            *lines, self._unfinished[stream] = (self._unfinished[stream] + data).split(b"\n")
            write(stream, b"".join(self._prefix + line + b"\n" for line in lines))

    def finish(self) -> None:
        for stream, rest in self._unfinished.items():
            if rest:
                self.relay(stream, b"\n")


def size(count: float) -> str:
    """In powers of 1000, as Docker gives sizes."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count:.0f} B"
