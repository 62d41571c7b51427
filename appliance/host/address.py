"""From a host's name to its engine's address, as the docker command finds it."""

import hashlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from docker.errors import DockerException
from docker.tls import TLSConfig
from docker.utils import kwargs_from_env

from appliance.errors import UsageError

SCHEMES = ("unix", "tcp", "ssh")
DOCKER_SOCKET = "/var/run/docker.sock"


@dataclass(frozen=True)
class Address:
    url: str
    name: str | None = None
    """As it was given to --hosts. None for the default engine."""
    context: str | None = None
    tls: TLSConfig | None = None

    @property
    def scheme(self) -> str:
        return self.url.partition("://")[0]

    @property
    def hostname(self) -> str | None:
        return None if self.scheme == "unix" else urlsplit(self.url).hostname

    @property
    def folder(self) -> str:
        """Where this host's results go, within --output."""
        short = re.sub(r"^\w+://([^/]*@)?", "", self.name or "")
        return re.sub(r"[^A-Za-z0-9_.-]+", "-", short).strip("-._")

    @property
    def flag(self) -> list[str]:
        """The flag that sends another bench-host command to this engine."""
        return ["--hosts", self.name] if self.name else []


def addresses(hosts: str | None) -> list[Address]:
    if hosts is None:
        return [_default()]
    found = [_named(name.strip()) for name in hosts.split(",")]
    for index, address in enumerate(found):
        for earlier in found[:index]:
            if earlier.url == address.url or earlier.folder == address.folder:
                raise UsageError(f"--hosts names one host twice: {earlier.name} and {address.name}.")
    return found


def _named(name: str) -> Address:
    if "://" in name:
        return Address(_checked(name), name, tls=_tls_from_environment(name))
    return Address(_usual_socket(), name) if name == "default" else _context(name, name)


def _default() -> Address:
    if url := os.environ.get("DOCKER_HOST"):
        return Address(_checked(url), tls=_tls_from_environment(url))
    context = os.environ.get("DOCKER_CONTEXT") or _json(_settings() / "config.json").get("currentContext")
    return _context(str(context), None) if context and context != "default" else Address(_usual_socket())


def _usual_socket() -> str:
    sockets = [DOCKER_SOCKET, "/run/podman/podman.sock"]
    if runtime := os.environ.get("XDG_RUNTIME_DIR"):
        sockets[1:1] = [f"{runtime}/docker.sock", f"{runtime}/podman/podman.sock"]
    return f"unix://{next(filter(os.path.exists, sockets), DOCKER_SOCKET)}"


def _checked(url: str) -> str:
    if re.match(r"\w+://[^/@]*:[^@]*@", url):
        raise UsageError(
            "An engine's address cannot hold a password. Leave it out, and log in with an ssh key."
        )
    try:
        parts = urlsplit(url)
        has_port = parts.port or parts.scheme == "ssh"
        place = parts.path if parts.scheme == "unix" else has_port and parts.hostname
    except ValueError:
        place = None
    if not place or parts.scheme not in SCHEMES:
        raise UsageError(
            f"{url!r} is not an engine's address. Write ssh://USER@HOST, tcp://HOST:PORT or unix:///PATH."
        )
    return url


def _tls_from_environment(url: str) -> TLSConfig | None:
    try:
        return kwargs_from_env().get("tls") if url.startswith("tcp://") else None
    except DockerException as error:
        raise UsageError(f"DOCKER_CERT_PATH or DOCKER_TLS_VERIFY is set wrongly: {error}") from None


def _settings() -> Path:
    return Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")


def _json(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return document if isinstance(document, dict) else {}


def _context(context: str, name: str | None) -> Address:
    # docker-py falls back to the default context if it cannot find one, and would run on the wrong machine.
    key = hashlib.sha256(os.fsencode(context)).hexdigest()
    endpoint = _json(_settings() / "contexts/meta" / key / "meta.json").get("Endpoints", {}).get("docker", {})
    if not endpoint.get("Host"):
        raise UsageError(
            f"There is no Docker context {context!r}. "
            "Name one from `docker context ls`, or give an address such as ssh://USER@HOST."
        )
    ca, cert, secret = (_settings() / "contexts/tls" / key / f"docker/{n}.pem" for n in ("ca", "cert", "key"))
    tls = None
    if ca.is_file() or cert.is_file():
        tls = TLSConfig(
            client_cert=(str(cert), str(secret)) if cert.is_file() and secret.is_file() else None,
            ca_cert=str(ca) if ca.is_file() else None,
            verify=not endpoint.get("SkipTLSVerify"),
        )
    return Address(_checked(endpoint["Host"]), name, context, tls)
