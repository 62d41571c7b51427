"""One ssh connection to a host: a local socket that leads to its engine's, and a shell there.

docker-py's own ssh transport has no timeouts and logs in again for each connection.
"""

import contextlib
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import unquote, urlsplit

from appliance.errors import NotReadyError
from appliance.host.address import DOCKER_SOCKET

# A host that has gone is noticed within a minute.
OPTIONS = ("ConnectTimeout=20", "ServerAliveInterval=15", "ServerAliveCountMax=4", "ExitOnForwardFailure=yes")
END = "bench-host: end of output"


class Tunnel:
    """The shell reads our pipe, so it and ssh end with this process, however that ends."""

    def __init__(self, url: str) -> None:
        if not shutil.which("ssh"):
            raise NotReadyError(
                f"{url} needs the ssh command, which was not found. Install OpenSSH's client."
            )
        self._url, parts = url, urlsplit(url)
        self.remote_socket = parts.path.rstrip("/") or DOCKER_SOCKET
        # Under /tmp whatever TMPDIR says, because a socket's path must be short.
        self._folder = tempfile.TemporaryDirectory(prefix="bench-host-", dir="/tmp")
        self.socket = Path(self._folder.name, "engine.sock")
        self._log = Path(self._folder.name, "ssh.log")
        command = ["ssh", "-T", "-S", "none", "-L", f"{self.socket}:{self.remote_socket}"]
        command += [f"-o{option}" for option in OPTIONS]
        command += ["-l", unquote(parts.username)] if parts.username else []
        command += ["-p", str(parts.port)] if parts.port else []
        # Ctrl-C reaches everything on the terminal, and the tunnel is needed after it.
        deaf = ["sh", "-c", 'trap "" INT HUP TERM; exec "$@"', "sh"]
        with self._log.open("wb") as log:
            self._ssh = subprocess.Popen(
                [*deaf, *command, "--", str(parts.hostname), "sh"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                encoding="utf-8",
                errors="replace",
            )
        try:
            self.shell("")
        except NotReadyError:
            self.close()
            raise

    def shell(self, script: str) -> str:
        assert self._ssh.stdin and self._ssh.stdout
        with contextlib.suppress(BrokenPipeError):
            self._ssh.stdin.write(f"{script}\necho; echo {END}\n")
            self._ssh.stdin.flush()
        lines: list[str] = []
        for line in self._ssh.stdout:
            if line.strip() == END:
                return "".join(lines)
            lines.append(line)
        self._ssh.wait()
        said = self._log.read_text(errors="replace").strip().rpartition("\n")[2].rstrip(".\r")
        raise NotReadyError(
            f"ssh cannot reach {self._url} ({said or 'it gave no reason'}). "
            "Check that plain `ssh` logs in to that host."
        )

    def close(self) -> None:
        self._ssh.kill()
        with contextlib.suppress(BrokenPipeError):
            self._ssh.communicate()
        self._folder.cleanup()
