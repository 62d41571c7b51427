"""A worker's output, kept within bounds and without secrets."""

import contextlib
from pathlib import Path

from appliance.masking import masked_text

KEPT_BYTES = 256 * 1024  # of the start, and as much again of the end
LINE_BYTES = 8192  # a cut moves this far to reach the end of a line, so that it splits no secret


class Log:
    """The start is written line by line and the end on closing, so a flood cannot fill the disk."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._end = b""  # the last bytes, as they came
        self._size = 0
        self._stored = 0  # of the first bytes
        self._store(b"", "wb")

    def write(self, data: bytes) -> None:
        if self._size < KEPT_BYTES:
            unstored = (self._end + data)[self._stored : KEPT_BYTES]
            lines = unstored[: max(unstored.rfind(b"\n"), unstored.rfind(b"\r")) + 1]
            is_endless = self._size + len(data) >= KEPT_BYTES and len(unstored) - len(lines) > LINE_BYTES
            self._stored += len(unstored if is_endless else lines)
            self._store(_masked(unstored if is_endless else lines))
        self._size += len(data)
        self._end = (self._end + data)[-KEPT_BYTES - LINE_BYTES :]

    def close(self) -> None:
        unstored = self._size - self._stored
        end = self._last(KEPT_BYTES) if unstored > len(self._end) else self._end[len(self._end) - unstored :]
        if unstored > len(end):
            self._store(f"\n[{unstored - len(end):,} bytes left out]\n".encode())
        self._store(_masked(end))

    def tail(self, size_bytes: int = 16384) -> str:
        return _masked(self._last(size_bytes)).decode(errors="replace")

    def _last(self, size_bytes: int) -> bytes:
        """At least so many of the last bytes, from the start of a line if one is near."""
        cut = max(0, len(self._end) - size_bytes)
        line_break = self._end.rfind(b"\n", max(0, cut - LINE_BYTES), cut)
        return self._end[line_break + 1 if line_break >= 0 or cut < LINE_BYTES else cut :]

    def _store(self, data: bytes, mode: str = "ab") -> None:
        if self._path is not None:
            with contextlib.suppress(OSError):  # a full disk is reported when the result is saved
                self._path.parent.mkdir(exist_ok=True)
                with self._path.open(mode) as file:
                    file.write(data)


def _masked(data: bytes) -> bytes:
    return masked_text(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
